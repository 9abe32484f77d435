package learning

import (
	"fmt"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
)

const (
	// patience is how long a window waits to begin for a subject's coverage, and to end for its identity.
	patience = 30 * time.Second
	// maxPast is the most retired gaps that a member keeps. One in the window is enough to tell.
	maxPast = 256
)

// Standing is what a subject has by way of a baseline.
type Standing struct {
	// Name is the baseline's. It is empty until the subject's identity is known.
	Name string
	// Learner is set while it is learned, and Index once it is Completed.
	Learner *baseline.Learner
	Index   *baseline.Index
	// Cause is zero only for a baseline that is Completed and Full.
	Cause coverage.Cause
}

// Member is one run of a subject that needs a baseline. It is learned from the start, and what it
// did goes to the right baseline once its identity is known.
type Member struct {
	school  *School
	name    string
	subject v1alpha1.BaselineSubject
	course  *course
	learner *baseline.Learner

	// started is when it began to run, joined when it was given its learner, and since when that
	// began to count.
	started, joined, since time.Time
	fromStart              bool
	ended                  bool
	// live holds its gaps in the ledger, and past the others.
	live, past []coverage.Gap
}

// Join adds a subject, by its name in the ledger, that has run since a time.
func (s *School) Join(name string, started time.Time) *Member {
	if earlier := s.members[name]; earlier != nil {
		earlier.Leave()
	}
	m := &Member{school: s, name: name, started: started}
	m.restart()
	s.members[name] = m
	return m
}

func (m *Member) restart() {
	m.learner, m.joined, m.since, m.fromStart = baseline.NewLearner(baseline.LearnerOptions{}), time.Now(), time.Time{}, false
}

// Begin has the subject count from a time, whatever gaps it has. It is fromStart if it had not run
// before then. Without Begin, it counts once it is covered.
func (m *Member) Begin(at time.Time, fromStart bool) { m.since, m.fromStart = at, fromStart }

// Describe says what is known of the subject's identity. The first description that is whole holds for good.
func (m *Member) Describe(subject v1alpha1.BaselineSubject) {
	if m.course != nil {
		return
	}
	if m.subject = subject; m.lacks() != "" {
		return
	}
	c := m.school.courses[baseline.Name(subject)]
	if c == nil {
		if !m.school.makeRoom() {
			return
		}
		c = m.school.open(subject)
	}
	m.course = c
	c.admit(m)
}

func (m *Member) lacks() string {
	switch {
	case m.subject.HostGeneration != "":
		return ""
	case m.subject.OwnerKind == "":
		return "the API server has not told of the container's pod"
	case m.subject.ImageDigest == "":
		return "the pod's status does not give the digest of the container's image yet"
	default:
		return ""
	}
}

// Standing is zero for a nil member.
func (m *Member) Standing() Standing {
	switch {
	case m == nil:
		return Standing{}
	case m.course != nil:
		return Standing{m.course.name, m.learner, m.course.index, m.course.cause()}
	case m.lacks() != "":
		return Standing{Learner: m.learner, Cause: coverage.Cause{Reason: coverage.IdentityPending, Message: m.lacks()}}
	default:
		message := fmt.Sprintf("the node already keeps %d baselines that are in use or being learned", maxCourses)
		return Standing{Learner: m.learner, Cause: coverage.Cause{Reason: coverage.CapacityExceeded, Message: message}}
	}
}

// Lose gives a member whose window is closing a gap at the end of it.
func (m *Member) Lose(cause coverage.Cause) {
	m.course.addGap(cause.Reason, cause.Message, time.Now(), time.Now())
}

// End says that all of the subject's events are delivered, and all of its gaps retired. It can
// still be described.
func (m *Member) End() {
	if m == nil || m.ended {
		return
	}
	if m.ended, m.live = true, nil; m.since.IsZero() {
		m.since = m.joined
	}
	if m.course != nil {
		m.course.graduate(m)
	}
}

// Leave ends the member, and forgets it. If it was never identified, each baseline that it may
// have belonged to has a gap.
func (m *Member) Leave() {
	if m == nil || m.school.members[m.name] != m {
		return
	}
	m.End()
	delete(m.school.members, m.name)
	if m.course == nil {
		for _, c := range m.school.courses {
			c.miss(m)
		}
	}
}

// settle begins to count a subject that was running already, once its sources and its audit are in.
// If that takes too long, the wait counts too, as the gap that it is.
func (m *Member) settle() {
	if !m.since.IsZero() || m.learner == nil {
		return
	}
	waiting := slices.ContainsFunc(m.live, func(g coverage.Gap) bool {
		return g.End.IsZero() && g.Cause.Reason != coverage.KernelUnsupported && g.Cause.Reason.State() != coverage.Degraded &&
			slices.Contains(baseline.Behaviors(), g.Key.Behavior)
	})
	if !waiting {
		m.since = time.Now()
	} else if time.Since(m.joined) > patience {
		m.since = m.joined
	}
}

// mayBe reports whether what is known of the member fits a baseline's subject.
func (m *Member) mayBe(s v1alpha1.BaselineSubject) bool {
	known := m.subject
	return known.Namespace == s.Namespace && known.Container == s.Container && known.HostGeneration == s.HostGeneration &&
		(known.OwnerKind == "" || known.OwnerKind == s.OwnerKind && known.OwnerName == s.OwnerName) &&
		(known.ImageDigest == "" || known.ImageDigest == s.ImageDigest)
}
