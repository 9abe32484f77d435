//go:build kernel

package tracker

import (
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/telemetry"
)

// footprint is all that should not grow with the containers that there have been.
type footprint struct {
	Entries                         map[string]int
	Pins, Descriptors, Keys, Series int
}

func (n *node) footprint() (f footprint, heap uint64) {
	t := n.t
	t.Helper()
	f.Entries = map[string]int{}
	for _, name := range []string{"subjects", "path_rules", "address_rules", "name_rules", "repeats"} {
		m, err := ebpf.LoadPinnedMap(n.pins+"/v4/1/maps/"+name, nil)
		must(t, err)
		var key, value []byte
		for entries := m.Iterate(); entries.Next(&key, &value); {
			f.Entries[name]++
		}
		m.Close()
	}
	must(t, filepath.WalkDir(n.pins, func(_ string, _ fs.DirEntry, err error) error {
		f.Pins++
		return err
	}))
	// A round or the journal may have a file open for a moment.
	f.Descriptors = math.MaxInt
	for range 20 {
		descriptors, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		f.Descriptors = min(f.Descriptors, len(descriptors))
		time.Sleep(50 * time.Millisecond)
	}

	provider, err := telemetry.New(t.Context(), telemetry.Options{Component: telemetry.Agent, Scrape: true, Ledger: n.ledger})
	must(t, err)
	scrape := httptest.NewRecorder()
	provider.Handler().ServeHTTP(scrape, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	must(t, provider.Shutdown(t.Context()))
	f.Keys, f.Series = len(n.ledger.Status()), strings.Count(scrape.Body.String(), "\n")

	goruntime.GC()
	goruntime.GC()
	var memory goruntime.MemStats
	goruntime.ReadMemStats(&memory)
	return f, memory.HeapAlloc
}

func TestFiveThousandContainersComeAndGo(t *testing.T) {
	const containers, atOnce, warmUp = 5000, 100, 5
	n := newNode(t)
	n.startAgent()
	n.deny("a", "127.0.0.1:1")
	n.sync()

	wave := func(number int) {
		var shells []*shell
		for i := range atOnce {
			s := n.launch(fmt.Sprint("pod-", number, "-", i), i%2 == 0)
			n.Starting(t.Context(), s.pod)
			shells = append(shells, s)
		}
		n.sync()
		for i, s := range shells {
			if got, want := s.refused(1), i%2 == 0; got != want {
				t.Fatalf("%s: refused = %t, want %t", s.pod.Name, got, want)
			}
			s.in.Close()
		}
		for _, s := range shells {
			s.exit()
		}
		clear(n.pods)
		report := n.sync()
		for _, gap := range report.Gaps {
			if gap.Reason != coverage.AttachedLate { // these containers do not wait to be armed
				t.Fatalf("wave %d left the gap %+v", number, gap)
			}
		}
		n.Recorded(n.Snapshot().Closed)
	}
	// The first waves fill what is bounded, such as the memory of pods that have gone.
	for number := range warmUp {
		wave(-1 - number)
	}
	n.record()
	before, heapBefore := n.footprint()
	for number := range containers / atOnce {
		wave(number)
	}
	n.record()
	after, heapAfter := n.footprint()

	t.Logf("the heap went from %d to %d KiB; %+v", heapBefore>>10, heapAfter>>10, after)
	if diff := cmp.Diff(before, after); diff != "" || after.Entries["subjects"] != 1 {
		t.Errorf("what is left, beside the canary (-before +after):\n%s", diff)
	}
	// The engine's cache of 2,048 processes takes more than half of this.
	if heapAfter > heapBefore+2<<20 {
		t.Errorf("the heap grew by %d KiB", (heapAfter-heapBefore)>>10)
	}
	for _, source := range n.ledger.Sources() {
		if want := uint64(containers+warmUp*atOnce) / 2; source.Source == coverage.EgressObserve && (source.Events.Observed != want || source.Events.Delivered != want) {
			t.Errorf("events = %+v, want %d observed and delivered", source.Events, want)
		}
	}
}
