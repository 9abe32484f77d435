//go:build kernel

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
)

const (
	maxPolicies = 256
	// maxPathRules is the kernel's map, less the canary's rules.
	maxPathRules    = 131_072 - 7
	valuesPerPolicy = 20_000
)

// crowd is an exec allow list, among as many other rules as a test needs.
type crowd struct {
	dir      string
	listed   []string
	unlisted string
}

func newCrowd(t *testing.T, m machine) crowd {
	f := newFolder(t)
	c := crowd{dir: f.dir, unlisted: f.install("unlisted/true", m.kit.busybox())}
	// With this many, any part of the list that was put in force would lack one.
	for i := range 32 {
		c.listed = append(c.listed, f.install(strconv.Itoa(i)+"/true", m.kit.busybox()))
	}
	return c
}

// policies gives a number of distinct paths: the allow list's, and then denied ones, perPolicy in each policy.
func (c crowd) policies(m machine, paths, perPolicy int) (policies []policy) {
	allowed := append([]string{m.kit.tests()}, c.listed...)
	var filler []string
	for i := range paths - len(allowed) {
		filler = append(filler, fmt.Sprintf("%s/absent-%d", c.dir, i))
	}
	for chunk := range slices.Chunk(filler, perPolicy) {
		policies = append(policies, enforce.policy("filler-"+strconv.Itoa(len(policies)), execs.deny(chunk...)))
	}
	return append(policies, enforce.policy(allowList, execs.allowOnly(allowed...)))
}

func testPolicyCapacity(t *testing.T, m machine) {
	c := newCrowd(t, m)
	checkCapacity(t, m, c, func(extra int) []policy { return c.policies(m, len(c.listed)+maxPolicies+extra, 1) })
}

func testRuleCapacity(t *testing.T, m machine) {
	c := newCrowd(t, m)
	checkCapacity(t, m, c, func(extra int) []policy { return c.policies(m, maxPathRules+extra, valuesPerPolicy) })
}

func checkCapacity(t *testing.T, m machine, c crowd, overLimitBy func(int) []policy) {
	runListed := func(s liveRun) {
		for _, program := range c.listed {
			s.succeeds(runProgram{Path: program})
		}
	}
	gaps := enforce.gaps("CapacityExceeded", execs)

	t.Run("at-the-limit", func(t *testing.T) {
		s := m.run(t, overLimitBy(0)).drive()
		runListed(s)
		s.isRefused(runProgram{Path: c.unlisted})
		r := s.finish()
		r.checkGaps(t)
		equal(t, "findings", r.counts(), map[findingKey]int{{allowList, execs, c.unlisted, denied}: 1})
	})

	t.Run("one-more-does-not-start", func(t *testing.T) {
		checkNotStarted(m.run(t, overLimitBy(1))).checkGaps(t, gaps...)
	})

	t.Run("no-half-list-is-live", func(t *testing.T) {
		s := m.run(t, overLimitBy(1), "--allow-gaps").drive()
		runListed(s)
		s.succeeds(runProgram{Path: c.unlisted})
		r := s.finish()
		r.checkGaps(t, gaps...)
		equal(t, "state", r.Coverage.State, blind)
		equal(t, "findings", r.counts(), nil)
	})
}
