//go:build apiserver

package charts

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// sbomAccess follows the upgrade that turns the sensors on.
func (c cluster) sbomAccess(t *testing.T) {
	c.wantAccess(t, account("watch-agent"), []string{"update imagesboms.sightline.dev", "create sbomparts.sightline.dev"}, append(neverAllowed(),
		"delete imagesboms.sightline.dev", "update sbomparts.sightline.dev", "delete sbomparts.sightline.dev", "get sbomparts.sightline.dev"))

	daemonSet := parse(render(t, custom, sensors))["DaemonSet/watch-agent"]
	five, six := c.agentOn(t, daemonSet, "five"), c.agentOn(t, daemonSet, "six")
	const group, notItsOwn = "/apis/sightline.dev/v1alpha1/", "only in the name of that node"

	digest := "sha256:" + strings.Repeat("a", 64)
	name := v1alpha1.ImageSBOMName(digest, "amd64")
	claim := func(as rest.Interface, node string, dryRun ...string) error {
		return collection{group + "imagesboms", func(meta metav1.ObjectMeta) metav1.Object {
			return &v1alpha1.ImageSBOM{
				TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.ImageSBOMKind}, ObjectMeta: meta,
				Spec:   v1alpha1.ImageSBOMSpec{Digest: digest, Architecture: "amd64", LastUsed: metav1.Now()},
				Status: v1alpha1.ImageSBOMStatus{Phase: v1alpha1.SBOMScanning, Node: node, Attempts: 1},
			}
		}}.create(t, as, metav1.ObjectMeta{Name: name}, dryRun...)
	}
	change := func(as rest.Interface, edit func(*v1alpha1.ImageSBOM)) error {
		var sbom v1alpha1.ImageSBOM
		stored, err := as.Get().AbsPath(group+"imagesboms", name).DoRaw(t.Context())
		if err := errors.Join(err, json.Unmarshal(stored, &sbom)); err != nil {
			return err
		}
		edit(&sbom)
		return as.Put().AbsPath(group+"imagesboms", name).SetHeader("Content-Type", "application/json").Body(must(json.Marshal(sbom))).Do(t.Context()).Error()
	}
	part := func(as rest.Interface, node string) error {
		return collection{group + "sbomparts", func(meta metav1.ObjectMeta) metav1.Object {
			return &v1alpha1.SBOMPart{
				TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: "SBOMPart"}, ObjectMeta: meta,
				Spec: v1alpha1.SBOMPartSpec{Node: node, Data: []byte("part")},
			}
		}}.create(t, as, metav1.ObjectMeta{Name: "part"})
	}

	eventually(t, func() error { return refusal(claim(five, "six", metav1.DryRunAll), notItsOwn) })
	if err := errors.Join(
		claim(five, "five"),
		change(six, func(s *v1alpha1.ImageSBOM) { s.Spec.LastUsed.Time = s.Spec.LastUsed.Add(time.Hour) }),
		refusal(change(six, func(s *v1alpha1.ImageSBOM) { s.Status.Phase = v1alpha1.SBOMFailed }), notItsOwn),
		change(six, func(s *v1alpha1.ImageSBOM) { s.Status.Node, s.Status.Attempts = "six", 2 }),
		refusal(part(six, "five"), notItsOwn), part(six, "six"),
	); err != nil {
		t.Error(err)
	}
}
