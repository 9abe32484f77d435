// Package v1alpha1 declares the sightline.dev/v1alpha1 Kubernetes API.
//
// +kubebuilder:object:generate=true
// +groupName=sightline.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go tool controller-gen object crd paths=. output:crd:dir=../../charts/sightline/crd-manifests

const (
	// Group is the API group of every Sightline kind.
	Group = "sightline.dev"
	// APIVersion is the apiVersion of the kinds in this package.
	APIVersion = Group + "/v1alpha1"
	// RuntimePolicyKind is the kind of a [RuntimePolicy].
	RuntimePolicyKind = "RuntimePolicy"
)

// GroupVersion returns the group and version of the kinds in this package.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: "v1alpha1"}
}

// AddToScheme registers the kinds in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(),
		&RuntimePolicy{}, &RuntimePolicyList{},
		&DetectionRule{}, &DetectionRuleList{},
		&NodeCoverage{}, &NodeCoverageList{},
		&CoverageGap{}, &CoverageGapList{},
		&ClusterCoverage{}, &ClusterCoverageList{},
		&NamespaceCoverage{}, &NamespaceCoverageList{},
		&Baseline{}, &BaselineList{},
		&BaselineShare{}, &BaselineShareList{},
		&ImageSBOM{}, &ImageSBOMList{},
		&SBOMPart{}, &SBOMPartList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
