//go:build kernel && soak

package e2e

import (
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func TestSoak(t *testing.T) {
	onMachines(t, []test{
		{name: "repeat-budget", run: testRepeatBudget, on: []string{host, guest612}},
		{name: "conservation", run: testConservation, on: []string{guest612}},
		{name: "monitor", run: testMonitor, on: []string{guestNoLSM, guestLockdown}},
		{name: "baseline", run: testBaseline, on: []string{guest612}},
		{name: "malware", run: testMalware, on: []string{guestTracepoint}, tools: []string{"clamd"}},
	})
}

// testRepeatBudget outlasts three renewals of the kernel's budget for repeats. That is for 16,384
// files and comes every 30 s, so each one is used up. Every count must be exact across them.
func testRepeatBudget(t *testing.T, m machine) {
	const seconds, filesPerSecond, rounds = 100, 1000, 3
	files := newFolder(t)
	files.numberedFiles(0, seconds*filesPerSecond)
	s := m.run(t, []policy{monitor.policy("soak", opens.deny(files.dir+"/**"))}).drive()

	want := make([]int, seconds*filesPerSecond)
	open := func(op storm) {
		s.succeeds(op)
		for i := range op.Files {
			want[op.First+i] += op.Rounds
		}
	}
	pace := time.NewTicker(time.Second)
	defer pace.Stop()
	for second := range seconds {
		open(storm{Dir: files.dir, First: second * filesPerSecond, Files: filesPerSecond, Rounds: rounds})
		// The first files stay in use, so their counts grow under every budget and during every renewal.
		open(storm{Dir: files.dir, Files: 10, Rounds: 200})
		<-pace.C
	}

	r := s.finish()
	r.checkGaps(t)
	got := make([]int, len(want))
	for _, f := range r.Findings {
		number, err := strconv.Atoi(filepath.Base(f.Target))
		must(t, err)
		got[number] = f.Count
	}
	equal(t, "opens of each file", got, want)
}
