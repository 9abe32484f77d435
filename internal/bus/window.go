package bus

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	// ruleDepth is how many parts of a lineage name a rule of a subject. The target's follow.
	ruleDepth = 3
	maxDepth  = ruleDepth + 12
	// A notice names the first of the rules that it counts apart.
	maxNamed, maxCounted = 5, 256
)

// window is one window of a rate limit. Who will be noisy is not known at its start, so only half of
// the allowance goes to those who come first. Later findings are held until its end, and when there
// are too many, one of whoever has had most is suppressed. That gives equal shares, and wastes none.
type window struct {
	Limit
	start        time.Time
	passed, held int
	all          share

	suppressed  uint64
	first, last time.Time
	byRule      map[string]uint64
}

// share is what the findings whose lineages begin alike have had of a window.
type share struct {
	name       string
	used, held int
	// drafts are the held findings whose lineage ends here, and has an empty last part.
	drafts []*draft
	parts  map[string]*share
	order  greediest
	place  int
}

// lineage divides findings by policy, behavior and subject, and then by the parts of their target. A
// finding does not say which value matched, but one value's targets begin alike or, for names, end alike.
func lineage(d *draft) []string {
	r := &d.record
	parts := strings.FieldsFunc(r.Target, func(c rune) bool { return c == '/' || r.Target[0] != '/' && (c == '.' || c == ':') })
	if r.Behavior == coverage.DNS {
		slices.Reverse(parts)
	}
	names := append([]string{r.Policy, string(r.Behavior), d.subject}, parts...)
	return append(names[:min(len(names), maxDepth)], "")
}

// admit reports whether the finding may pass now, and whether one had to be suppressed.
func (w *window) admit(d *draft) (pass, suppressed bool) {
	names := lineage(d)
	pass = 2*w.passed < w.Findings || w.passed < w.Findings && !w.all.has(names[:ruleDepth])
	if pass {
		w.passed++
		w.all.add(names, nil)
	} else {
		w.held++
		w.all.add(names, d)
	}
	if w.passed+w.held <= w.Findings {
		return pass, false
	}
	w.held--
	w.suppress(&w.all.evict().record)
	return pass, true
}

func (w *window) suppress(r *finding.Record) {
	if w.suppressed++; w.suppressed == 1 {
		w.first, w.byRule = r.First, map[string]uint64{}
	}
	w.first = instant.First(w.first, r.First)
	if r.Last.After(w.last) {
		w.last = r.Last
	}
	if rule := r.Policy + " (" + string(r.Behavior) + ")"; len(w.byRule) < maxCounted || w.byRule[rule] > 0 {
		w.byRule[rule]++
	}
}

// release returns what is held, in the order in which it came.
func (w *window) release() []*draft {
	held := w.all.appendHeld(nil)
	slices.SortFunc(held, func(a, b *draft) int { return cmp.Compare(a.record.ID, b.record.ID) })
	return held
}

// notice returns nil if nothing was suppressed.
func (w *window) notice() *draft {
	if w.suppressed == 0 {
		return nil
	}
	rules := slices.SortedFunc(maps.Keys(w.byRule), func(a, b string) int { return cmp.Or(cmp.Compare(w.byRule[b], w.byRule[a]), cmp.Compare(a, b)) })
	var counts []string
	others := w.suppressed
	for _, rule := range rules[:min(len(rules), maxNamed)] {
		counts, others = append(counts, fmt.Sprintf("%d of %s", w.byRule[rule], rule)), others-w.byRule[rule]
	}
	if others > 0 {
		counts = append(counts, fmt.Sprintf("%d of others", others))
	}
	return &draft{actor: new(finding.Process).Actor, record: finding.Record{
		Kind: finding.KindSuppression, Action: finding.Reported, Count: w.suppressed, Time: w.last, First: w.first, Last: w.last,
		Message: fmt.Sprintf("the limit of %d findings in %s suppressed %s", w.Findings, w.Window, strings.Join(counts, ", ")),
	}}
}

func (s *share) has(names []string) bool {
	return s != nil && (len(names) == 0 || s.parts[names[0]].has(names[1:]))
}

// add counts a finding that has passed, or holds one that is given.
func (s *share) add(names []string, held *draft) {
	if s.used++; held != nil {
		s.held++
	}
	if len(names) == 0 {
		if held != nil {
			s.drafts = append(s.drafts, held)
		}
		return
	}
	part := s.parts[names[0]]
	if part == nil {
		if s.parts == nil {
			s.parts = map[string]*share{}
		}
		part = &share{name: names[0]}
		s.parts[part.name] = part
		heap.Push(&s.order, part)
	}
	part.add(names[1:], held)
	heap.Fix(&s.order, part.place)
}

// evict removes the latest held finding of the greediest part. Something must be held.
func (s *share) evict() (d *draft) {
	s.used, s.held = s.used-1, s.held-1
	if last := len(s.drafts) - 1; last >= 0 {
		d = s.drafts[last]
		s.drafts = slices.Delete(s.drafts, last, last+1)
		return d
	}
	part := s.order[0]
	if d = part.evict(); part.used > 0 {
		heap.Fix(&s.order, 0)
	} else {
		heap.Pop(&s.order)
		delete(s.parts, part.name)
	}
	return d
}

func (s *share) appendHeld(held []*draft) []*draft {
	held = append(held, s.drafts...)
	for _, part := range s.order {
		held = part.appendHeld(held)
	}
	return held
}

// greediest is a heap whose first share has had most, of those that hold anything.
type greediest []*share

func (g *greediest) Len() int { return len(*g) }

func (g *greediest) Less(i, j int) bool {
	a, b := (*g)[i], (*g)[j]
	return a.held > 0 && (b.held == 0 || a.used > b.used)
}

func (g *greediest) Swap(i, j int) {
	s := *g
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i, j
}

func (g *greediest) Push(x any) {
	if s, ok := x.(*share); ok {
		s.place, *g = len(*g), append(*g, s)
	}
}

func (g *greediest) Pop() any {
	last := len(*g) - 1
	s := (*g)[last]
	*g = slices.Delete(*g, last, last+1)
	return s
}
