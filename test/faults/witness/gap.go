package witness

import (
	"time"

	"github.com/sightline-runtime/sightline/test/faults/checker"
)

// Gap is a gap as a standalone agent's status and a CoverageGap's intervals write it.
type Gap struct {
	Node, Reason, Message  string
	Start, End             time.Time
	Unobserved, Unenforced []string
	Containers             []struct{ Pod string }
	Host, AnyPod           bool
}

// Split returns a gap for each subject that had it.
func (g Gap) Split() (gaps []checker.Gap) {
	var subjects []string
	for _, c := range g.Containers {
		if c.Pod == "" {
			c.Pod = checker.AnySubject
		}
		subjects = append(subjects, c.Pod)
	}
	switch {
	case g.AnyPod:
		subjects = []string{checker.AnySubject}
	case g.Host:
		subjects = append(subjects, Host)
	case len(subjects) == 0:
		subjects = []string{""}
	}
	for _, subject := range subjects {
		gaps = append(gaps, checker.Gap{
			Span: checker.Span{Start: g.Start, End: g.End}, Node: g.Node, Subject: subject,
			Reason: g.Reason, Message: g.Message, Unobserved: g.Unobserved, Unenforced: g.Unenforced,
		})
	}
	return gaps
}
