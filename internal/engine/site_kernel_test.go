//go:build kernel

package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/policy"
)

const (
	// patience bounds a wait for what must happen, and moment is given to what must not.
	patience = time.Minute
	moment   = 200 * time.Millisecond

	enforce, monitor = v1alpha1.ModeEnforce, v1alpha1.ModeMonitor
)

// site has a whole engine, but for its file backends, cover this process.
type site struct {
	t       *testing.T
	group   cgroup.Group
	engine  *Engine
	ledger  *coverage.Ledger
	subject *Subject
	stop    func()

	mu      sync.Mutex
	counts  map[string]uint64
	last    finding.Violation
	batches int // how many violations have been delivered
}

func newSite(t *testing.T, group cgroup.Group, pins *bpf.Pins, policies ...policy.Policy) *site {
	t.Helper()
	s := &site{t: t, group: group, ledger: coverage.New(coverage.Options{}), counts: map[string]uint64{}}
	s.engine = New(Options{
		Ledger: s.ledger, FileBackends: []string{}, Deliver: s.deliver, Pins: pins,
		CanaryCgroup: func() (cgroup.Group, error) { return group + "-canary", nil },
	})
	s.subject = s.engine.Add(s.options(policies))

	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	ended := make(chan error, 1)
	go func() { ended <- s.engine.Run(ctx) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-ended)
	})
	t.Cleanup(s.stop)

	// On a busy machine the first canary can time out.
	for deadline := time.Now().Add(patience); ; time.Sleep(moment) {
		must(t, s.engine.Round(t.Context()))
		if !slices.ContainsFunc(s.ledger.Sources(), func(status coverage.SourceStatus) bool {
			return status.State != coverage.Covered && (status.Source == coverage.EgressObserve || status.Source == coverage.DNSQuery)
		}) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("the sources did not come up: %+v", s.ledger.Sources())
		}
	}
	s.ledger.Start(s.subject.name, time.Now())
	return s
}

func (s *site) options(policies policy.Set) SubjectOptions {
	return SubjectOptions{Name: "test", Cgroup: s.group, Root: "/", Rules: rootfs.Root("/").Arm(policies)}
}

func (s *site) apply(policies ...policy.Policy) {
	s.engine.Update(s.t.Context(), s.subject, s.options(policies))
}

func (s *site) deliver(v finding.Violation) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, verdict := range v.Verdicts {
		line := fmt.Sprint(verdict.Action, " ", v.Behavior, " ", v.Target, " ", v.Flow.Domain, " ", verdict.Exception)
		s.counts[strings.Join(strings.Fields(line), " ")] += v.Count
	}
	s.last = v
	s.batches++
	return true
}

// take returns the counts since the last call, by "action behavior target [domain] [exception]".
func (s *site) take() map[string]uint64 {
	s.t.Helper()
	s.engine.mu.Lock()
	err := s.engine.drain(s.t.Context())
	s.engine.mu.Unlock()
	must(s.t, err)
	s.engine.poll(s.t.Context())

	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.counts)
	return maps.Clone(s.counts)
}

// reports expects exactly some findings since the last call, each as often as it is given.
func (s *site) reports(what string, lines ...string) {
	s.t.Helper()
	want := map[string]uint64{}
	for _, line := range lines {
		want[line]++
	}
	if got := s.take(); !maps.Equal(got, want) {
		s.t.Errorf("%s: got findings %v, want %v", what, got, want)
	}
}

// hasGaps expects exactly some gaps, as "behavior kind reason", among those that the kernel's counts give.
func (s *site) hasGaps(want ...string) {
	s.t.Helper()
	s.take()
	var got []string
	for _, gap := range s.ledger.Gaps() {
		if slices.Contains([]coverage.Reason{coverage.UnobservedRoute, coverage.CapacityExceeded, coverage.EventsDropped, coverage.AttachFailed}, gap.Cause.Reason) {
			got = append(got, fmt.Sprint(gap.Key.Behavior, " ", gap.Key.Kind, " ", gap.Cause.Reason))
		}
	}
	slices.Sort(got)
	if got = slices.Compact(got); !slices.Equal(got, want) {
		s.t.Errorf("got gaps %q, want %q: %+v", got, want, s.ledger.Gaps())
	}
}

func (s *site) events(source coverage.Source) coverage.Events {
	s.take()
	sources := s.ledger.Sources()
	return sources[slices.IndexFunc(sources, func(status coverage.SourceStatus) bool { return status.Source == source })].Events
}

// finish closes the books, which must balance with nothing dropped.
func (s *site) finish() {
	s.t.Helper()
	must(s.t, s.engine.Finish(s.t.Context(), s.subject))
	for _, status := range s.ledger.Sources() {
		if events := status.Events; events.Observed != events.Delivered || len(events.Dropped) > 0 {
			s.t.Errorf("%s has %+v", status.Source, events)
		}
	}
}
