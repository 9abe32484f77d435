package plugin

import (
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/judge"
)

func (w *Why) describe(p *page) {
	p.line("  node      %s", plain(w.Node).text)
	p.line("  policies  %s", plain(strings.Join(w.Policies, ", ")).text)
	if len(w.Rules) > 0 {
		p.line("  rules     %s", plain(strings.Join(w.Rules, ", ")).text)
	}
	if len(w.Sensors) > 0 {
		p.line("  sensors   %s", strings.Join(w.Sensors, ", "))
	}
	for _, c := range w.Containers {
		if c.Baseline != "" {
			p.line("  baseline  %s, of container %s", safe(c.Baseline), safe(c.Name))
		}
	}
	if w.State == notSelected {
		p.line("  remedy    %s", w.Remedy)
	}
	causes := w.Controller.causes()
	var rows [][]cell
	for _, c := range w.Containers {
		rows = append(rows, c.rows(p)...)
		for _, e := range c.Expectations {
			causes = append(causes, e.Cause)
		}
	}
	p.table("CONTAINER BEHAVIOR KIND STATE SINCE REASON | ID MESSAGE", rows)
	p.explain(append(causes, w.Cause))

	p.exceptions(w.Exceptions)

	p.recentGaps(w.Gaps)
	p.notes(w.Warnings)
}

func (p *page) recentGaps(gaps []attest.Entry) {
	const recent = 5
	if len(gaps) > recent && !p.wide {
		p.line("\nThe last %d of its %d gaps on record, which -o wide lists:", recent, len(gaps))
		p.gaps(gaps[len(gaps)-recent:])
	} else if len(gaps) > 0 {
		p.line("\nIts gaps on record:")
		p.gaps(gaps)
	}
}

// rows gives a behavior one row if both kinds fare alike, and a container that does not run one in all.
func (c Container) rows(p *page) [][]cell {
	name := c.Name
	if c.Role != judge.App {
		name += " (" + string(c.Role) + ")"
	}
	expectations := c.Expectations
	if len(expectations) > 0 && !slices.ContainsFunc(expectations, func(e Expectation) bool { return e.State != pending && e.State != finished }) {
		expectations = []Expectation{{Cause: expectations[0].Cause}}
	}
	var rows [][]cell
	for i := 0; i < len(expectations); i++ {
		e := expectations[i]
		if next := i + 1; next < len(expectations) && expectations[next].Behavior == e.Behavior && expectations[next].Cause == e.Cause {
			e.Kind += "+" + expectations[next].Kind
			i = next
		}
		rows = append(rows, []cell{plain(name), plain(e.Behavior), plain(e.Kind), e.State.cell(), p.ago(e.Since), plain(e.Reason), plain(c.ID), plain(e.Message)})
	}
	return rows
}
