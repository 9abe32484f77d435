package policy

import (
	"fmt"
	"maps"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// checkMetadata applies the API server's rules to the metadata that people write.
func (c *compiler) checkMetadata(meta *metav1.ObjectMeta, noun string, at *field.Path) {
	if meta.Name == "" {
		c.fail(at.Child("name"), `is missing; give the %s a name, such as "payments"`, noun)
	} else if reasons := validation.IsDNS1123Subdomain(meta.Name); len(reasons) > 0 {
		c.fail(at.Child("name"), "%s is not valid: %s", quote(meta.Name), reasons[0])
	}
	c.checkLabels(meta.Labels, at.Child("labels"))
	for _, key := range slices.Sorted(maps.Keys(meta.Annotations)) {
		c.adopt(apivalidation.ValidateAnnotations(map[string]string{key: ""}, at.Child("annotations")))
	}
	if err := apivalidation.ValidateAnnotationsSize(meta.Annotations); err != nil {
		c.fail(at.Child("annotations"), "%v", err)
	}
}

func (c *compiler) checkSelectors(spec *v1alpha1.RuntimePolicySpec, at *field.Path) {
	if c.enforcing() && spec.PodSelector == nil && spec.NamespaceSelector == nil {
		c.fail(at.Child("podSelector"),
			`an enforce policy needs podSelector or namespaceSelector; write "podSelector: {}" to select every pod`)
	}
	c.checkSelector(spec.PodSelector, at.Child("podSelector"))
	c.checkSelector(spec.NamespaceSelector, at.Child("namespaceSelector"))
}

func (c *compiler) checkSelector(selector *metav1.LabelSelector, at *field.Path) {
	if selector == nil {
		return
	}
	c.checkLabels(selector.MatchLabels, at.Child("matchLabels"))
	// The library's message for an unknown operator does not list the known ones.
	options := metavalidation.LabelSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
	for i, requirement := range selector.MatchExpressions {
		entry := at.Child("matchExpressions").Index(i)
		c.adopt(metavalidation.ValidateLabelSelectorRequirement(requirement, options, entry))
		switch requirement.Operator {
		case metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist:
		default:
			c.fail(entry.Child("operator"), "%s is not an operator; write In, NotIn, Exists or DoesNotExist",
				quote(string(requirement.Operator)))
		}
	}
}

// checkLabels goes key by key, for a stable order. Only a valid key, which is
// short and printable, becomes part of a field path.
func (c *compiler) checkLabels(labels map[string]string, at *field.Path) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		errs := metavalidation.ValidateLabelName(key, at)
		if len(errs) == 0 {
			errs = metavalidation.ValidateLabels(map[string]string{key: labels[key]}, at.Key(key))
		}
		c.adopt(errs)
	}
}

// adopt rewords apimachinery's errors, which show a value at any length.
func (c *compiler) adopt(errs field.ErrorList) {
	for _, err := range errs {
		message := err.Detail
		if err.Type == field.ErrorTypeInvalid {
			message = quote(fmt.Sprint(err.BadValue)) + " is not valid: " + message
		}
		c.errs = append(c.errs, FieldError{Field: err.Field, Message: message})
	}
}
