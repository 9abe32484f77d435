package attest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Clock gives a time in UTC, to the second.
func Clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Length gives a duration in its two largest units. What is not nothing never reads as 0s.
func Length(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(large, small time.Duration, largeUnit, smallUnit string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, rest, smallUnit)
		}
		return fmt.Sprintf("%d%s", d/large, largeUnit)
	}
	switch {
	case d >= day:
		return pair(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return pair(time.Minute, time.Second, "m", "s")
	case d >= time.Second || d <= 0:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	}
	return fmt.Sprintf("%dms", max(d.Milliseconds(), 1))
}

// Percent gives the share for people, so that a little does not read as none.
func (t Total) Percent() string {
	if t.Share == 0 && t.Length > 0 {
		return "<" + Share(1).String()
	}
	return t.Share.String()
}

// Duration says how long the gap lasted or, if it is open, has lasted.
func (e Entry) Duration(now time.Time) string {
	if e.End.IsZero() {
		return Length(e.Span(now).Length()) + " (open)"
	}
	return Length(e.Span(now).Length())
}

// Lost says what the gap cost. Like all that follows, it is safe to print.
func (e Entry) Lost() string {
	list := func(behaviors []coverage.Behavior) string {
		names := make([]string, len(behaviors))
		for i, b := range behaviors {
			names[i] = text.Safe(string(b))
		}
		return strings.Join(names, ",")
	}
	observed, enforced := list(e.Unobserved), list(e.Unenforced)
	switch {
	case observed == "" && enforced == "" && e.AnyPod:
		return "unknown"
	case observed == "" && enforced == "":
		return "-"
	case enforced == "":
		return observed + " observation"
	case observed == "":
		return enforced + " enforcement"
	case observed == enforced:
		return observed + " observation+enforcement"
	}
	return observed + " observation, " + enforced + " enforcement"
}

// Subjects names who had the gap: the host, or pods, or with containers set, each container.
func (e Entry) Subjects(containers bool) []string {
	var names []string
	if e.AnyPod {
		names = append(names, "any pod")
	}
	if e.Host {
		names = append(names, "the host")
	}
	for _, c := range e.Containers {
		name := c.Namespace + "/" + c.Pod
		if c.Pod == "" {
			name += "*"
		} else if containers && c.Container != "" {
			name += "/" + c.Container
		}
		names = append(names, text.Safe(name))
	}
	if len(names) == 0 {
		return []string{"none"}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Where names the node.
func (e Entry) Where() string {
	if e.Node == "" {
		return "all"
	}
	return text.Safe(e.Node)
}
