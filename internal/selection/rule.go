package selection

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// RuleSelector is a DetectionRule's selectors. Its scope says whether it is for pods or for nodes.
type RuleSelector struct {
	Selector
	nodes labels.Selector
}

// OfRule reads the selectors of a spec. One that is absent selects all.
func OfRule(spec *v1alpha1.DetectionRuleSpec) (RuleSelector, error) {
	pods, err := New(&v1alpha1.RuntimePolicySpec{PodSelector: spec.PodSelector, NamespaceSelector: spec.NamespaceSelector})
	if err != nil {
		return RuleSelector{}, err
	}
	nodes, err := parse(spec.NodeSelector)
	if err != nil {
		return RuleSelector{}, fmt.Errorf("spec.nodeSelector: %w", err)
	}
	return RuleSelector{pods, nodes}, nil
}

// MatchesNode reports whether a host is selected, given the labels of its Node.
func (s RuleSelector) MatchesNode(node labels.Set) bool { return s.nodes.Matches(node) }
