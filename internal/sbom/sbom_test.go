package sbom

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab/fixture"
	"github.com/sightline-runtime/sightline/internal/lab/image"
)

const sampleFile = "testdata/document-1.json"

func sample(tb testing.TB) *Document {
	content, err := os.ReadFile(sampleFile)
	image.Must(tb, err)
	packed := image.Gzip(tb, content)
	d, err := Unpack(packed, Describe(packed))
	image.Must(tb, err)
	return d
}

func TestFormat1StillOpens(t *testing.T) {
	packed, err := sample(t).Pack()
	image.Must(t, err)
	d, err := Unpack(packed, Describe(packed))
	image.Must(t, err)
	reread, err := json.Marshal(d)
	image.Must(t, err)
	fixture.Whole(t, sampleFile, reread)

	newer := Describe(packed)
	newer.Format++
	if _, err := Unpack(packed, newer); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a newer format gave %v", err)
	}
	if _, err := Unpack(packed[1:], Describe(packed)); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("a damaged part gave %v", err)
	}
}

func TestADocumentThatDoesNotFitIsTooLarge(t *testing.T) {
	noise := make([]byte, MaxPacked+1)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	encoded, encodeErr := json.Marshal(noise)
	image.Must(t, errors.Join(err, encodeErr))
	if _, err := (&Document{CycloneDX: encoded}).Pack(); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func learned(t *testing.T, behavior coverage.Behavior, file string, gaps ...coverage.Gap) *baseline.Index {
	learner := baseline.NewLearner(baseline.LearnerOptions{})
	learner.See(finding.Violation{Behavior: behavior, Target: file, Flags: finding.Read, Process: &finding.Process{}})
	seen := baseline.Missed("node1", gaps, time.Unix(1e9, 0), time.Unix(2e9, 0))
	seen.StartupSeen, seen.Content = true, learner.Content()
	index, err := baseline.NewIndex(baseline.New(v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectCommand, Command: []string{"x"}}, v1alpha1.PhaseCompleted, seen))
	image.Must(t, err)
	return index
}

func TestOnlyFullBaselinesSayThatAPackageIsNotInUse(t *testing.T) {
	gap := coverage.Gap{Key: coverage.Key{Behavior: coverage.Open, Kind: coverage.Observation}, Cause: coverage.Cause{Reason: coverage.EventsDropped}, Start: time.Unix(15e8, 0)}
	library, program := learned(t, coverage.Open, "/usr/lib/libhello.so"), learned(t, coverage.Exec, "/usr/bin/idle")
	for want, baselines := range map[string][]*baseline.Index{
		"[[{syft:package:type deb}] [] [] []]":                                               nil,
		"[[{syft:package:type deb} {sightline:inUse true}] [{sightline:inUse false}] [] []]": {library},
		"[[{syft:package:type deb} {sightline:inUse true}] [{sightline:inUse true}] [] []]":  {library, program},
		"[[{syft:package:type deb} {sightline:inUse true}] [] [] []]":                        {library, learned(t, coverage.Open, "/etc/hosts", gap)},
	} {
		out, err := sample(t).Render(Image{Name: "app"}, baselines)
		image.Must(t, err)
		var bom struct {
			Components []struct{ Properties []property }
		}
		image.Must(t, json.Unmarshal(out, &bom))
		var got [][]property
		for _, c := range bom.Components {
			got = append(got, c.Properties)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got  %v\nwant %s", got, want)
		}
		if !strings.Contains(string(out), `"idle\u202e<b>"`) {
			t.Errorf("a name is not escaped for a terminal:\n%s", out)
		}
	}
}

func FuzzRender(f *testing.F) {
	for _, seed := range []string{string(sample(f).CycloneDX), `null`, `{}`, `{"metadata":{},"components":[null,{"bom-ref":"package-id="}]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, cycloneDX []byte) {
		out, err := (&Document{CycloneDX: cycloneDX}).Render(Image{Name: "\x1b"}, nil)
		if err == nil && (!json.Valid(out) || strings.Contains(string(out), "\x1b")) {
			t.Errorf("got %q", out)
		}
	})
}
