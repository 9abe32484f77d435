package figure

import (
	"fmt"
	"html"
	"strings"
)

// Markdown gives every table under its title.
func (s Set) Markdown() string {
	escape := strings.NewReplacer("|", `\|`, "<", `\<`, "\n", " ").Replace
	var out strings.Builder
	for _, title := range s.Tables() {
		figures, rows, columns := s.table(title)
		fmt.Fprintf(&out, "### %s\n\n| |", escape(title))
		for _, column := range columns {
			fmt.Fprintf(&out, " %s |", escape(figures.heading(column)))
		}
		out.WriteString("\n| --- |" + strings.Repeat(" --: |", len(columns)) + "\n")
		for _, row := range rows {
			fmt.Fprintf(&out, "| %s |", escape(row))
			for _, column := range columns {
				if f, ok := figures.Find(Cell{title, row, column}); ok {
					out.WriteString(" " + f.Text())
				}
				out.WriteString(" |")
			}
			out.WriteString("\n")
		}
		out.WriteString("\n")
	}
	return out.String()
}

// SVG plots one table: a group of bars for each column, each group on a scale of its own.
func (s Set) SVG(title string) string {
	const (
		line, barHeight            = 20, 14
		margin, labels, bars, edge = 12, 330, 380, 90
	)
	figures, _, columns := s.table(title)
	var body strings.Builder
	y := margin + line
	text := func(x int, style, content string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, style, html.EscapeString(content))
	}
	text(margin, `font-size="16" font-weight="bold"`, title)
	for _, column := range columns {
		y += line + margin
		text(margin, `font-weight="bold"`, figures.heading(column))
		var group Set
		var largest float64
		for _, f := range figures {
			if f.Column == column {
				group, largest = append(group, f), max(largest, f.Value)
			}
		}
		for _, f := range group {
			y += line
			var width int
			if f.Value > 0 {
				width = int(bars * f.Value / largest)
			}
			text(labels-margin, `text-anchor="end"`, f.Row)
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"#3b6ea5\"/>\n", labels, y-barHeight+2, width, barHeight)
			text(labels+width+margin/2, "", f.Text())
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, labels+bars+edge, y+line, &body)
}
