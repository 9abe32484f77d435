//go:build kernel && soak

package e2e

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/lab"
)

// TestSoakSystemd runs the packaged unit, with the pack of host rules, under the nodes' systemd.
func TestSoakSystemd(t *testing.T) {
	root, err := lab.Cached("node-root")
	must(t, err)
	guest := lab.Guest{Kernel: "6.1", Files: map[string]string{
		"/usr/lib":                              root + "/usr/lib",
		"/opt/test":                             "testdata/systemd",
		"/usr/local/bin/sightline":              kit(os.Getenv(kitVariable)).sightline(),
		"/etc/systemd/system/sightline.service": moduleRoot + "/packaging/sightline.service",
		"/etc/sightline/policies/rules.yaml":    moduleRoot + "/charts/sightline/rules/host.yaml",
		"/etc/sightline/policies/policy.yaml":   "testdata/systemd/policy.yaml",
	}}
	ctx, cancel := context.WithTimeout(t.Context(), machineTimeout)
	defer cancel()
	var output strings.Builder
	_, err = guest.Run(ctx, &output, "sh", "/opt/test/boot.sh")
	if t.Log(&output); err != nil || !strings.Contains(output.String(), "All is well.") {
		t.Errorf("check.sh did not reach its end: %v", err)
	}
}
