package judge

import (
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Cause says why something is not Covered. A nil Cause stands for none.
type Cause struct {
	// State is Blind, Degraded or Unknown.
	State  coverage.State
	Reason coverage.Reason
	// Message is safe to print, and does not change with time alone.
	Message string
	// Since is when coverage was last known to hold. It is zero if nobody knows.
	Since time.Time
	// inferred is set if the cause is not a gap in a report, and so is not yet in the history.
	inferred bool
}

func infer(reason coverage.Reason, since time.Time, format string, args ...any) *Cause {
	return &Cause{State: reason.State(), Reason: reason, Message: fmt.Sprintf(format, args...), Since: since, inferred: true}
}

func reported(reason coverage.Reason, since time.Time, message string) *Cause {
	if message == "" {
		message = reason.Meaning()
	}
	return &Cause{State: reason.State(), Reason: Known(reason), Message: text.Safe(message), Since: since}
}

// Known returns a reason from a report if it has the form of one, as a newer agent's will, and
// ReportStale otherwise. The API server would refuse a status or a name made from anything else.
func Known(reason coverage.Reason) coverage.Reason {
	const longest = 40
	for _, r := range reason {
		if (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') {
			return coverage.ReportStale
		}
	}
	if reason == "" || len(reason) > longest {
		return coverage.ReportStale
	}
	return reason
}

// Definite reports whether there is a cause, and one that is more than a lack of evidence.
func (c *Cause) Definite() bool { return c != nil && c.State != coverage.Unknown }

// Waiting reports whether a reason is only the want of a full baseline, which every new image has.
func Waiting(reason coverage.Reason) bool {
	return reason == coverage.BaselineLearning || reason == coverage.BaselinePartial
}

// rank puts any failure above silence, as False outranks Unknown in a condition. Waiting is the
// least of them, and must hide no other.
func (c *Cause) rank() int {
	switch {
	case c == nil:
		return 0
	case c.Reason == coverage.BaselinePartial:
		return 2
	case c.Reason == coverage.BaselineLearning:
		return 3
	case c.State == coverage.Blind:
		return 5
	case c.Definite():
		return 4
	default:
		return 1
	}
}

// worst returns the first cause of the highest rank.
func worst(causes ...*Cause) *Cause {
	var found *Cause
	for _, c := range causes {
		if c.rank() > found.rank() {
			found = c
		}
	}
	return found
}

// Cut shortens a message until it takes at most limit bytes in JSON. It cuts the middle: the
// operation is at the start, and the kernel's error at the end.
func Cut(message string, limit int) string {
	const ellipsis = " … "
	cut := message
	for keep := min(len(message), limit) - len(ellipsis); encodedLength(cut) > limit; keep = keep * 3 / 4 {
		if keep <= 0 {
			return ""
		}
		head, tail := keep/2, len(message)-keep/2
		for head > 0 && !utf8.RuneStart(message[head]) {
			head--
		}
		for tail < len(message) && !utf8.RuneStart(message[tail]) {
			tail++
		}
		cut = message[:head] + ellipsis + message[tail:]
	}
	return cut
}

func encodedLength(s string) int {
	encoded, _ := json.Marshal(s) // a string always encodes
	return len(encoded) - len(`""`)
}
