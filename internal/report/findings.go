// Package report gathers what a run found, and writes it for people and for programs.
package report

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// What does not fit within these is counted as dropped, and is a gap.
const (
	maxFindings = 250_000
	maxText     = 128 << 20 // bytes of targets and arguments
)

// Finding is all the operations that have one policy, behavior, target and action.
type Finding struct {
	key
	Count       uint64
	First, Last time.Time
	// Process made the first of them.
	Process *finding.Process
	// Domain is the first name that the subject is known to have reached the target by.
	Domain string
	// Flags holds those of all the opens.
	Flags finding.OpenFlags
	// Detection is that of the first operation, if Policy names a detection rule.
	Detection *finding.Detection
}

type key struct {
	Policy   string
	Action   finding.Action
	Behavior coverage.Behavior
	Target   string
}

// Findings is a table of findings. It is safe for concurrent use.
type Findings struct {
	announce func(Finding)

	mu          sync.Mutex
	all         []Finding
	index       map[key]int
	text        int
	lastProcess *finding.Process
}

// NewFindings returns an empty table, which calls announce for each new finding. That must not block.
func NewFindings(announce func(Finding)) *Findings {
	return &Findings{announce: announce, index: map[key]int{}}
}

// Add counts a violation under each of its policies, or returns false and counts it under none.
func (f *Findings) Add(v finding.Violation) bool {
	f.mu.Lock()
	defer f.mu.Unlock()

	isNew := func(verdict finding.Verdict) bool {
		_, known := f.index[key{verdict.Policy, verdict.Action, v.Behavior, v.Target}]
		return !known
	}
	if slices.ContainsFunc(v.Verdicts, isNew) {
		if len(f.all)+len(v.Verdicts) > maxFindings || f.text > maxText {
			return false
		}
		f.text += len(v.Target) + len(v.Flow.Domain) + f.weigh(v.Process)
	}

	for _, verdict := range v.Verdicts {
		k := key{verdict.Policy, verdict.Action, v.Behavior, v.Target}
		if i, known := f.index[k]; known {
			f.all[i].Count += v.Count
			f.all[i].Domain = cmp.Or(f.all[i].Domain, v.Flow.Domain)
			f.all[i].Flags |= v.Flags
			if v.Time.After(f.all[i].Last) {
				f.all[i].Last = v.Time
			}
			continue
		}
		if verdict.Detection != nil {
			f.text += len(verdict.Detection.Message)
		}
		f.index[k] = len(f.all)
		f.all = append(f.all, Finding{k, v.Count, v.Time, v.Time, v.Process, v.Flow.Domain, v.Flags, verdict.Detection})
		f.announce(f.all[len(f.all)-1])
	}
	return true
}

// weigh gives the bytes that keeping a process costs, which is none if the last finding shares it.
func (f *Findings) weigh(p *finding.Process) (size int) {
	if p == f.lastProcess {
		return 0
	}
	f.lastProcess = p
	for _, arg := range p.Args {
		size += len(arg)
	}
	return size + len(p.Path)
}

// All returns the findings in the order in which they first happened.
func (f *Findings) All() []Finding {
	f.mu.Lock()
	all := slices.Clone(f.all)
	f.mu.Unlock()
	slices.SortStableFunc(all, func(a, b Finding) int { return a.First.Compare(b.First) })
	return all
}
