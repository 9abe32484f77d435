// Package screen takes out of violations the verdicts that are no findings: those that an exception
// excuses, which it counts, and those that a monitorFilter turns down. It also puts the answer of each
// watcher in the place of its verdict.
package screen

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

// Screen is safe for concurrent use. The zero value is ready.
type Screen struct {
	mu       sync.Mutex
	policies map[string]*tally
}

// tally is what has come of one policy's verdicts.
type tally struct {
	hits map[string]uint64 // by exception
	// failure is the first of its filter.
	failure error
	filter  *policy.Filter
}

// Expect names all the policies there are. Their exceptions start at no hits, and all else is forgotten.
// One that has lapsed keeps its count for as long as it is among the written ones.
func (s *Screen) Expect(written map[string][]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	policies := map[string]*tally{}
	for name, exceptions := range written {
		t := cmp.Or(s.policies[name], &tally{})
		hits := map[string]uint64{}
		for _, exception := range exceptions {
			hits[exception] = t.hits[exception]
		}
		t.hits, policies[name] = hits, t
	}
	s.policies = policies
}

// Before returns a function for [engine.Options.Deliver] that passes on the findings. Pod tells of a
// subject, or returns nil if it cannot.
func (s *Screen) Before(next func(finding.Violation) bool, pod func(subject string) *policy.Pod) func(finding.Violation) bool {
	return func(v finding.Violation) bool {
		if v.Verdicts = watched(v); len(v.Verdicts) == 0 {
			return true
		}
		if !slices.ContainsFunc(v.Verdicts, func(verdict finding.Verdict) bool { return verdict.Exception != "" || verdict.Filter != nil }) {
			return next(v)
		}
		v.Verdicts = s.sift(v, pod)
		return len(v.Verdicts) == 0 || next(v)
	}
}

// sift returns the verdicts that no exception or filter takes.
func (s *Screen) sift(v finding.Violation, pod func(subject string) *policy.Pod) []finding.Verdict {
	// The engine sends the same verdicts again with each count of repeats.
	return slices.DeleteFunc(slices.Clone(v.Verdicts), func(verdict finding.Verdict) bool {
		if verdict.Exception != "" {
			s.hit(verdict, v.Count)
			return true
		}
		if verdict.Filter == nil {
			return false
		}
		passes, err := verdict.Filter.Passes(eventOf(v, verdict, pod(v.Subject)))
		if err != nil {
			s.fail(verdict, err)
		}
		return !passes
	})
}

// watched returns the verdicts, with the answer of each watcher in its place.
func watched(v finding.Violation) (verdicts []finding.Verdict) {
	if !slices.ContainsFunc(v.Verdicts, func(verdict finding.Verdict) bool { return verdict.Watcher != nil }) {
		return v.Verdicts
	}
	for _, verdict := range v.Verdicts {
		found := true
		if verdict.Watcher != nil {
			verdict, found = verdict.Watcher.See(v)
		}
		if found {
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts
}

func eventOf(v finding.Violation, verdict finding.Verdict, pod *policy.Pod) policy.Event {
	e := v.Event(pod)
	e.WouldDeny = verdict.Action == finding.WouldDeny
	e.KernelDenied = slices.ContainsFunc(v.Verdicts, func(other finding.Verdict) bool { return other.Action == finding.Denied && other.Exception == "" })
	return e
}

func (s *Screen) hit(verdict finding.Verdict, count uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.policies[verdict.Policy]; t != nil {
		t.hits[verdict.Exception] += count
	}
}

func (s *Screen) fail(verdict finding.Verdict, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.policies[verdict.Policy]; t != nil && t.filter != verdict.Filter {
		t.filter, t.failure = verdict.Filter, err
	}
}

// Failure returns the first error of a policy's filter, or nil. It is safe to print.
func (s *Screen) Failure(p *policy.Policy) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.policies[p.Name]; t != nil && t.filter == p.Filter {
		return t.failure
	}
	return nil
}

// Hits returns how many operations each exception has excused, sorted by policy and exception.
func (s *Screen) Hits() (all []telemetry.ExceptionHits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.policies)) {
		hits := s.policies[name].hits
		for _, exception := range slices.Sorted(maps.Keys(hits)) {
			all = append(all, telemetry.ExceptionHits{Policy: name, Exception: exception, Hits: hits[exception]})
		}
	}
	return all
}
