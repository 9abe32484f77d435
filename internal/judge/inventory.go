package judge

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/placement"
	"github.com/sightline-runtime/sightline/internal/selection"
)

// Pod is the little that judgement needs of a pod.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	Labels          labels.Set
	// Node is where the pod is or, for a DaemonSet's pod that is not Scheduled, where it should be.
	Node      string
	Scheduled bool
	Phase     corev1.PodPhase
	// DaemonSet is the name of the one that controls the pod, if any.
	DaemonSet string
	// Waiting is why a Pending pod of a DaemonSet does not run, if its status says.
	Waiting string
	// Started is the earliest that its first container can have, as far back as its status goes. It is zero if none has.
	Started    time.Time
	Containers []Container
}

// Role is a container's part in its pod.
type Role string

// The roles.
const (
	Init      Role = "init"
	Sidecar   Role = "sidecar"
	App       Role = "app"
	Ephemeral Role = "ephemeral"
)

// Container is a container in a pod's spec, with its latest instance. Times are on the node's clock.
type Container struct {
	Name string
	Role Role
	// ID is as reports give it. It is empty unless the instance has started.
	ID                string
	Running           bool
	Started, Finished time.Time
	// Earliest is when it may have begun to run. A runtime stamps Started afterwards: on a busy node
	// seconds later, and even after Finished.
	Earliest time.Time
}

// NewPod reads a pod, and keeps its labels.
func NewPod(pod *corev1.Pod) *Pod {
	spec, status := &pod.Spec, &pod.Status
	p := &Pod{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Labels: pod.Labels,
		Node: spec.NodeName, Scheduled: spec.NodeName != "", Phase: status.Phase,
		Containers: make([]Container, 0, len(spec.InitContainers)+len(spec.Containers)+len(spec.EphemeralContainers)),
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
		p.DaemonSet, p.Node, p.Waiting = owner.Name, placement.Node(pod), waiting(status)
	}
	for i := range spec.InitContainers {
		role := Init
		if policy := spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			role = Sidecar
		}
		p.add(spec.InitContainers[i].Name, role, status.InitContainerStatuses, status.StartTime)
	}
	for i := range spec.Containers {
		p.add(spec.Containers[i].Name, App, status.ContainerStatuses, status.StartTime)
	}
	for i := range spec.EphemeralContainers {
		p.add(spec.EphemeralContainers[i].Name, Ephemeral, status.EphemeralContainerStatuses, status.StartTime)
	}
	return p
}

func (p *Pod) add(name string, role Role, statuses []corev1.ContainerStatus, admitted *metav1.Time) {
	c := Container{Name: name, Role: role}
	var notBefore time.Time
	if admitted != nil {
		notBefore = admitted.Time
	}
	instance := func(id string, started, finished time.Time) {
		c.ID, c.Started, c.Finished = selection.ShortID(id), started, finished
		if first := instant.First(started, finished); !first.IsZero() {
			c.Earliest = instant.First(first, instant.Latest(first.Add(-instant.StartLag), notBefore))
		}
		p.Started, notBefore = instant.First(p.Started, c.Earliest), instant.Latest(notBefore, finished)
	}
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
		status := &statuses[i]
		if last := status.LastTerminationState.Terminated; ran(last) {
			instance(last.ContainerID, last.StartedAt.Time, last.FinishedAt.Time)
		}
		if running := status.State.Running; running != nil {
			c.Running = true
			instance(status.ContainerID, running.StartedAt.Time, time.Time{})
		} else if ended := status.State.Terminated; ran(ended) {
			instance(status.ContainerID, ended.StartedAt.Time, ended.FinishedAt.Time)
		}
	}
	p.Containers = append(p.Containers, c)
}

// ran tells a container that exited from one that failed to start, which is dated 1970 or not at all.
func ran(state *corev1.ContainerStateTerminated) bool {
	return state != nil && state.StartedAt.Unix() > 0
}

func waiting(status *corev1.PodStatus) string {
	if status.Phase != corev1.PodPending {
		return ""
	}
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Reason + ": " + condition.Message
		}
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		if container.State.Waiting != nil {
			return container.State.Waiting.Reason
		}
	}
	return ""
}

// Finished reports whether no container of the pod will run again.
func (p *Pod) Finished() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Active reports whether a container of the pod runs, or has run and may again at any time.
func (p *Pod) Active() bool {
	return !p.Finished() && (!p.Started.IsZero() || slices.ContainsFunc(p.Containers, func(c Container) bool { return c.Running }))
}

// Lease is what an agent's Lease says. The zero value stands for no Lease.
type Lease struct {
	// Renewed is on the clock of whoever judges, and Stamped on the node's.
	Renewed, Stamped time.Time
	Revision         heartbeat.Revision
	// Behind is how long before the renewal the agent last had its report stored.
	Behind  time.Duration
	Stopped bool
	// Unproven is set by a judge that has not watched for long enough to tell whether it is renewed.
	Unproven bool
}

// ReadLease takes a Lease's time at its word.
func ReadLease(lease *coordinationv1.Lease) Lease {
	l := Lease{
		Revision: heartbeat.ParseRevision(lease.Annotations[heartbeat.RevisionKey]),
		Stopped:  lease.Annotations[heartbeat.StoppedKey] != "",
	}
	l.Behind, _ = time.ParseDuration(lease.Annotations[heartbeat.BehindKey]) // most have none
	if lease.Spec.RenewTime != nil {
		l.Renewed, l.Stamped = lease.Spec.RenewTime.Time, lease.Spec.RenewTime.Time
	}
	return l
}

// Fresh reports whether a renewal still vouches for its holder. One from far in the future does
// not, or a clock that is ahead would keep a dead holder alive.
func Fresh(renewed, now time.Time) bool { return now.Sub(renewed).Abs() < heartbeat.StaleAfter }
