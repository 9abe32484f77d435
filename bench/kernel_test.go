//go:build kernel

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
)

// A budget is a tenth above the figure in docs/performance.md, with the noise of its count.
func TestCountsStayWithinBudget(t *testing.T) {
	figures, err := measure(t.Context(), settings{parts: "instructions,go", kernel: "6.12", setups: "lsm:100"}, "..", "..", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + figures.Markdown())

	const row = "lsm, 100 policies"
	budgets := map[figure.Cell]float64{{Table: "Instructions added outside any subject", Row: row, Column: "Open"}: 335}
	for column, budget := range map[string]float64{
		"Open": 1460, "Long path": 2210, "Other mount": 1510, "Reported": 2060, "TCP connect": 3790, "UDP send": 850, "UDP sendto": 1410,
	} {
		budgets[figure.Cell{Table: "Instructions added in a subject", Row: row, Column: column}] = budget
	}
	for row, budget := range map[string]float64{
		"Decode a record": 6, "Match a path against 100 policies": 0, "Evaluate a rule that does not hold": 39, "Record a metric": 0,
	} {
		budgets[figure.Cell{Table: goTable, Row: row, Column: "Allocations"}] = budget
	}
	if err := figures.Within(budgets); err != nil {
		t.Error(err)
	}
}

func TestAnAgentThatIsNotWorkingGivesNoFigures(t *testing.T) {
	const runCommand = `while [ "$1" != -- ]; do shift; done; shift; `
	for name, c := range map[string]struct{ agent, setup, want string }{
		"it refuses nothing": {runCommand + `exec "$@"`, "tracepoint:1", "the policy is not in force"},
		"it reports nothing": {`echo {} >"$7"; ` + runCommand + `exec "$@"`, "tracepoint:1:monitor", "events observed by tracepoint"},
		"it is killed":       {runCommand + `"$@"; kill -KILL $$`, "tracepoint:1:monitor", "killed"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig{settings: settings{setups: c.setup}, root: "..", bin: t.TempDir()}
			if err := os.WriteFile(filepath.Join(r.bin, "sightline"), []byte("#!/bin/sh\n"+c.agent), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := r.build(t.Context(), r.root, "./bench/probe"); err != nil {
				t.Fatal(err)
			}
			if figures, err := r.parts()["wall"](t.Context()); len(figures) > 0 || err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %d figures and %v; want %q", len(figures), err, c.want)
			}
		})
	}
}
