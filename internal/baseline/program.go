package baseline

import (
	"maps"
	"strings"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

// maxLineLen is how many bytes of a command line are kept. A hash stands for the rest.
const maxLineLen = 512

// program holds the runs of one file, by the name of the applet. That is "" unless it is a multi-call binary.
type program map[string]*runs

type runs struct {
	// lines holds the results of commandLine.
	lines map[string]bool
	more  bool
}

func (p program) runsAs(applet string) *runs {
	if p[applet] == nil {
		p[applet] = &runs{lines: map[string]bool{}}
	}
	return p[applet]
}

func (p program) add(other program) {
	for applet, from := range other {
		to := p.runsAs(applet)
		maps.Copy(to.lines, from.lines)
		to.more = to.more || from.more
	}
}

// appletOf returns what a multi-call binary does when it is invoked by a name, and "" for other programs.
func appletOf(file, invoked string) string {
	if !policy.IsMultiCall(file) {
		return ""
	}
	name := strings.TrimPrefix(base(invoked), "-") // a login shell's starts with a dash
	return text.Exact(name[:min(len(name), maxLineLen)])
}

// commandLine returns arguments as they are kept, joined by NULs.
func commandLine(args []string) string { return strings.Join(Arguments(args), "\x00") }

// Arguments returns a command line as a baseline holds it: short, fit for JSON, and with neither
// secrets nor the varying parts of paths.
func Arguments(args []string) []string {
	kept := finding.Redact(args)
	for i, arg := range kept {
		if at := strings.IndexByte(arg, '/'); at == 0 || at > 0 && arg[at-1] == '=' {
			kept[i] = arg[:at] + vary(arg[at:], 0, nil)
		}
	}
	room := maxLineLen
	for i, arg := range kept {
		if len(arg) >= room {
			hash := digest(kept...)[:16]
			kept = append(kept[:i], strings.ToValidUTF8(arg[:room], "")+"…"+hash)
			break
		}
		room -= len(arg) + 1
	}
	for i, arg := range kept {
		kept[i] = text.Exact(arg)
	}
	return kept
}
