package facts

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/text"
)

// WriteText writes facts for people, and nothing if there are none.
func WriteText(w io.Writer, f *v1alpha1.HostFacts) {
	if f == nil {
		return
	}
	fmt.Fprintln(w, "Host")
	for _, row := range [][2]string{
		{"kernel", strings.TrimSpace(f.Kernel + " " + f.Architecture)}, {"os", f.OS}, {"runtime", f.Runtime},
		{"cgroups", f.Cgroups}, {"lsms", strings.Join(f.LSMs, ", ")}, {"lockdown", f.Lockdown},
	} {
		if row[1] != "" {
			fmt.Fprintf(w, "  %-16s  %s\n", row[0], text.Shown(row[1]))
		}
	}
	list := func(title, between string, entries map[string]string) {
		if len(entries) > 0 {
			fmt.Fprintln(w, title)
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			fmt.Fprintf(w, "  %s%s%s\n", text.Shown(name), between, text.Shown(entries[name]))
		}
	}
	list("Kernel variables", " = ", f.Variables)
	list("Unreadable", ": ", f.Unreadable)
}
