//go:build kernel && cluster && soak

package faults

import (
	"io"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
)

// TestSoakGuests plays 224 episodes from new seeds, in which every kind of fault has two turns in each guest.
func TestSoakGuests(t *testing.T) {
	programs := build(t, "./actor", "./driver", moduleRoot+"/cmd/sightline")
	var mu sync.Mutex
	var outcomes []checker.Outcome
	t.Cleanup(func() { tabulate(t, "guests", outcomes) })
	for _, p := range []place{{"lsm", "6.1", ""}, {"fmod-ret", "6.1", noBPFLSM}, {"tracepoint", "6.1", ""}, {"lsm", "6.12", ""}} {
		t.Run(p.name(), func(t *testing.T) {
			t.Parallel()
			played := p.play(t, programs, chosen(t, schedule.Options{Seed: uint64(rand.Uint32()), Drawn: 56}))
			mu.Lock()
			defer mu.Unlock()
			outcomes = append(outcomes, played...)
		})
	}
}

func tabulate(t *testing.T, name string, outcomes []checker.Outcome) {
	checker.WriteTable(io.MultiWriter(t.Output(), keep(t, name+".md")), outcomes)
}
