package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

const maxRows = 10

// WriteSummary writes the findings with their counts, and the coverage with a remedy for each gap.
func (r Report) WriteSummary(w io.Writer) {
	var out strings.Builder
	r.writeFindings(&out, text.PainterFor(w))
	fmt.Fprint(w, out.String())
	r.WriteCoverage(w)
}

// WriteCoverage writes the second part of the summary.
func (r Report) WriteCoverage(w io.Writer) {
	paint := text.PainterFor(w)
	var out strings.Builder
	state := func(s coverage.State, width int) string {
		return paint.Paint(text.ColourOf(s), fmt.Sprintf("%-*s", width, s))
	}
	if len(r.Coverage.Behaviors) == 0 {
		fmt.Fprintln(&out, "sightline: no policy has rules, so nothing was watched")
	} else {
		fmt.Fprintf(&out, "sightline: coverage %s, %s\n", state(r.Coverage.State, 0), count(len(r.Coverage.Gaps), "gap"))
	}
	for _, b := range r.Coverage.Behaviors {
		if b.Backend == "" {
			fmt.Fprintf(&out, "  %-*s  %s\n", r.behaviorWidth(), b.Behavior, state(b.State, 0))
		} else {
			fmt.Fprintf(&out, "  %-*s  %s  %-10s  limits: %s\n", r.behaviorWidth(), b.Behavior, state(b.State, 8), b.Backend, strings.Join(b.Limits, ", "))
		}
	}
	r.writeGaps(&out, paint)
	fmt.Fprint(w, out.String())
}

func (r Report) behaviorWidth() int {
	width := len(coverage.Network)
	for _, b := range r.Coverage.Behaviors {
		width = max(width, len(b.Behavior))
	}
	return width
}

func (r Report) writeFindings(out *strings.Builder, paint text.Painter) {
	fmt.Fprintf(out, "sightline: %s from %s", count(len(r.Findings), "finding"), count(r.Events.Observed, "operation"))
	for _, reason := range slices.Sorted(maps.Keys(r.Events.Dropped)) {
		fmt.Fprintf(out, ", %d dropped (%s)", r.Events.Dropped[reason], reason)
	}
	out.WriteByte('\n')

	rows := slices.Clone(r.Findings)
	if len(rows) > maxRows {
		slices.SortStableFunc(rows, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Action, b.Action), cmp.Compare(b.Count, a.Count)) })
		rows = rows[:maxRows]
	}
	var countWidth, policyWidth int
	for _, f := range rows {
		countWidth, policyWidth = max(countWidth, len(fmt.Sprint(f.Count))), max(policyWidth, len(f.Policy))
	}
	for _, f := range rows {
		fmt.Fprintf(out, "  %*d× %s %-*s  %-*s  %s\n", countWidth, f.Count, action(paint, f.Action), r.behaviorWidth(), f.Behavior, policyWidth, f.Policy, text.Shown(f.Target)+named(text.Original(f.Domain)))
	}
	if more := len(r.Findings) - len(rows); more > 0 {
		fmt.Fprintf(out, "  and %d more, which --report lists\n", more)
	}
}

// writeGaps gives each cause once, with all that it affected.
func (r Report) writeGaps(out *strings.Builder, paint text.Painter) {
	type group struct {
		cause    coverage.Cause
		affected []string
		lengths  map[string]time.Duration
	}
	var groups []*group
	for _, gap := range r.Coverage.Gaps {
		cause := coverage.Cause{Reason: gap.Reason, Message: gap.Message}
		i := slices.IndexFunc(groups, func(g *group) bool { return g.cause == cause })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{cause: cause, lengths: map[string]time.Duration{}})
		}
		name := fmt.Sprintf("%s %s", gap.Behavior, gap.Kind)
		if !slices.Contains(groups[i].affected, name) {
			groups[i].affected = append(groups[i].affected, name)
		}
		groups[i].lengths[name] += gap.End.Sub(gap.Start)
	}

	for _, g := range groups[:min(len(groups), maxRows)] {
		longest := slices.Max(slices.Collect(maps.Values(g.lengths))).Round(time.Millisecond)
		fmt.Fprintf(out, "  gap %s for %s in %s\n", paint.Paint(text.ColourOf(g.cause.Reason.State()), string(g.cause.Reason)), longest, strings.Join(g.affected, ", "))
		fmt.Fprintf(out, "    cause:  %s\n    remedy: %s\n", text.Safe(g.cause.Message), g.cause.Reason.Remedy())
	}
	if more := len(groups) - maxRows; more > 0 {
		fmt.Fprintf(out, "  and %s, which --report lists\n", count(more, "more cause"))
	}
}

func count[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
