package uplink

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// pod is all that the agent keeps of a Pod. Its Runtime is the name of its RuntimeClass.
type pod workload.Pod

func newPod(from *corev1.Pod) pod {
	p := pod{
		UID: cmp.Or(types.UID(from.Annotations[corev1.MirrorPodAnnotationKey]), from.UID), APIUID: from.UID,
		Namespace: from.Namespace, Name: from.Name, Labels: from.Labels, Created: from.CreationTimestamp.Time,
		Over: from.Status.Phase == corev1.PodSucceeded || from.Status.Phase == corev1.PodFailed,
	}
	p.OwnerKind, p.OwnerName = ownerOf(from)
	p.ServiceAccount, p.Images = from.Spec.ServiceAccountName, map[string]string{}
	if class := from.Spec.RuntimeClassName; class != nil {
		p.Runtime = *class
	}
	for _, c := range slices.Concat(from.Spec.InitContainers, from.Spec.Containers) {
		p.Names, p.Images[c.Name] = append(p.Names, c.Name), c.Image
	}
	for _, c := range from.Spec.EphemeralContainers {
		p.Names, p.Images[c.Name] = append(p.Names, c.Name), c.Image
	}
	for _, status := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses, from.Status.EphemeralContainerStatuses) {
		p.addEnded(status.Name, status.LastTerminationState.Terminated)
		p.addEnded(status.Name, status.State.Terminated)
		if running := status.State.Running; running != nil && status.ContainerID != "" {
			p.Containers = append(p.Containers, workload.Container{ID: selection.RuntimeID(status.ContainerID), Name: status.Name, Started: running.StartedAt.Time})
		}
		for i := range p.Containers {
			if c := &p.Containers[i]; c.ID == selection.RuntimeID(status.ContainerID) {
				c.Digest = digestIn(status.ImageID)
			}
		}
	}
	return p
}

// digestIn takes "repository@digest", or the bare digest of an image that came from no registry.
func digestIn(imageID string) string {
	imageID = selection.RuntimeID(imageID)
	return imageID[strings.LastIndexByte(imageID, '@')+1:]
}

// ownerOf knows a Deployment by the name that it gives its ReplicaSets, which saves watching those.
func ownerOf(p *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOf(p)
	if owner == nil {
		return "", ""
	}
	if deployment, ok := strings.CutSuffix(owner.Name, "-"+p.Labels["pod-template-hash"]); ok && owner.Kind == "ReplicaSet" {
		return "Deployment", deployment
	}
	return owner.Kind, owner.Name
}

func (p *pod) addEnded(name string, state *corev1.ContainerStateTerminated) {
	if state == nil || state.ContainerID == "" {
		return
	}
	// A status drops the fraction of a second. One that failed to start has the time 0.
	c := workload.Container{ID: selection.RuntimeID(state.ContainerID), Name: name, Started: state.StartedAt.Time, Ended: state.FinishedAt.Add(time.Second)}
	if c.Failed = c.Started.Unix() <= 0; c.Failed {
		c.Started = c.Ended
	}
	if state.FinishedAt.Unix() > 0 {
		p.Containers = append(p.Containers, c)
	}
}

func (p *pod) sighting(handlers map[string]string) workload.Pod {
	sighting := workload.Pod(*p)
	if handler := handlers[p.Runtime]; handler != "" && handler != p.Runtime {
		sighting.Runtime += " (" + handler + ")"
	}
	return sighting
}
