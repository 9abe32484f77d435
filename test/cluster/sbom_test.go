//go:build cluster

package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// Both nodes run the probe's image.
func (m *sensed) testSBOM(t *testing.T) {
	var scanned v1alpha1.ImageSBOM
	await(t, patience, "the SBOM", func() error {
		var list v1alpha1.ImageSBOMList
		must(t, m.api.List(t.Context(), &list))
		ours := slices.DeleteFunc(list.Items, func(s v1alpha1.ImageSBOM) bool { return s.Spec.Image != probeImage })
		if len(ours) != 1 || ours[0].Status.Phase != v1alpha1.SBOMCompleted {
			return fmt.Errorf("there are %+v", ours)
		}
		scanned = ours[0]
		return nil
	})
	must(t, errors.Join(equal("the attempts", scanned.Status.Attempts, 1), equal("the number of layers", len(scanned.Status.Layers), 1)))

	for _, pod := range m.pods {
		var document struct {
			BOMFormat  string
			Components []struct{ Name, Version string }
		}
		must(t, json.Unmarshal([]byte(m.kubectl(t, "sightline", "sbom", "--namespace", m.name, pod.Name)), &document))
		must(t, errors.Join(equal("the format", document.BOMFormat, "CycloneDX"),
			holds(fmt.Sprint(document.Components), "{sightline-probe 1.2.3}", "{github.com/cilium/ebpf ")))
	}
	m.awaitKubectl(t, "sightline sboms", 0, probeImage, strconv.Itoa(int(scanned.Status.Packages)))
}

func (m *sensed) testTooLarge(t *testing.T) {
	pod := newPod(m.name, "large", m.Nodes[0])
	// Ours is the only large image at hand. Its program waits for input.
	image := m.agent(t, m.Nodes[0]).Spec.Containers[0].Image
	pod.Spec.Containers = []corev1.Container{{Name: "app", Image: image, Args: []string{"check", "/dev/stdin"}, Stdin: true}}
	m.start(t, pod)
	defer func() { must(t, m.api.Delete(t.Context(), pod)) }()
	m.prometheus.await(t, `node_behavior_reason:sightline_sensor_gap:current{behavior=%q, reason=%q}`, coverage.SBOM, coverage.ScanSkipped)
	m.awaitKubectl(t, "sightline why "+m.name+"/large", 1, string(coverage.ScanSkipped))
	m.awaitKubectl(t, "get imagesboms --field-selector status.phase="+string(v1alpha1.SBOMTooLarge), 0, image)
}
