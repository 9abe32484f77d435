package imagescan

import (
	"errors"
	"fmt"
	"log/slog"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	images "github.com/sightline-runtime/sightline/internal/lab/image"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sensor"
)

// unattached returns a sensor whose source is never up, and which so makes no request.
func unattached(t *testing.T, opts Options) *Sensor {
	s, err := New(opts, sensor.Setting{Ledger: coverage.New(coverage.Options{}), API: &rest.Config{Host: "127.0.0.1:1"}, Log: slog.New(slog.DiscardHandler)})
	images.Must(t, err)
	return s
}

func cover(s *Sensor, subject sensor.Subject) {
	s.setting.Ledger.Expect(sensor.Key(subject.Name, coverage.SBOM))
	s.setting.Ledger.Confirm(sensor.Key(subject.Name, coverage.SBOM), time.Now())
	s.setting.Ledger.Start(subject.Name, time.Now())
	s.Cover(subject)
}

// gaps leaves out those that the lack of an engine causes.
func gaps(s *Sensor, subject string) string {
	var all []string
	for _, gap := range s.setting.Ledger.Gaps() {
		if gap.Key.Subject == subject && strings.HasPrefix(string(gap.Cause.Reason), "Scan") {
			all = append(all, fmt.Sprintf("%s open=%t: %s", gap.Cause.Reason, gap.End.IsZero(), gap.Cause.Message))
		}
	}
	return strings.Join(all, "\n")
}

func TestAContainerWithNoSBOMHasAGapInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, digest := unattached(t, Options{}), string(oci.DigestOf(nil))
		go s.Run(t.Context())
		for name, digest := range map[string]string{"waits": digest, "brief": digest, "unknown": "", "odd": "sha256:../x"} {
			cover(s, sensor.Subject{Name: name, Digest: digest})
		}
		expect := func(subject, want string) {
			t.Helper()
			if got := gaps(s, subject); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s has the gaps %q, want %q", subject, got, want)
			}
		}
		time.Sleep(patience - time.Minute)
		s.Release("brief")
		expect("waits", "")
		expect("brief", "ScanSkipped open=false: the container or the agent ended")
		expect("odd", "ScanSkipped open=true: identify the image")
		time.Sleep(2 * time.Minute)
		expect("waits", "ScanSkipped open=true: image "+digest+" has waited more than 15 minutes")
		expect("unknown", "ScanSkipped open=true: the pod's status gives no digest")

		s.mu.Lock()
		s.note(t.Context(), s.images[digest], &v1alpha1.ImageSBOM{Status: v1alpha1.ImageSBOMStatus{Phase: v1alpha1.SBOMCompleted}}, nil)
		s.note(t.Context(), s.images[digest], nil, errors.New("the API server is away"))
		s.mu.Unlock()
		s.Release("waits")
		expect("waits", "ScanSkipped open=false: image")
		cover(s, sensor.Subject{Name: "next run", Digest: digest})
		time.Sleep(time.Second)
		s.Release("next run")
		expect("next run", "")
	})
}

func TestIdleImagesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := unattached(t, Options{})
		go s.Run(t.Context())
		for n := range maxIdle + 10 {
			s.Cover(sensor.Subject{Name: "job", Digest: string(oci.DigestOf(fmt.Append(nil, n)))})
			s.Release("job")
		}
		before := s.Work().Queued
		time.Sleep(linger + time.Minute)
		if after := s.Work().Queued; before != maxIdle || after != 0 {
			t.Errorf("%d images were kept, and %d an hour later", before, after)
		}
	})
}

func TestWithNoScannerTheSourceSaysSo(t *testing.T) {
	s := unattached(t, Options{Socket: filepath.Join(t.TempDir(), "s")})
	attached, err := s.Source().Attach("")
	images.Must(t, err)
	if cause := coverage.CauseOf(attached.Probe(t.Context()), ""); cause.Reason != coverage.ScannerUnavailable || s.session != nil {
		t.Errorf("got %+v", cause)
	}
}

func TestWhoMayClaim(t *testing.T) {
	now, mine := time.Now(), store{node: "mine", maxSize: 10}
	for _, c := range []struct {
		phase   v1alpha1.SBOMPhase
		node    string
		retry   time.Duration
		maxSize int64
		want    bool
	}{
		{v1alpha1.SBOMCompleted, "other", -time.Hour, 1, false},
		{v1alpha1.SBOMScanning, "other", time.Second, 1, false},
		{v1alpha1.SBOMScanning, "other", -time.Second, 1, true},
		{v1alpha1.SBOMScanning, "other", 1000 * time.Hour, 1, true},
		{v1alpha1.SBOMFailed, "other", maxRetry, 1, false},
		{v1alpha1.SBOMFailed, "other", -time.Second, 1, true},
		{v1alpha1.SBOMFailed, "mine", -time.Second, 1, false},
		{v1alpha1.SBOMFailed, "mine", -time.Minute, 1, true},
		{v1alpha1.SBOMTooLarge, "other", -time.Hour, 10, false},
		{v1alpha1.SBOMTooLarge, "other", time.Hour, 9, true},
	} {
		status := v1alpha1.ImageSBOMStatus{Phase: c.phase, Node: c.node, RetryAfter: &metav1.Time{Time: now.Add(c.retry)}, MaxSize: c.maxSize}
		if got := mine.claimable(&v1alpha1.ImageSBOM{Status: status}, now); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func overlayOptions() map[string][]string {
	return map[string][]string{
		"rw,lowerdir=/s/2/fs:/s/1/fs,upperdir=/s/3/fs,workdir=/s/3/work": {"/s/1/fs", "/s/2/fs"},
		"rw,lowerdir=2/fs:1/fs,upperdir=/s/3/fs":                         {"/s/1/fs", "/s/2/fs"},
		"rw,lowerdir+=/s/2:b,lowerdir+=/s/1,upperdir=/s/3/fs":            {"/s/1", "/s/2:b"},
		`lowerdir=/a\040b\134:c:/d\054`:                                  {"/d,", "/a b:c"},
		"lowerdir=l/A:l/B,upperdir=id/diff":                              nil,
		"lowerdir=/composed::/objects":                                   nil,
		"rw,upperdir=/s/3/fs":                                            nil,
	}
}

func TestParseOverlay(t *testing.T) {
	for options, want := range overlayOptions() {
		if got, err := parseOverlay(options); !slices.Equal(got.lower, want) || (err == nil) != (want != nil) {
			t.Errorf("%s: got %q, %v", options, got.lower, err)
		}
	}
}

func FuzzParseOverlay(f *testing.F) {
	for options := range overlayOptions() {
		f.Add(options)
	}
	f.Fuzz(func(t *testing.T, options string) {
		got, err := parseOverlay(options)
		if err == nil && (len(got.lower) == 0 || slices.ContainsFunc(got.lower, func(dir string) bool { return !path.IsAbs(dir) })) {
			t.Errorf("got %q", got.lower)
		}
	})
}
