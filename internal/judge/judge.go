// Package judge compares what should be covered with what the agents prove. The controller and the
// kubectl plugin both ask it, so that they cannot disagree. It does no I/O and reads no clock.
//
// Expectation comes from policies, detection rules and the inventory alone. A rule, or a sensor that the
// DaemonSet names, is judged as a monitoring [Policy], whose subjects may be hosts. A container is Covered
// only if a fresh Lease vouches for a report of the policy's current generation that lists this very instance.
package judge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/placement"
)

const (
	// Grace is how long news of a container or a policy may take to come back in a report.
	Grace = 5 * time.Second
	// Moment is how long one watch may run ahead of another.
	Moment = 2 * time.Second
	// exitGrace is how long a pod's status may go on showing a container that its agent saw exit.
	exitGrace = 30 * time.Second
)

// Scope is what the judgement of every node depends on.
type Scope struct {
	home      string
	daemonSet *appsv1.DaemonSet
	placement placement.Placement
	// policies has the sensors last.
	policies   []*Policy
	namespaces map[string]labels.Set
}

// NewScope takes the namespace that Sightline is installed in, the agents' DaemonSet (nil if there
// is none) and the labels of every namespace. It keeps its arguments and changes none.
func NewScope(home string, daemonSet *appsv1.DaemonSet, policies []*Policy, namespaces map[string]labels.Set) *Scope {
	s := &Scope{home: home, daemonSet: daemonSet, policies: policies, namespaces: namespaces}
	if daemonSet != nil {
		s.placement, s.policies = placement.New(daemonSet), slices.Concat(policies, sensorsOf(daemonSet))
	}
	return s
}

// Snapshot is a cluster at one time.
type Snapshot struct {
	Now time.Time
	// Home is the namespace that Sightline is installed in.
	Home string
	// DaemonSet is the agents', or nil if there is none.
	DaemonSet  *appsv1.DaemonSet
	Policies   []v1alpha1.RuntimePolicy
	Rules      []v1alpha1.DetectionRule
	Namespaces []corev1.Namespace
	Nodes      []corev1.Node
	// Pods must include those of Home.
	Pods []*Pod
	// Leases are those of Home. Read them before Reports, or a report will seem to have fallen behind.
	Leases  []coordinationv1.Lease
	Reports []v1alpha1.NodeCoverage
}

// Verdict is the judgement of a [Snapshot].
type Verdict struct {
	// Policies has the detection rules after the policies. Both, and Nodes, are sorted by name.
	Policies []PolicyVerdict
	// Sensors has those that are on, once for containers and once for hosts.
	Sensors []PolicyVerdict
	Nodes   []*NodeVerdict
	// Unscheduled holds the pods that have no node, or one that no longer exists.
	Unscheduled *NodeVerdict
}

// PolicyVerdict is a policy and the status that it deserves.
type PolicyVerdict struct {
	*Policy
	Status v1alpha1.RuntimePolicyStatus
}

// Cluster judges a snapshot by itself, taking the times in Leases at their word.
func Cluster(snapshot Snapshot) *Verdict {
	stored := map[*Policy][]metav1.Condition{}
	for i := range snapshot.Policies {
		stored[NewPolicy(&snapshot.Policies[i])] = snapshot.Policies[i].Status.Conditions
	}
	for i := range snapshot.Rules {
		stored[NewRule(&snapshot.Rules[i])] = snapshot.Rules[i].Status.Conditions
	}
	policies := slices.SortedFunc(maps.Keys(stored), (*Policy).Compare)
	namespaces := map[string]labels.Set{}
	for _, namespace := range snapshot.Namespaces {
		namespaces[namespace.Name] = namespace.Labels
	}
	scope := NewScope(snapshot.Home, snapshot.DaemonSet, policies, namespaces)

	nodes, unscheduled := snapshot.evidence()
	v := &Verdict{Unscheduled: scope.Node(unscheduled, nil, snapshot.Now)}
	for _, evidence := range nodes {
		v.Nodes = append(v.Nodes, scope.Node(*evidence, nil, snapshot.Now))
	}
	slices.SortFunc(v.Nodes, func(a, b *NodeVerdict) int { return cmp.Compare(a.Name, b.Name) })

	fleet := Fleet{Nodes: append(slices.Clone(v.Nodes), v.Unscheduled)}
	if snapshot.DaemonSet != nil {
		fleet.Desired = snapshot.DaemonSet.Status.DesiredNumberScheduled
	}
	for i, policy := range scope.policies {
		list := &v.Policies
		if policy.Sensor {
			list = &v.Sensors
		}
		*list = append(*list, PolicyVerdict{policy, scope.Status(i, fleet, stored[policy], snapshot.Now)})
	}
	return v
}

func (s *Snapshot) evidence() (nodes map[string]*Evidence, unscheduled Evidence) {
	nodes = make(map[string]*Evidence, len(s.Nodes))
	for i := range s.Nodes {
		nodes[s.Nodes[i].Name] = &Evidence{Node: &s.Nodes[i]}
	}
	for _, pod := range s.Pods {
		e := cmp.Or(nodes[pod.Node], &unscheduled)
		e.Pods = append(e.Pods, pod)
	}
	for i := range s.Reports {
		if e := nodes[s.Reports[i].Name]; e != nil {
			e.Report = &s.Reports[i].Status
		}
	}
	for i := range s.Leases {
		if e := nodes[s.Leases[i].Name]; e != nil {
			e.Lease = ReadLease(&s.Leases[i])
		}
	}
	return nodes, unscheduled
}

// Pod returns the verdict on a pod, or nil if no policy matches it.
func (v *Verdict) Pod(namespace, name string) *PodVerdict {
	for _, node := range append(slices.Clip(v.Nodes), v.Unscheduled) {
		for _, pod := range node.Pods {
			if pod.Name == name && pod.Namespace == namespace {
				return pod
			}
		}
	}
	return nil
}
