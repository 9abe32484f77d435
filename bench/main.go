// Command bench measures what Sightline costs, and fails unless it was awake meanwhile. It runs in the
// module's root. docs/performance.md has the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
)

// settings are the same for both sides of a comparison.
type settings struct {
	parts, kernel, peer, setups, sizes string
}

func main() {
	var s settings
	flag.StringVar(&s.parts, "parts", "instructions,storm,job,go,wall,load", "what to measure; there is churn too")
	flag.StringVar(&s.kernel, "kernel", "6.12", "the guests' kernel")
	flag.StringVar(&s.peer, "peer", "", "a `folder` with another agent, to measure in the guests too")
	flag.StringVar(&s.setups, "setups", "", "BACKEND:POLICIES[:monitor|:names],... in the place of each part's own")
	flag.StringVar(&s.sizes, "sizes", "", "POLICIESxSUBJECTS[xLOAD],... in the place of those of load and churn")
	base := flag.String("base", "", "a `revision` to compare with")
	out := flag.String("out", "dist/bench", "the `folder` for the results")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, s, *base, *out)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, base, out string) error {
	if base == "" {
		_, err := report(ctx, s, ".", out)
		return err
	}
	tree, err := checkOut(ctx, base)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(tree) }() // nothing rests on it
	fmt.Printf("## %s\n\n", base)
	before, err := report(ctx, s, tree, filepath.Join(out, "base"))
	if err != nil {
		return fmt.Errorf("%s: %w", base, err)
	}
	fmt.Print("## The working tree\n\n")
	after, err := report(ctx, s, ".", out)
	if err != nil {
		return err
	}
	if strings.Contains(","+s.parts+",", ",go,") {
		err = benchstat(ctx, filepath.Join(out, "base", goResults), filepath.Join(out, goResults))
	}
	return errors.Join(err, figure.Compare(before, after))
}

// report measures the product in a tree, and prints and stores the results. What a failure leaves is stored too.
func report(ctx context.Context, s settings, tree, out string) (figure.Set, error) {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return nil, err
	}
	figures, err := measure(ctx, s, ".", tree, out)
	if len(figures) == 0 {
		return nil, err
	}
	fmt.Print(figures.Markdown())
	encoded, encodeErr := json.MarshalIndent(figures, "", "  ")
	errs := []error{
		err, encodeErr,
		os.WriteFile(filepath.Join(out, "results.json"), encoded, 0o644),
		os.WriteFile(filepath.Join(out, "results.md"), []byte(figures.Markdown()), 0o644),
	}
	for _, title := range figures.Tables() {
		name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(title), "-")
		errs = append(errs, os.WriteFile(filepath.Join(out, name+".svg"), []byte(figures.SVG(title)), 0o644))
	}
	return figures, errors.Join(errs...)
}
