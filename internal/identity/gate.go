package identity

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// maxHeld is the most different violations that wait at a gate.
const maxHeld = 4096

// Of reports whether g is still the generation of a Node that has a UID and reports a machine-id.
func (g Generation) Of(node types.UID, reported string) bool {
	machine, err := parseMachineID(reported)
	return err == nil && machine.generation(g.ClusterUID, node) == g
}

// Gate holds the host's findings until they can be given its generation, and lets all others pass.
// It starts closed, and is safe for concurrent use.
type Gate struct {
	// Next is as [Gate.Deliver].
	Next func(finding.Violation) bool

	mu    sync.Mutex
	open  bool
	held  []finding.Violation // in the order of their first operations
	index map[string]int
}

// Deliver never blocks. It adds a repeat to the count of the violation that is held, and returns false
// if it has no room for another.
func (g *Gate) Deliver(v finding.Violation) bool {
	if v.Subject != workload.Host {
		return g.Next(v)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open {
		return g.Next(v)
	}
	parts := fmt.Appendf(nil, "%s %q %v %q %q", v.Behavior, v.Target, v.Flow, v.Process.Path, v.Process.Args)
	for _, verdict := range v.Verdicts {
		parts = fmt.Append(parts, " ", verdict.Policy, " ", verdict.Generation, " ", verdict.Action)
	}
	key := string(parts)
	if i, ok := g.index[key]; ok && v.Reading == nil {
		g.held[i].Count += v.Count
		return true
	}
	if len(g.held) == maxHeld {
		return false
	}
	if g.index == nil {
		g.index = map[string]int{}
	}
	g.index[key], g.held = len(g.held), append(g.held, v)
	return true
}

// Open delivers what is held. Next must have room for it.
func (g *Gate) Open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, v := range g.held {
		g.Next(v)
	}
	g.open, g.held, g.index = true, nil, nil
}

// Close holds the host's findings again.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = false
}

// Held returns how many operations wait.
func (g *Gate) Held() (operations uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, v := range g.held {
		operations += v.Count
	}
	return operations
}
