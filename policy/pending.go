package policy

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// refusePending refuses the kinds of rule that the engine cannot act on.
func (c *compiler) refusePending(b v1alpha1.Behavior, at *field.Path) {
	for _, k := range kindsOf(b) {
		if (k.name == "protocol" || k.name == "dns" && !c.enforcing()) && slices.ContainsFunc(listsOf(k.rules), hasValues) {
			c.fail(at.Child(k.name), "%s rules are not supported by this version; remove them", k.name)
		}
	}
}
