package doctor

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/facts"
	"github.com/sightline-runtime/sightline/internal/text"
)

// WriteJSON writes the result for programs.
func (r Result) WriteJSON(w io.Writer) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(text.JSON(encoded), '\n'))
	return err
}

// WriteText writes the result for people. Each cause and its remedy is given once.
func (r Result) WriteText(w io.Writer) {
	paint := text.PainterFor(w)
	explained := map[Health]bool{}
	row := func(name string, h Health) {
		state := paint.Paint(text.ColourOf(h.State), fmt.Sprintf("%-8s", h.State))
		fmt.Fprintf(w, "  %-16s  %s  %s%s\n", name, state, h.Backend, h.Reason)
		if h.State != coverage.Covered && !explained[h] {
			explained[h] = true
			fmt.Fprintf(w, "    cause:  %s\n    remedy: %s\n", text.Safe(h.Message), h.Remedy)
		}
	}

	facts.WriteText(w, r.Facts) // first, so that the verdict is what stays on the screen
	fmt.Fprintf(w, "Sources on Linux %s\n", text.Safe(r.Kernel))
	for _, source := range r.Sources {
		row(string(source.Source), source.Health)
		for _, rejection := range source.Rejected {
			fmt.Fprintf(w, "    not %s: %s\n", rejection.Backend, text.Safe(rejection.Message))
		}
	}
	fmt.Fprintln(w, "Enforcement")
	for _, e := range r.Enforcement {
		row(string(e.Behavior), e.Health)
	}
}
