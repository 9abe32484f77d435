package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/benchmark/parse"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
	"github.com/sightline-runtime/sightline/internal/lab"
)

const (
	goResults = "go.txt"
	goTable   = "The steps of an event in Go"
)

// goBenchmarks runs each often enough for benchstat to tell a change from noise.
func (r rig) goBenchmarks(ctx context.Context) (figures figure.Set, _ error) {
	var all []byte
	for _, b := range []struct{ row, pkg, name string }{
		{"Decode a record", "./bpf", "BenchmarkDecode"},
		{"Match a path against 100 policies", "./policy", "BenchmarkOpen"},
		{"Evaluate a rule that does not hold", "./internal/detect", "BenchmarkSee/known"},
		{"Evaluate a rule that holds", "./internal/detect", "BenchmarkSee/reported"},
		{"Record a metric", "./telemetry", "BenchmarkFound"},
		{"Publish a finding", "./internal/bus", "BenchmarkPublish/plain"},
	} {
		pattern := "^" + strings.ReplaceAll(b.name, "/", "$/^") + "$"
		output, err := command(ctx, r.tree, "go", "test", "-vet=off", "-run=^$", "-bench="+pattern, "-benchmem", "-benchtime=100ms", "-count=7", "-cpu=1", b.pkg)
		if err != nil {
			return nil, err
		}
		set, err := parse.ParseSet(bytes.NewReader(output))
		runs := set[b.name]
		if err != nil || len(runs) == 0 {
			return nil, fmt.Errorf("%s has no samples of %s:\n%s", b.pkg, b.name, output)
		}
		slices.SortFunc(runs, func(a, b *parse.Benchmark) int { return int(a.NsPerOp - b.NsPerOp) })
		middle := runs[len(runs)/2]
		figures = figures.With(goTable, b.row, "Time", middle.NsPerOp, figure.Nanoseconds)
		figures = figures.With(goTable, b.row, "Allocations", float64(middle.AllocsPerOp), figure.Allocations)
		all = append(all, output...)
	}
	return figures, os.WriteFile(filepath.Join(r.out, goResults), all, 0o644)
}

func benchstat(ctx context.Context, base, head string) error {
	program, err := lab.Tool("benchstat")
	if err != nil {
		return err
	}
	output, err := command(ctx, ".", program, "base="+base, "head="+head)
	fmt.Printf("%s", output)
	return err
}
