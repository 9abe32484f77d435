package tracker

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// enrol has a running container in the school for as long as a rule needs its baseline, and tells
// the school who it is. That may become known only after it has ended.
func (t *Tracker) enrol(p *pod, c *instance) {
	if c.Ended.IsZero() && !p.learns() {
		c.leave()
	} else if c.Ended.IsZero() && c.member == nil {
		c.member = t.opts.School.Join(p.subject(c), c.Started)
	}
	if c.member == nil {
		return
	}
	t.findDigest(c)
	subject := v1alpha1.BaselineSubject{
		Kind: v1alpha1.SubjectContainer, Namespace: p.Namespace, Container: c.Name, ImageDigest: c.Digest, Image: p.Images[c.Name],
	}
	if p.APIUID != "" {
		subject.OwnerKind, subject.OwnerName = workloadOf(p)
	}
	c.member.Describe(subject)
}

// findDigest takes an image's digest from another container that runs it, without waiting for a status.
func (t *Tracker) findDigest(c *instance) {
	if c.Digest != "" || c.RuntimeImage == "" {
		return
	}
	for _, p := range t.pods {
		for _, other := range p.containers {
			if other.RuntimeImage == c.RuntimeImage && other.Digest != "" {
				c.Digest = other.Digest
				return
			}
		}
	}
}

// workloadOf returns the owner whose pods share a baseline. A static pod's is its Node, which says nothing.
func workloadOf(p *pod) (kind, name string) {
	if p.OwnerKind == "" || p.OwnerKind == "Node" {
		return "Pod", p.Name
	}
	// A CronJob ends the name of a Job with the minute that it was due in.
	const lateness = 7 * 24 * time.Hour
	if cut := strings.LastIndexByte(p.OwnerName, '-'); cut > 0 && p.OwnerKind == "Job" {
		minute, err := strconv.ParseUint(p.OwnerName[cut+1:], 10, 32)
		if err == nil && p.Created.Sub(time.Unix(int64(minute)*60, 0)).Abs() < lateness {
			return "CronJob", p.OwnerName[:cut]
		}
	}
	return p.OwnerKind, p.OwnerName
}

// recordUnlearned makes a run that was never seen a gap in its baseline, if that is being learned.
func (t *Tracker) recordUnlearned(p *pod, c *instance, cause coverage.Cause, since time.Time) {
	c.leave()
	c.member = t.opts.School.Join(p.subject(c), since)
	c.member.Begin(since, false)
	for _, behavior := range baseline.Behaviors() {
		key := coverage.Key{Subject: p.subject(c), Behavior: behavior, Kind: coverage.Observation}
		t.opts.School.Retire(coverage.Gap{Key: key, Cause: cause, Start: since, End: c.Ended})
	}
	c.member.End()
}

// retire takes gaps that the ledger has forgotten.
func (t *Tracker) retire(gaps ...coverage.Gap) {
	t.backlog.Add(gaps...)
	t.opts.School.Retire(gaps...)
}

// closeWindows has all events delivered to the learners whose time is up, and returns the engine's
// progress as it was before that.
func (t *Tracker) closeWindows(ctx context.Context) (progress time.Time) {
	progress = t.opts.Engine.Progress()
	closing := t.opts.School.Closing(progress)
	flush := func(name string, c *covering) {
		if c.subject == nil || !slices.Contains(closing, name) {
			return
		}
		if err := t.opts.Engine.Flush(ctx, c.subject); err != nil {
			c.member.Lose(coverage.CauseOf(err, coverage.ReaderFailed))
		}
	}
	if len(closing) == 0 {
		return progress
	}
	for _, p := range t.pods {
		for _, c := range p.containers {
			flush(p.subject(c), &c.covering)
		}
	}
	if t.host != nil {
		flush(workload.Host, &t.host.covering)
	}
	return progress
}
