package engine

import (
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/finding"
)

const maxHeldExecs = 1024

// heldExec is a violation that waits for exec-trace to describe its process. The two come through
// different rings, in either order, and an exec that fails late is never described.
type heldExec struct {
	subject   *Subject
	image     uint64
	violation violation
	since     time.Time
}

func (b *books) holdExec(exec heldExec) {
	if len(b.execs) == maxHeldExecs {
		oldest := b.execs[0].image
		b.release(func(held *heldExec) bool { return held.image == oldest })
	}
	b.execs = append(b.execs, exec)
}

func (b *books) describeExecs(image uint64, process *finding.Process) {
	b.release(func(held *heldExec) bool {
		if held.image == image {
			held.violation.Process = process
		}
		return held.image == image
	})
}

// releaseExecs delivers, without arguments, the execs that have waited for at least age.
func (b *books) releaseExecs(age time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release(func(held *heldExec) bool { return time.Since(held.since) >= age })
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
		b.pass(held.subject, bpf.StreamExec, held.violation)
		return true
	})
}
