// Package selection decides which pods a policy applies to. Agents, the controller and the kubectl
// plugin each ask it, so that they cannot disagree.
package selection

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

// Selector is a policy's two selectors. The zero value is not usable.
type Selector struct{ pods, namespaces labels.Selector }

// New reads the selectors of a spec. One that is absent selects all.
func New(spec *v1alpha1.RuntimePolicySpec) (Selector, error) {
	pods, err := parse(spec.PodSelector)
	if err != nil {
		return Selector{}, fmt.Errorf("spec.podSelector: %w", err)
	}
	namespaces, err := parse(spec.NamespaceSelector)
	if err != nil {
		return Selector{}, fmt.Errorf("spec.namespaceSelector: %w", err)
	}
	return Selector{pods, namespaces}, nil
}

// OfException reads the selectors of an exception, which choose among the pods of its policy.
func OfException(e v1alpha1.Exception) (Selector, error) {
	return New(&v1alpha1.RuntimePolicySpec{PodSelector: e.PodSelector, NamespaceSelector: e.NamespaceSelector})
}

func parse(selector *metav1.LabelSelector) (labels.Selector, error) {
	if selector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(selector)
}

// Matches reports whether a pod is selected, given its labels and those of its namespace.
func (s Selector) Matches(pod, namespace labels.Set) bool {
	return s.namespaces.Matches(namespace) && s.pods.Matches(pod)
}

// Excluded reports whether a pod is one of Sightline's own, in home, the namespace that it is
// installed in. No policy applies to those: a default deny would cut the agent off from the API
// server, and so from the change that takes the policy back.
func Excluded(home, namespace string, pod labels.Set) bool {
	return namespace == home && pod[heartbeat.NameLabel] == heartbeat.Name
}

// ShortID returns a container's id as reports give it, from the runtime's id or a pod's status.
func ShortID(id string) string {
	const shown = 12
	id = RuntimeID(id)
	return id[:min(len(id), shown)]
}

// RuntimeID strips the scheme that a pod's status puts before a container's id.
func RuntimeID(id string) string {
	if _, bare, ok := strings.Cut(id, "://"); ok {
		return bare
	}
	return id
}
