package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/stored"
	"github.com/sightline-runtime/sightline/internal/text"
)

// version is that of the file's format. Fields may be added without changing it.
const version = 1

// Report is the file that --report writes.
type Report struct {
	Version  int      `json:"version"`
	ExitCode int      `json:"exitCode"`
	Findings []Entry  `json:"findings"`
	Coverage Coverage `json:"coverage"`
	Events   Events   `json:"events"`
}

// Entry is a finding. Text that is not UTF-8 is given as a quoted Go string.
type Entry struct {
	Policy   string            `json:"policy"`
	Behavior coverage.Behavior `json:"behavior"`
	Target   string            `json:"target"`
	Domain   string            `json:"domain,omitempty"`
	Flags    []string          `json:"flags,omitempty"`
	Action   finding.Action    `json:"action"`
	Count    uint64            `json:"count"`
	First    time.Time         `json:"first"`
	Last     time.Time         `json:"last"`
	// These three are a detection rule's.
	Severity v1alpha1.Severity `json:"severity,omitempty"`
	MITRE    []string          `json:"mitre,omitempty"`
	Message  string            `json:"message,omitempty"`
	// Process made the first operation.
	Process finding.Actor `json:"process"`
}

// Coverage is the ledger's account of the run.
type Coverage struct {
	// State is the worst that there was.
	State     coverage.State `json:"state"`
	Behaviors []Behavior     `json:"behaviors"`
	Gaps      []Gap          `json:"gaps"`
}

// Behavior is one that the policies, the rules or the baseline need.
type Behavior struct {
	Behavior coverage.Behavior `json:"behavior"`
	State    coverage.State    `json:"state"`
	Backend  string            `json:"backend"`
	Limits   []string          `json:"limits"`
}

// Gap is an interval in which a behavior was not observed, or not enforced.
type Gap struct {
	Behavior coverage.Behavior `json:"behavior"`
	Kind     coverage.Kind     `json:"kind"`
	Reason   coverage.Reason   `json:"reason"`
	Message  string            `json:"message"`
	Start    time.Time         `json:"start"`
	End      time.Time         `json:"end"`
}

// Events counts the operations that violated a policy.
type Events struct {
	Observed  uint64                         `json:"observed"`
	Delivered uint64                         `json:"delivered"`
	Dropped   map[coverage.DropReason]uint64 `json:"dropped"`
	// Malformed counts packets, which are no operations.
	Malformed uint64 `json:"malformed,omitempty"`
}

// Check returns an error unless it is given a whole report in a format that this release knows.
func Check(in io.Reader) error {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.NewDecoder(in).Decode(&header); err != nil {
		return fmt.Errorf("it is not a whole report: %w", err)
	}
	return stored.CheckVersion(header.Version, version)
}

// New builds the report of a ledger that has one subject, which has stopped.
func New(ledger *coverage.Ledger, findings []Finding) Report {
	r := Report{Version: version, Findings: make([]Entry, 0, len(findings)), Events: Events{Dropped: map[coverage.DropReason]uint64{}}}
	processes := map[*finding.Process]finding.Actor{}
	for _, f := range findings {
		if _, ok := processes[f.Process]; !ok {
			processes[f.Process] = f.Process.Actor()
		}
		entry := Entry{
			Policy: f.Policy, Behavior: f.Behavior, Target: text.Exact(f.Target), Domain: text.Exact(f.Domain), Action: f.Action, Count: f.Count,
			First: f.First.UTC(), Last: f.Last.UTC(), Process: processes[f.Process], Flags: f.Flags.Names(),
		}
		if d := f.Detection; d != nil {
			entry.Severity, entry.MITRE, entry.Message = d.Severity, d.MITRE, text.Exact(d.Message)
		}
		r.Findings = append(r.Findings, entry)
	}

	backends := map[coverage.Source]string{}
	for _, source := range ledger.Sources() {
		backends[source.Source] = source.Backend
		if source.Source == coverage.ExecTrace {
			continue // its events describe operations that another source has counted
		}
		r.Events.Observed += source.Events.Observed
		r.Events.Malformed += source.Events.Malformed
		r.Events.Delivered += source.Events.Delivered
		for reason, n := range source.Events.Dropped {
			r.Events.Dropped[reason] += n
		}
	}
	maps.DeleteFunc(r.Events.Dropped, func(_ coverage.DropReason, n uint64) bool { return n == 0 })
	r.Coverage = newCoverage(ledger, backends)
	return r
}

func newCoverage(ledger *coverage.Ledger, backends map[coverage.Source]string) Coverage {
	c := Coverage{State: coverage.Covered, Behaviors: []Behavior{}, Gaps: []Gap{}}
	statuses := ledger.Status()
	for _, behavior := range []coverage.Behavior{
		coverage.Open, coverage.Exec, coverage.Network, coverage.Protocol, coverage.DNS,
		coverage.Syscall, coverage.Capability, coverage.Ingress, coverage.Link, coverage.Baseline, coverage.Rule,
	} {
		var states []coverage.State
		for _, status := range statuses {
			if status.Key.Behavior == behavior {
				states = append(states, status.Worst)
			}
		}
		if len(states) == 0 {
			continue
		}
		state, backend := coverage.Worst(states...), backends[behavior.Source()]
		c.Behaviors = append(c.Behaviors, Behavior{behavior, state, backend, engine.Limits(behavior, backend)})
		c.State = coverage.Worst(c.State, state)
	}
	for _, gap := range ledger.Gaps() {
		c.Gaps = append(c.Gaps, Gap{gap.Key.Behavior, gap.Key.Kind, gap.Cause.Reason, gap.Cause.Message, instant.Redate(gap.Start, gap.End).UTC(), gap.End.UTC()})
	}
	return c
}

// Undelivered adds a gap for findings that had not reached a sink by the end of the run, which is
// after the ledger has closed the subject's books.
func (c *Coverage) Undelivered(cause coverage.Cause, start, end time.Time) {
	for i, b := range c.Behaviors {
		gap := Gap{b.Behavior, coverage.Observation, cause.Reason, cause.Message, start.UTC(), end.UTC()}
		c.Gaps = slices.DeleteFunc(c.Gaps, func(g Gap) bool {
			joined := g.Behavior == gap.Behavior && g.Reason == gap.Reason && !g.End.Before(start)
			if joined && g.Start.Before(gap.Start) {
				gap.Start = g.Start
			}
			return joined
		})
		c.Gaps = append(c.Gaps, gap)
		c.Behaviors[i].State = coverage.Worst(b.State, cause.Reason.State())
		c.State = coverage.Worst(c.State, c.Behaviors[i].State)
	}
	slices.SortStableFunc(c.Gaps, func(a, b Gap) int { return a.Start.Compare(b.Start) })
}

// WriteJSON writes the report. Findings are encoded one at a time, since each repeats its process's arguments.
func (r Report) WriteJSON(w io.Writer) error {
	const list = `"findings": [`
	findings := r.Findings
	r.Findings = []Entry{}
	rest, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	head, tail, _ := bytes.Cut(text.JSON(rest), []byte(list))

	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s%s", head, list)
	for i, f := range findings {
		entry, err := json.Marshal(f)
		if err != nil {
			return err
		}
		end := ","
		if i == len(findings)-1 {
			end = "\n  "
		}
		fmt.Fprintf(out, "\n    %s%s", text.JSON(entry), end)
	}
	fmt.Fprintf(out, "%s\n", tail)
	return out.Flush()
}
