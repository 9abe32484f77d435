package checker

import (
	"fmt"
	"io"
	"maps"
	"slices"
)

// row sums the outcomes of some episodes.
type row struct {
	episodes, overlapping, objections int
	worst                             Outcome
}

func (r *row) add(o Outcome) {
	r.episodes++
	if len(o.Kinds) > 1 {
		r.overlapping++
	}
	r.objections += len(o.Objections)
	w := &r.worst
	w.Operations, w.Unreported, w.LetThrough = w.Operations+o.Operations, w.Unreported+o.Unreported, w.LetThrough+o.LetThrough
	w.Early, w.Late, w.Shown = max(w.Early, o.Early), max(w.Late, o.Late), max(w.Shown, o.Shown)
}

func (r *row) write(w io.Writer, name string) {
	o := r.worst
	fmt.Fprintf(w, "| %s | %d | %d | %d | %d | %d | %.1f | %.1f | %.1f | %d |\n", name, r.episodes, r.overlapping,
		o.Operations, o.Unreported, o.LetThrough, o.Early.Seconds(), o.Late.Seconds(), o.Shown.Seconds(), r.objections)
}

// WriteTable writes Markdown with a row for each kind of fault. An episode counts under each of its kinds.
func WriteTable(w io.Writer, outcomes []Outcome) {
	var calm, all row
	byKind := map[string]row{}
	for _, o := range outcomes {
		if len(o.Kinds) == 0 {
			calm.add(o)
			continue
		}
		all.add(o)
		for _, kind := range o.Kinds {
			r := byKind[kind]
			r.add(o)
			byKind[kind] = r
		}
	}
	fmt.Fprintln(w, "| Fault | Episodes | Overlapping | Operations | Unreported | Let through | Early, s | Late, s | Shown, s | Objections |")
	fmt.Fprintln(w, "| --- | --: | --: | --: | --: | --: | --: | --: | --: | --: |")
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		r := byKind[kind]
		r.write(w, "`"+kind+"`")
	}
	all.write(w, "**Any fault**")
	calm.write(w, "**No fault**")
}
