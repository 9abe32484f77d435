// Package review prints what people read before they trust a baseline: the policy that it gives, and
// how it differs from another.
package review

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/policyfile"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

// optInLabel is what a policy selects by if nothing better is known. An empty selector would put one
// command's allow list on every pod of a cluster.
const optInLabel = v1alpha1.Group + "/baseline"

// GenerateOptions are the command line's.
type GenerateOptions struct {
	// Name is that of the first baseline if it is empty.
	Name string
	// Selector is as kubectl takes it.
	Selector     string
	AllowPartial bool
}

// Generate prints an enforce policy that allows what some baselines know. What needs a look is in
// comments at its top.
func Generate(w io.Writer, opts GenerateOptions, baselines ...*v1alpha1.Baseline) error {
	var out bytes.Buffer
	for _, b := range baselines {
		if err := checkUsable(b, opts.AllowPartial); err != nil {
			return fmt.Errorf("baseline %s %w", text.Safe(b.Name), err)
		}
		fmt.Fprintf(&out, "# From the baseline of %s.\n", baseline.Describe(b.Spec))
		if shortfall := baseline.Shortfall(b); shortfall != "" {
			fmt.Fprintf(&out, "# It is Partial, so what is normal may be refused: %s.\n", shortfall)
		}
		if !b.Status.StartupSeen {
			fmt.Fprintln(&out, "# No start of the subject was seen, so what it does only then will be refused.")
		}
	}

	allowance := baseline.Allow(baselines...)
	object := &v1alpha1.RuntimePolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.RuntimePolicyKind},
		ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(opts.Name, baseline.Name(baselines[0].Spec))},
		Spec:       v1alpha1.RuntimePolicySpec{Mode: v1alpha1.ModeEnforce, NamespaceSelector: namespacesOf(baselines), Behaviors: allowance.Behaviors},
	}
	selector := opts.Selector
	if selector == "" {
		selector = optInLabel + "=" + baseline.Name(baselines[0].Spec)
		fmt.Fprintln(&out, "# In a cluster it holds only for the pods that are given the label of its podSelector.")
	}
	if strings.TrimSpace(selector) == "" {
		return errors.New("a blank --selector selects every pod; name some labels")
	}
	var err error
	if object.Spec.PodSelector, err = metav1.ParseToLabelSelector(selector); err != nil {
		return fmt.Errorf("read --selector: %w", err)
	}
	for _, note := range allowance.Notes {
		fmt.Fprintf(&out, "# - %s\n", note)
	}

	if _, err := policy.Compile(object); err != nil {
		return fmt.Errorf("the policy would not be valid: %w", err)
	}
	document, err := policyfile.Marshal(object)
	if err != nil {
		return err
	}
	if _, err := w.Write(append(out.Bytes(), document...)); err != nil {
		return fmt.Errorf("write policy: %w", err)
	}
	return nil
}

func checkUsable(b *v1alpha1.Baseline, allowPartial bool) error {
	if err := baseline.Check(b); err != nil {
		return fmt.Errorf("is not valid: %w", err)
	}
	switch {
	case b.Status.Phase != v1alpha1.PhaseCompleted:
		return errors.New("is still being learned")
	case allowPartial:
		return nil
	case b.Status.Completeness != v1alpha1.Full:
		return fmt.Errorf("is Partial, so its policy may refuse what is normal: %s; learn it again, or give --allow-partial", baseline.Shortfall(b))
	case !b.Status.StartupSeen:
		return errors.New("saw no start of its subject, so its policy may keep that from starting; learn it again across a restart, or give --allow-partial")
	default:
		return nil
	}
}

// namespacesOf is nil unless all are the baselines of containers in one namespace.
func namespacesOf(baselines []*v1alpha1.Baseline) *metav1.LabelSelector {
	namespace := baselines[0].Spec.Namespace
	for _, b := range baselines {
		if b.Spec.Namespace == "" || b.Spec.Namespace != namespace {
			return nil
		}
	}
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
}
