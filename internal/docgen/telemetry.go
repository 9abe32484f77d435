package main

import (
	"fmt"
	"strings"

	"github.com/sightline-runtime/sightline/telemetry"
)

func metrics() string {
	var page strings.Builder
	fmt.Fprintf(&page, `# Metrics

These are the series as Prometheus sees them, by a scrape or through a Collector. [Telemetry](telemetry.md)
says how to get them and how to read them. Counters start at zero for their usual label values, so the
first failure shows as an increase. One agent exports at most %d series.
`, telemetry.SeriesBudget)
	for _, m := range telemetry.Metrics() {
		fmt.Fprintf(&page, "\n## `%s`\n\n%s\n\n", m.Prometheus, m.Help)
		fmt.Fprintf(&page, "A %s from %s. The OpenTelemetry instrument is `%s`, with unit `%s`.", m.Type, components(m.From), m.Name, m.Unit)
		if m.Exemplars {
			page.WriteString(" Its exemplars point to [spans](spans.md).")
		}
		page.WriteString("\n")
		if len(m.Labels) > 0 {
			page.WriteString("\n| Label | Attribute | Value |\n| --- | --- | --- |\n")
		}
		for _, label := range m.Labels {
			fmt.Fprintf(&page, "| `%s` | `%s` | %s |\n", label.Name, label.Attribute, label.Help)
		}
	}
	return page.String()
}

func spans() string {
	var page strings.Builder
	page.WriteString("# Spans and log events\n\n" +
		"Each span is a trace of its own, and none is made for an event or a finding. On a node, a span that is\n" +
		"not a gap links to the gaps that it had to do with. The link's `sightline.gap.effect` is `opened`, `closed`\n" +
		"or `continued`. [Telemetry](telemetry.md) says how to get them.\n")
	for _, section := range []struct {
		title string
		kinds []telemetry.Span
	}{{"Spans", telemetry.Spans()}, {"Log events", telemetry.Events()}} {
		fmt.Fprintf(&page, "\n## %s\n", section.title)
		for _, s := range section.kinds {
			fmt.Fprintf(&page, "\n### `%s`\n\n%s From %s.\n\n| Attribute | Value |\n| --- | --- |\n", s.Name, s.Help, components(s.From))
			for _, a := range s.Attributes {
				fmt.Fprintf(&page, "| `%s` | %s |\n", a.Attribute, a.Help)
			}
		}
	}
	return page.String()
}

func components(from []telemetry.Component) string {
	names := make([]string, len(from))
	for i, c := range from {
		if names[i] = "the " + string(c); c == telemetry.Run {
			names[i] = "`run`"
		}
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
