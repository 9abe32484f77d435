//go:build apiserver

package controller_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

func TestAnSBOMThatNoNodeUsesIsDeleted(t *testing.T) {
	c := newCluster(t)
	for digest, idle := range map[string]time.Duration{"sha256:a": v1alpha1.SBOMRetention - time.Hour, "sha256:b": v1alpha1.SBOMRetention + time.Hour} {
		c.create(&v1alpha1.ImageSBOM{
			ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ImageSBOMName(digest, "amd64")},
			Spec:       v1alpha1.ImageSBOMSpec{Digest: digest, Architecture: "amd64", LastUsed: metav1.NewTime(c.now().Add(-idle))},
			Status:     v1alpha1.ImageSBOMStatus{Phase: v1alpha1.SBOMCompleted},
		})
	}
	c.start("a")
	c.eventually("[sha256:a]", func() string {
		var list v1alpha1.ImageSBOMList
		c.must(c.List(t.Context(), &list))
		var digests []string
		for _, object := range list.Items {
			digests = append(digests, object.Spec.Digest)
		}
		return fmt.Sprint(digests)
	})
}
