package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

const (
	// Each operation is set up several times, since how the kernel's allocators stand moves its cost.
	sittings = 5
	// A batch is shorter than a timer tick, so most hold nothing but the operation. Batches take turns among files:
	// the hash keys are random, so now and then one path gets past the Bloom filter.
	batches   = 41
	openBatch = 25
	// settling lets the kernel free what the operation before has left.
	settling = 30 * time.Millisecond
	// noise is the share of an operation's instructions by which their count moves from run to run.
	noise = 0.01
	// threadSwitch is what an operation that waits for another process may or may not pay besides.
	threadSwitch = 9000
)

type measured struct {
	name  string
	batch int
	operation
}

func operations() []measured {
	datagram := make([]byte, 64)
	return []measured{
		{"Open", openBatch, opening(scene.ShortFile)},
		{"Long path", openBatch, opening(scene.LongFile)},
		{"Other mount", openBatch, opening(scene.MountedFile)},
		{"Reported", openBatch, opening(scene.ReportedFile)},
		{"Exec", 1, executing},
		{"TCP connect", 1, connecting},
		{"UDP send", 1, sending(0, true, datagram)},
		{"UDP sendto", 1, sending(0, false, datagram)},
		{"DNS question", 1, asking(scene.Domain)},
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func measureOperations() (result, error) {
	r := result{Costs: map[string]float64{}, Steady: map[string]float64{}, Reported: sittings * batches * openBatch}
	sat := map[string][][]float64{}
	for range sittings {
		for _, m := range operations() {
			time.Sleep(settling)
			times, err := m.time()
			if err != nil {
				return r, fmt.Errorf("%s: %w", m.name, err)
			}
			sat[m.name] = append(sat[m.name], times)
		}
	}
	for _, m := range operations() {
		r.Steady[m.name] = m.steady(sat[m.name])
		var medians []float64
		for _, times := range sat[m.name] {
			medians = append(medians, median(times))
		}
		r.Costs[m.name] = median(medians)
	}
	return r, nil
}

// steady takes the least of the batches, since the kernel's slow ways and Go's own threads get in the way of many. For
// an open it does so for each file, and gives the median of those.
func (m measured) steady(sittings [][]float64) float64 {
	files := 1
	if m.batch == openBatch {
		files = scene.Variants
	}
	least := slices.Clone(sittings[0][:files])
	for _, times := range sittings {
		for i, time := range times {
			least[i%files] = min(least[i%files], time)
		}
	}
	return median(least)
}

func (m measured) time() ([]float64, error) {
	times := make([]float64, batches)
	return times, m.operation(func(do func(int) error) error {
		for i := range times {
			began := time.Now()
			for range m.batch {
				if err := do(i); err != nil {
					return err
				}
			}
			times[i] = float64(time.Since(began)) / float64(m.batch)
		}
		return nil
	})
}

// measureUnder measures in a subject, and then here while the subject waits.
func measureUnder(ctx context.Context, s setup) (inside, outside result, _ error) {
	o, err := s.run(ctx, operationsTask, func(int) (err error) {
		outside, err = measureOperations()
		return err
	})
	return o.result, outside, err
}

// countInstructions is for a guest whose clock counts them.
func countInstructions(ctx context.Context, setups []setup) (figures figure.Set, _ error) {
	bare, err := measureOperations()
	if err != nil {
		return nil, err
	}
	for _, m := range operations() {
		figures = figures.With("Instructions with no agent", "no agent", m.name, bare.Steady[m.name], figure.Instructions)
	}
	for _, s := range setups {
		inside, outside, err := measureUnder(ctx, s)
		if err != nil {
			return nil, err
		}
		add := func(table string, r result, opensWait bool) {
			for _, m := range operations() {
				moves := noise * bare.Steady[m.name]
				if m.name == "Exec" || opensWait && m.batch == openBatch {
					moves = max(moves, threadSwitch)
				}
				figures = append(figures, figure.Figure{
					Cell:  figure.Cell{Table: table, Row: s.String(), Column: m.name},
					Value: r.Steady[m.name] - bare.Steady[m.name], Unit: figure.Instructions, Noise: moves,
				})
			}
		}
		add("Instructions added in a subject", inside, s.backend == "tracepoint" && !s.monitor)
		add("Instructions added outside any subject", outside, false)
	}
	return figures, nil
}

// timeOperations takes turns with and without the agent, so that both meet the same machine.
func timeOperations(ctx context.Context, setups []setup) (figures figure.Set, _ error) {
	const rounds = 9
	for _, s := range setups {
		insides, outsides := map[string][]float64{}, map[string][]float64{}
		for range rounds {
			bare, err := measureOperations()
			if err != nil {
				return nil, err
			}
			inside, outside, err := measureUnder(ctx, s)
			if err != nil {
				return nil, err
			}
			for name, cost := range bare.Costs {
				insides[name], outsides[name] = append(insides[name], inside.Costs[name]/cost), append(outsides[name], outside.Costs[name]/cost)
			}
		}
		for _, m := range operations() {
			figures = figures.With("Time in a subject, as a ratio to no agent", s.String(), m.name, median(insides[m.name]), figure.Ratio)
			figures = figures.With("Time outside any subject, as a ratio to no agent", s.String(), m.name, median(outsides[m.name]), figure.Ratio)
		}
	}
	return figures, nil
}
