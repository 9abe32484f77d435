package attest

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

//go:embed page.html
var pageTemplate string

// Page is a report with what a reader needs to know of its origin.
type Page struct {
	Report
	// Conclusion is one sentence.
	Conclusion string
	// Cluster names the cluster, and Version the program that made the page.
	Cluster, Version string
	Now              time.Time
}

// WriteHTML writes one page that needs nothing else and runs no script.
func (p Page) WriteHTML(w io.Writer) error {
	functions := template.FuncMap{"clock": Clock, "length": Length, "safe": text.Safe, "now": func() time.Time { return p.Now }}
	page, err := template.New("page").Funcs(functions).Parse(pageTemplate)
	if err == nil {
		err = page.Execute(w, p)
	}
	if err != nil {
		return fmt.Errorf("write page: %w", err)
	}
	return nil
}

// Lane is one row of the timeline.
type Lane struct {
	// Reason is empty for the row of the whole.
	Reason coverage.Reason
	Bars   []Bar
}

// Bar is a segment, placed in percent of the period.
type Bar struct {
	Segment
	Left, Width string
}

// Lanes returns the whole period, and then the gaps of each reason alone.
func (p Page) Lanes() []Lane {
	lanes := []Lane{{Bars: p.bars(p.Timeline)}}
	for _, reason := range p.Reasons() {
		var only Evidence
		for _, gap := range p.Gaps {
			if gap.Reason == reason {
				only.Gaps = append(only.Gaps, gap.Span(p.Now))
			}
		}
		segments := slices.DeleteFunc(only.Timeline(p.Period), func(s Segment) bool { return s.Class != Gap })
		lanes = append(lanes, Lane{reason, p.bars(segments)})
	}
	return lanes
}

func (p Page) bars(segments []Segment) []Bar {
	bars := make([]Bar, len(segments))
	for i, s := range segments {
		bars[i] = Bar{s, shareOf(s.Start.Sub(p.Period.Start), p.Period.Length()).percent(), shareOf(s.Length(), p.Period.Length()).percent()}
	}
	return bars
}

// Ticks labels the start, the end and three even steps between.
func (p Page) Ticks() []string {
	const steps = 4
	layout := "Jan 2 15:04"
	if p.Period.Length() < time.Hour {
		layout = time.TimeOnly
	}
	ticks := make([]string, steps+1)
	for i := range ticks {
		ticks[i] = p.Period.Start.Add(p.Period.Length() / steps * time.Duration(i)).UTC().Format(layout)
	}
	return ticks
}

// Reasons returns those of the gaps, once each.
func (r Report) Reasons() []coverage.Reason {
	var reasons []coverage.Reason
	for _, gap := range r.Gaps {
		if !slices.Contains(reasons, gap.Reason) {
			reasons = append(reasons, gap.Reason)
		}
	}
	return reasons
}
