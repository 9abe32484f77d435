package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
)

// A flood of findings would bury the command's own output, so only this many are shown.
const (
	liveBurst     = 500
	livePerSecond = 20
	maxArgsShown  = 120 // characters
)

// liveDelay lets the command finish its own error message, which many write in pieces, before a
// finding is printed into the middle of it.
const liveDelay = 30 * time.Millisecond

// Live prints findings as they happen. A slow terminal holds nothing else up.
type Live struct {
	queue   chan Finding
	limit   *rate.Limiter
	done    chan struct{}
	skipped int
}

// NewLive starts printing to w.
func NewLive(w io.Writer) *Live {
	l := &Live{queue: make(chan Finding, liveBurst), limit: rate.NewLimiter(livePerSecond, liveBurst), done: make(chan struct{})}
	paint := text.PainterFor(w)
	go func() {
		defer close(l.done)
		for f := range l.queue {
			time.Sleep(min(time.Until(f.First.Add(liveDelay)), liveDelay))
			fmt.Fprintf(w, "sightline: %s %-7s %s  (%s%s)%s\n",
				action(paint, f.Action), f.Behavior, text.Safe(f.Target)+named(f.Domain)+f.manner(), f.source(), who(f.Process), f.message())
		}
	}()
	return l
}

// Announce queues a finding, or counts it as not shown. Calls must not overlap.
func (l *Live) Announce(f Finding) {
	if len(l.queue) < cap(l.queue) && l.limit.Allow() {
		l.queue <- f
	} else {
		l.skipped++
	}
}

// Close prints what is queued, and returns how many findings were not shown.
func (l *Live) Close() (skipped int) {
	close(l.queue)
	<-l.done
	return l.skipped
}

func action(paint text.Painter, a finding.Action) string {
	colour := text.Yellow
	if a == finding.Denied {
		colour = text.Red
	}
	return paint.Paint(colour, fmt.Sprintf("%-9s", a))
}

// manner gives the flags of an open where they may be why it is reported.
func (f Finding) manner() string {
	if f.Action != finding.Reported || f.Flags&^finding.Read == 0 {
		return ""
	}
	return " [" + strings.Join(f.Flags.Names(), ", ") + "]"
}

func (f Finding) source() string {
	if f.Detection == nil {
		return "policy " + f.Policy
	}
	return fmt.Sprintf("rule %s, %s", f.Policy, f.Detection.Severity)
}

func (f Finding) message() string {
	if f.Detection == nil || f.Detection.Message == "" {
		return ""
	}
	return ": " + text.Safe(f.Detection.Message)
}

func named(domain string) string {
	if domain == "" {
		return ""
	}
	return " [" + text.Safe(domain) + "]"
}

func who(p *finding.Process) string {
	if p.PID == 0 {
		return ""
	}
	words := finding.Redact(p.Args)
	if len(words) == 0 {
		words = []string{p.Comm}
	}
	line := text.Words(words)
	if runes := []rune(line); len(runes) > maxArgsShown {
		line = strings.TrimRight(string(runes[:maxArgsShown]), " ") + "…"
	}
	return fmt.Sprintf(", pid %d: %s", p.PID, line)
}
