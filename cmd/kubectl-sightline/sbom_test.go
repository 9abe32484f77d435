//go:build apiserver

package main

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/lab/image"
	"github.com/sightline-runtime/sightline/internal/sbom"
)

func (w *world) sbom(digest, architecture, name, status string) {
	w.create(&v1alpha1.ImageSBOM{}, `{metadata: {name: %s}, spec: {digest: %q, architecture: %s, image: %q, lastUsed: "2020-01-03T00:00:00Z"},
		status: {node: node1, attempts: 1, %s}}`, v1alpha1.ImageSBOMName(digest, architecture), digest, architecture, name, status)
}

func TestSBOM(t *testing.T) {
	w := newWorld(t)
	w.expect(2, "sboms", "There is no SBOM in the cluster")
	w.create(&corev1.Node{}, `{metadata: {name: node1}, status: {nodeInfo: {architecture: arm64}}}`)
	pod := w.pod("shop", "api-0", "node1", "api")
	w.expect(2, "sbom shop/api-0", "no container of pod api-0 has started")
	pod.Status.ContainerStatuses[0].ImageID, pod.Status.InitContainerStatuses[0].ImageID = "example.com/api@sha256:1", "sha256:2"
	w.must(admin.Status().Update(w.Context(), pod))
	w.expect(2, "sbom shop/api-0", "there is no SBOM of sha256:1")

	content, err := os.ReadFile("../../internal/sbom/testdata/document-1.json")
	w.must(err)
	packed := image.Gzip(t, content)
	described := sbom.Describe(packed)
	w.sbom("sha256:1", "arm64", "api:1", `phase: Completed, packages: 3, layers: [{digest: "sha256:a", size: 7}, {digest: "sha256:b", size: 90}],
		document: {format: 1, parts: 1, sha256: "`+described.SHA256+`"}`)
	w.expect(0, "sboms", "1 of 1 SBOMs")
	w.expect(2, "sbom shop/api-0", "a part of its document is gone")
	w.create(&v1alpha1.SBOMPart{}, `{metadata: {name: %q}, spec: {node: node1, data: %q}}`, described.PartName(0), base64.StdEncoding.EncodeToString(packed))
	w.sbom("sha256:1", "amd64", "api:1", "phase: Scanning")
	w.expect(2, "sboms", "1 of 2 SBOMs")
	w.expect(2, "sbom --image api:1", "choose with --image among sha256-1-amd64, sha256-1-arm64")
	w.expect(2, "sbom --image sha256-1-amd64", "is being scanned on node node1")
	w.expect(0, "sbom shop/api-0 --packages", "It has no Completed baseline")

	// Only Completed baselines of this very image count.
	foreign := container("other")
	foreign.ImageDigest = "sha256:2"
	w.baseline(foreign, v1alpha1.PhaseCompleted, "/usr/bin/idle")
	w.baseline(container("setup"), v1alpha1.PhaseLearning, "/usr/bin/idle")
	w.baseline(container("main"), v1alpha1.PhaseCompleted, "/usr/lib/libhello.so")
	table := padding.ReplaceAllString(w.run(0, "sbom -n shop api-0 --packages"), " ")
	for _, row := range []string{"In use by 1 Completed baseline: 1.", "hello 2.10 deb yes", "0.1 binary no", "meta 1 deb -"} {
		if !strings.Contains(table, row) {
			t.Errorf("no %q in:\n%s", row, table)
		}
	}
	var bom struct {
		BOMFormat string
		Metadata  struct {
			Component struct{ Name, Version string }
		}
	}
	w.must(json.Unmarshal([]byte(w.run(0, "sbom shop/api-0")), &bom))
	if got := bom.Metadata.Component; bom.BOMFormat != "CycloneDX" || got.Name != "api:1" || got.Version != "sha256:1" {
		t.Errorf("got %+v", bom)
	}
	w.expect(0, "sbom shop/api-0", `"sightline:inUse"`, `"sightline:layer:1:size",`+"\n          "+`"value": "90"`)

	message, err := json.Marshal(hostile)
	w.must(err)
	w.sbom("sha256:2", "arm64", "setup:1", "phase: Failed, message: "+string(message))
	w.sbom("sha256:3", "arm64", "model:1", "phase: TooLarge, message: over the limit")
	w.expect(1, "sbom shop/api-0 -c setup", "Image setup:1 has no SBOM. Failed on node node1")
	w.expect(1, "sbom --image sha256:3", "TooLarge", "over the limit")
	w.expect(1, "sboms", "1 of 4 SBOMs in the cluster", "model:1 is TooLarge on node node1: over the limit")
	w.expect(1, "sboms -n shop -o json", "1 of 3 SBOMs in namespace shop")
	w.expect(2, "sbom shop/api-0 -c absent", "setup, main")
	w.expect(2, "sbom shop/api-0 -o yaml", "an SBOM is JSON")
	w.expect(2, "sbom", "one pod")
}
