package review

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Diff prints the entries that two baselines do not share, and reports whether there are any.
func Diff(w io.Writer, before, after *v1alpha1.Baseline) (differ bool, _ error) {
	changes := baseline.Diff(before.Status.Content, after.Status.Content)
	paint := text.PainterFor(w)
	var out bytes.Buffer
	fmt.Fprintf(&out, "--- %s\n+++ %s\n", heading(before), heading(after))
	for _, change := range changes {
		sign, colour := "-", text.Red
		if change.Added {
			sign, colour = "+", text.Green
		}
		fmt.Fprintln(&out, paint.Paint(colour, fmt.Sprintf("%s %-10s %s", sign, change.Behavior, change.Entry)))
	}
	if _, err := w.Write(out.Bytes()); err != nil {
		return false, fmt.Errorf("write differences: %w", err)
	}
	return len(changes) > 0, nil
}

// heading says how far a missing entry can be trusted.
func heading(b *v1alpha1.Baseline) string {
	state := []string{string(b.Status.Phase), string(b.Status.Completeness)}
	for _, behavior := range b.Status.NotLearned {
		state = append(state, "no "+string(behavior))
	}
	return fmt.Sprintf("%s (%s)", text.Safe(b.Name), text.Safe(strings.Join(state, ", ")))
}
