package integrity

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// report records the gaps that the changes reveal, and then sends them, so that they show that state.
func (p *pass) report(changes []change) {
	var (
		violations []finding.Violation
		losses     = troubles{}
		since      time.Time
	)
	for _, c := range changes {
		if c.burst != nil {
			if c.burst = c.without(p.pid); c.burst == nil {
				continue
			}
		}
		v := c.violation()
		if c.burst == nil {
			v.Reading.First = p.index.Scanned
		}
		if p.note(c, losses) {
			since = instant.First(since, v.Reading.First)
		}
		violations = append(violations, v)
	}
	for reason, loss := range losses {
		p.Ledger.Record(key(), loss.cause(reason), since, time.Time{})
	}
	for _, v := range violations {
		if p.Report(v) {
			p.work.reported.Add(1)
		}
	}
}

// note adds what a change's record lacks, unless another gap explains that. It reports whether it did.
func (p *pass) note(c change, losses troubles) bool {
	file, unhashed := text.Safe(c.path), c.after != nil && c.after.hasContent() && c.after.Size > p.MaxFileSize
	if unhashed {
		p.work.skipped.Add(1)
		losses.add(coverage.ScanSkipped, "%s was not hashed: its %d bytes are more than --integrity-max-file-size", file, c.after.Size)
	}
	switch {
	case c.burst == nil && !p.catchingUp && !p.batch.lost && !under(p.unwatched, c.path):
		losses.add(coverage.UnobservedRoute, "%s changed with no event from fanotify, as through a mapping or a mount", file)
	case c.burst != nil && c.culprit().unknown != nil:
		losses.add(coverage.EventsDropped, "%s, which changed %s, cannot be described: %v", c.culprit(), file, c.culprit().unknown)
	default:
		return unhashed
	}
	return true
}

func (c change) violation() finding.Violation {
	file := &finding.FileChange{Change: c.Change, From: text.Exact(c.from), FoundBy: backendScan}
	file.Before, file.ModeBefore, file.OwnerBefore = c.before.shown()
	file.After, file.ModeAfter, file.OwnerAfter = c.after.shown()
	if e := cmp.Or(c.after, c.before); e != nil {
		file.Type = e.kind()
	}
	reading := &finding.Reading{Severity: c.severity(), Message: fmt.Sprintf("%s %s", c.Change, c.path), Particulars: finding.Particulars{File: file}}
	if c.from != "" {
		reading.Message = fmt.Sprintf("%s %s to %s", c.Change, c.from, c.path)
	}
	v := finding.Violation{Subject: workload.Host, Behavior: coverage.Integrity, Target: c.path, Reading: reading}
	if c.burst == nil {
		reading.Message += ", found by a scan"
		return v
	}

	culprit := c.culprit()
	v.Process, v.Time, reading.First = culprit.Process, c.last, c.first
	reading.Message += " by " + culprit.String()
	file.FoundBy, file.Operations, file.EarlierProgram = backendFanotify, c.did.names(), text.Exact(culprit.earlier)
	if c.from == "" && c.Change != finding.Removed {
		file.From = text.Exact(c.burst.from)
	}
	for _, other := range c.parts {
		if other.actor != culprit && other.did != closing {
			file.Others = append(file.Others, finding.Ancestor{PID: other.PID, Comm: text.Exact(other.Comm)})
		}
	}
	return v
}

func (c change) severity() v1alpha1.Severity {
	switch {
	case c.after.privileges()&^c.before.privileges() != 0:
		return v1alpha1.SeverityHigh
	case c.Change == finding.Touched || c.Change == finding.Transient:
		return v1alpha1.SeverityLow
	default:
		return v1alpha1.SeverityMedium
	}
}
