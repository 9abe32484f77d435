//go:build kernel

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	reported "github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/image"
	"github.com/sightline-runtime/sightline/internal/syft"
)

type sbomComponent struct {
	Type, Name, Version string
	Properties          []struct{ Name, Value string }
}

func (c sbomComponent) properties() map[string]string {
	all := map[string]string{}
	for _, p := range c.Properties {
		all[p.Name] = p.Value
	}
	return all
}

func testSBOM(t *testing.T, m machine) {
	program, err := lab.Tool("syft")
	must(t, err)
	files, built := newFolder(t), image.New(t, image.Layers()...)
	bin := filepath.Dir(files.install("bin/syft", program))
	content := image.Archive(t, image.Layout(t, map[string]v1.Image{"app:1": built}))
	archive := files.write("an image.tar", string(content))
	sbom := func(path string, args ...string) *invocation {
		inv := m.sightline(t, append([]string{"sbom"}, args...)...).unprivileged()
		inv.Env = []string{"PATH=" + path, "TMPDIR=" + inv.folder.dir}
		return inv
	}

	learner := baseline.NewLearner(baseline.LearnerOptions{})
	learner.See(reported.Violation{Behavior: coverage.Exec, Target: "/usr/bin/hello", Process: &reported.Process{}})
	learned := baseline.Missed("", nil, time.Now(), time.Now())
	learned.Content = learner.Content()
	subject := v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectCommand, Command: []string{"hello"}}
	encoded, err := baseline.Marshal(baseline.New(subject, v1alpha1.PhaseCompleted, learned))
	must(t, err)
	used := files.write("baseline.yaml", string(encoded))

	manifest, digest := image.Manifest(t, built)
	layers := map[string]string{}
	for i, layer := range manifest.Layers {
		layers[fmt.Sprintf("sightline:layer:%d:digest", i)] = layer.Digest.String()
		layers[fmt.Sprintf("sightline:layer:%d:size", i)] = strconv.FormatInt(layer.Size, 10)
	}
	piped := sbom(bin, "--baseline", used, "-")
	piped.Stdin = bytes.NewReader(image.Gzip(t, content))
	for inv, want := range map[*invocation]map[string]string{
		sbom(bin, archive): {"hello": "", "idle": "", "left-pad": ""},
		piped:              {"hello": "true", "idle": "false", "left-pad": "false"},
	} {
		r := inv.execute()
		equal(t, "exit status", r.status, 0)
		var bom struct {
			BOMFormat  string
			Metadata   struct{ Component sbomComponent }
			Components []sbomComponent
		}
		must(t, json.Unmarshal([]byte(r.stdout), &bom))
		of := bom.Metadata.Component
		equal(t, "the subject", []string{bom.BOMFormat, of.Type, of.Name, of.Version}, []string{"CycloneDX", "container", "app:1", digest})
		equal(t, "the layers", of.properties(), layers)
		inUse := map[string]string{}
		for _, c := range bom.Components {
			if c.Type == "library" {
				inUse[c.Name] = c.properties()["sightline:inUse"]
			}
		}
		equal(t, "the packages", inUse, want)
		left, err := filepath.Glob(inv.folder.path("sightline-*"))
		must(t, err)
		equal(t, "scratch files", left, nil)
	}

	for want, inv := range map[string]*invocation{
		"Install it from":            sbom("/nowhere", archive),
		"no such file":               sbom(bin, "absent.tar"),
		"not a tar archive":          sbom(bin, used),
		"limit of 1Ki; see --max-si": sbom(bin, "--max-size=1Ki", archive),
		"--max-size must be a size":  sbom(bin, "--max-size=0", archive),
		"only app:1 for linux/":      sbom(bin, "--platform=linux/s390x", archive),
		"needs one image archive":    sbom(bin),
	} {
		r := inv.execute()
		equal(t, "exit status and output", fmt.Sprint(r.status, r.stdout), "1")
		contains(t, "the error", r.stderr, want)
	}

	// The sidecar, as the chart starts it.
	equal(t, "exit status", m.sightline(t, "sbom-scanner", "install", bin).execute().status, 0)
	sidecar := m.sightline(t, "sbom-scanner", "--socket=s", "--scratch=.", "--keep-free=0", "--syft="+bin+"/syft").unprivileged()
	sidecar.Path = bin + "/sightline"
	sidecar.start()
	dir, err := os.Open(sidecar.folder.dir) // its path may be too long for a socket
	must(t, err)
	defer dir.Close()
	client := syft.NewClient(fmt.Sprintf("/proc/self/fd/%d/s", dir.Fd()))
	await(t, "the scanner's canary", func() bool { return client.Check(t.Context()) == nil })
	must(t, sidecar.Process.Signal(syscall.SIGTERM))
	equal(t, "the scanner's exit status", sidecar.wait().status, 0)
}
