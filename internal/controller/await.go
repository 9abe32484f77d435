package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// AwaitRules waits until the API server serves DetectionRules. It asks discovery, as Helm does, which
// lags behind the CRD's condition and takes no permission.
func AwaitRules(ctx context.Context, config *rest.Config, timeout time.Duration) error {
	server, err := discovery.NewDiscoveryClientForConfig(timed(config))
	if err != nil {
		return fmt.Errorf("make client: %w", err)
	}
	isRule := func(r metav1.APIResource) bool { return r.Kind == v1alpha1.DetectionRuleKind }
	err = poll(ctx, timeout, func() (bool, error) {
		_, lists, err := server.ServerGroupsAndResourcesWithContext(ctx)
		for _, list := range lists {
			if list.GroupVersion == v1alpha1.GroupVersion().String() && slices.ContainsFunc(list.APIResources, isRule) {
				return true, nil
			}
		}
		if discovery.IsGroupDiscoveryFailedError(err) {
			err = nil // some other API is down, which is not the cause
		}
		return false, cmp.Or(err, errors.New("it does not list the kind; see kubectl describe crd detectionrules.sightline.dev"))
	})
	if err != nil {
		return fmt.Errorf("wait %s for the API server to serve DetectionRule: %w", timeout, err)
	}
	return nil
}
