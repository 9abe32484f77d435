package engine

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/finding"
)

const (
	maxHeldExecs = 1024
	// An exec waits longer if a watcher is to see it, which may go by its arguments.
	execWait, watchedExecWait = pollInterval / 2, 5 * time.Second
)

// heldExec is a violation that waits for exec-trace to describe its process. The two come through
// different rings, in either order, and an exec that fails late is never described.
type heldExec struct {
	subject   *Subject
	image     uint64
	violation violation
	since     time.Time
	described bool
}

func (h *heldExec) isWatched() bool {
	return slices.ContainsFunc(h.violation.Verdicts, func(v finding.Verdict) bool { return v.Watcher != nil })
}

func (h *heldExec) isOverdue(now time.Time) bool {
	if h.isWatched() {
		return now.Sub(h.since) >= watchedExecWait
	}
	return now.Sub(h.since) >= execWait
}

func (b *books) holdExec(exec heldExec) {
	if len(b.execs) == maxHeldExecs {
		oldest := b.execs[0].image
		b.release(func(held *heldExec) bool { return held.image == oldest })
	}
	b.execs = append(b.execs, exec)
}

func (b *books) describeExecs(s *Subject, image uint64, process *finding.Process) {
	b.release(func(held *heldExec) bool {
		if held.image == image {
			held.violation.Process, held.described = process, true
		}
		return held.image == image
	})
	if b.undescribed.Remove(image) {
		s.fresh[bpf.StreamExec].late++
	}
}

func (b *books) hasOverdueExecs(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.execs, func(held heldExec) bool { return held.isOverdue(now) })
}

// oldestExec returns the time of the first that is held, or zero.
func (b *books) oldestExec() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.execs) == 0 {
		return time.Time{}
	}
	return b.execs[0].violation.Time
}

// releaseExecs delivers, without arguments, the execs that were overdue at some time.
func (b *books) releaseExecs(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release(func(held *heldExec) bool { return held.isOverdue(now) })
}

func (b *books) releaseExecsOf(s *Subject) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release(func(held *heldExec) bool { return held.subject == s })
}

func (b *books) release(ready func(*heldExec) bool) {
	b.execs = slices.DeleteFunc(b.execs, func(held heldExec) bool {
		if !ready(&held) {
			return false
		}
		if !held.described && held.isWatched() {
			b.undescribed.Add(held.image, struct{}{})
		}
		b.pass(held.subject, bpf.StreamExec, held.violation)
		return true
	})
}
