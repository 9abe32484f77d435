package learning

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// kernelLag is more than the time for which the kernel holds what a learner has yet to be shown.
const kernelLag = 2 * time.Second

// course is one baseline, as this node has it.
type course struct {
	school  *School
	name    string
	subject v1alpha1.BaselineSubject
	courier *courier
	heard   news
	members []*Member // those that run
	// used is when it last had a member, running or not.
	used time.Time
	// edition counts the changes to done, which the share must have at once.
	edition int

	lesson
}

// lesson is all that is forgotten when the Baseline is deleted.
type lesson struct {
	uid       types.UID // empty until the Baseline has been seen
	completed bool
	index     *baseline.Index
	unusable  error // why a Completed one has no index

	// start is zero until a member counts. The window that all nodes share runs from first until until.
	start, first, until time.Time
	// done holds what is not in a running member.
	done v1alpha1.Learned
	// continuous is set if no earlier agent can have had a share that this one knows nothing of.
	continuous     bool
	closing, final bool
}

func (s *School) open(subject v1alpha1.BaselineSubject) *course {
	c := &course{school: s, name: baseline.Name(subject), subject: subject, used: time.Now()}
	c.courier = newCourier(s, c.name, c.period())
	s.courses[c.name] = c
	s.employ(c.name, c.courier)
	return c
}

func (c *course) period() time.Duration {
	if c.subject.Kind == v1alpha1.SubjectHost {
		return c.school.opts.HostPeriod
	}
	return c.school.opts.Period
}

func (c *course) restore(r record) {
	if r.Baseline != nil {
		c.courier.last = sight(c.name, r.Baseline)
		c.take(c.courier.last)
		return
	}
	share := r.Share.Status
	c.uid, c.continuous, c.final, c.done = r.Share.Spec.BaselineUID, true, share.Final, share.Learned
	c.start, c.first, c.until = share.Start.Time, share.Start.Time, share.Until.Time
	if !c.final {
		for i := range c.done.Gaps {
			c.done.Gaps[i].End = cmp.Or(c.done.Gaps[i].End, new(metav1.NowMicro()))
		}
		c.addGap(coverage.AgentDown, "the agent restarted during learning", r.Saved.Add(-kernelLag), time.Now())
	}
}

func (c *course) hear(n news) {
	if c.heard = n; n.sighting == nil {
		return
	}
	if c.uid != "" && c.uid != n.uid || c.completed && !n.completed {
		c.lesson, c.edition = lesson{continuous: true}, c.edition+1
		for _, m := range c.members {
			m.restart()
		}
	}
	c.take(n.sighting)
	if !c.continuous && !c.completed && !c.start.IsZero() && !n.shared.IsZero() {
		c.continuous = true
		c.addGap(coverage.AgentDown, "an earlier agent's learning is not on the node's disk", n.shared, time.Now())
	}
}

func (c *course) take(s *sighting) {
	c.uid, c.completed, c.index, c.unusable = s.uid, s.completed, s.index, s.unusable
	if !s.start.IsZero() {
		c.first = s.start
	}
	c.until = instant.First(c.until, s.until)
	if c.completed {
		c.done = v1alpha1.Learned{}
		c.dismiss()
	}
}

func (c *course) learning() bool { return !c.completed && !c.final }

func (c *course) dismiss() {
	for _, m := range c.members {
		m.learner, m.past = nil, nil
	}
}

func (c *course) admit(m *Member) {
	if c.members = append(c.members, m); !c.learning() {
		c.dismiss()
	}
	if m.ended {
		c.graduate(m)
	}
}

// graduate keeps what a member that has ended has learned.
func (c *course) graduate(m *Member) {
	if c.begin(); c.learning() {
		c.keep(c.missed(m), v1alpha1.Learned{Content: m.learner.Content()})
	}
	m.learner, m.past = nil, nil
	c.members = slices.DeleteFunc(c.members, func(other *Member) bool { return other == m })
}

func (c *course) keep(parts ...v1alpha1.Learned) {
	c.done, c.edition = baseline.Merge(append(parts, c.done)...), c.edition+1
}

// begin opens this node's part of the window with its first member that counts.
func (c *course) begin() {
	if !c.learning() {
		return
	}
	for _, m := range c.members {
		c.start = instant.First(c.start, m.since)
	}
	if !c.start.IsZero() && c.until.IsZero() {
		// If the identity came that late, the window is as long as the learning was.
		c.until = instant.Latest(c.start.Add(c.period()), time.Now())
	}
	c.first = cmp.Or(c.first, c.start)
}

// missed returns a member's gaps in the window. One that started in the window answers for all of
// its time, and one that was running before then for the time since it was first covered.
func (c *course) missed(m *Member) v1alpha1.Learned {
	from := cmp.Or(m.since, time.Now())
	// The API server drops the fraction of a second from a start.
	if !m.fromStart && m.started.After(c.first.Add(time.Second)) && m.started.Before(from) {
		from = m.started
	}
	if !from.Before(c.until) {
		return v1alpha1.Learned{}
	}
	learned := baseline.Missed(c.school.opts.Node, slices.Concat(m.past, m.live), from, c.windowEnd())
	learned.StartupSeen = m.fromStart
	return learned
}

// windowEnd is zero while the window is open.
func (c *course) windowEnd() time.Time {
	if time.Now().Before(c.until) {
		return time.Time{}
	}
	return c.until
}

func (c *course) addGap(reason coverage.Reason, message string, start, end time.Time) {
	end = instant.Earliest(end, c.until)
	start = instant.Earliest(start, end)
	gap := v1alpha1.BaselineGap{Reason: reason, Message: message, Node: c.school.opts.Node, Start: metav1.NewMicroTime(start), End: new(metav1.NewMicroTime(end))}
	c.keep(v1alpha1.Learned{Gaps: []v1alpha1.BaselineGap{gap}})
}

// lacks reports whether a member with no identity may belong in the window.
func (c *course) lacks(m *Member) bool {
	return m.course == nil && c.learning() && !c.start.IsZero() && m.joined.Before(c.until) && m.mayBe(c.subject)
}

func (c *course) miss(m *Member) {
	if c.lacks(m) {
		c.addGap(coverage.IdentityPending, "a container that may belong here was left out: "+m.Standing().Cause.Message, m.joined, time.Now())
	}
}

func (c *course) due(round time.Time) bool {
	if !c.learning() || c.start.IsZero() || !round.After(c.until) {
		return false
	}
	for _, m := range c.school.members {
		if c.lacks(m) && time.Since(c.until) < patience {
			return false
		}
	}
	return true
}

// account gives the courier the share as it now stands.
func (c *course) account() {
	if c.begin(); c.completed || c.start.IsZero() {
		c.courier.carry(nil)
		return
	}
	if c.closing {
		c.finish()
	}

	d := &draft{
		stage: stage{uid: c.uid, edition: c.edition, final: c.final, idle: len(c.members) == 0, continuous: c.continuous},
		spec:  v1alpha1.BaselineShareSpec{Node: c.school.opts.Node, Baseline: c.name, BaselineUID: c.uid, Subject: c.subject},
		start: c.start, until: c.until, parts: []v1alpha1.Learned{c.done},
	}
	for _, m := range c.members {
		if m.learner != nil {
			d.parts, d.learners = append(d.parts, c.missed(m)), append(d.learners, m.learner)
		}
	}
	c.courier.carry(d)
}

func (c *course) finish() {
	for _, m := range c.school.members {
		c.miss(m)
	}
	for _, m := range c.members {
		m.since = cmp.Or(m.since, m.joined)
		c.keep(c.missed(m), v1alpha1.Learned{Content: m.learner.Content()})
	}
	c.closing, c.final = false, true
	c.dismiss()
	signal(c.school.changed)
}

func (c *course) expired() bool {
	if c.completed || c.start.IsZero() {
		return time.Since(c.used) > keepCompleted
	}
	return time.Since(c.used) > keepUnfinished && time.Since(c.until) > keepUnfinished
}

func (c *course) cause() coverage.Cause {
	message := "baseline " + c.name
	switch {
	case c.index != nil:
		return c.index.Cause()
	case c.completed:
		message += " cannot be used, and is learned again if it is deleted: " + c.unusable.Error()
	case c.heard.unwatched != nil:
		message += " cannot be read: " + c.heard.unwatched.Error()
	case c.heard.unshared != nil:
		message += " lacks this node's share: " + c.heard.unshared.Error()
	case c.final:
		message += " has been learned on this node, and waits for the controller to complete it"
	case c.heard.sighting == nil && !c.continuous:
		message += " is being looked up"
	default:
		message += " is being learned"
	}
	return coverage.Cause{Reason: coverage.BaselineLearning, Message: message}
}
