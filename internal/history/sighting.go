package history

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// lastCall is how long after a container's end a report may still account for it.
const lastCall = 2 * judge.Grace

type containerKey struct {
	pod  types.UID
	name string
}

// sighting is a selected container that has run, and that no report has listed yet. One that ends
// so is a gap, although it may never have lived long enough to be a doubt.
type sighting struct {
	*piece
	// due is never while the container runs.
	due instant
}

// recordSightings keeps an entry for each selected container that has run, which is nil once it is accounted for.
func (b *Book) recordSightings(p *page, v *judge.NodeVerdict, now instant) {
	listed := listedIn(v.Report)
	next := make(map[containerKey]*sighting, len(p.sightings))
	for _, pod := range v.Pods {
		for _, c := range pod.Containers {
			key := containerKey{pod.UID, c.Name}
			s, known := p.sightings[key]
			if !known && !b.witnessed(pod, c.Container) {
				continue
			}
			start := min(max(at(c.Earliest), at(pod.Selected), b.historyStart()), now)
			end := min(at(c.Finished).add(time.Second), now) // a status has whole seconds
			if ruled := max(start, min(at(pod.RuledSince), now)); !known && !pod.Active() && pod.Ruled() && c.Finished.After(pod.RuledSince) {
				b.namespace(pod.Namespace).include(ruled, max(ruled, end))
			}
			if !known && !listed[key] {
				s = &sighting{piece: unlisted(p.name, pod, c.Name, start)}
			}
			if s != nil && !c.Running && s.due == never {
				s.end, s.due = max(s.start, end), now.add(lastCall)
			}
			next[key] = s
		}
	}
	for key, s := range p.sightings {
		// A pod that is deleted is first judged as finished. One that leaves while it runs was deselected.
		if s != nil && s.due != never {
			next[key] = s
		}
	}
	for key, s := range next {
		if s != nil && listed[key] {
			next[key] = nil
		} else if s != nil && s.due != never {
			b.waiting[p.name] = p
		}
	}
	p.sightings = next
}

// witnessed reports whether a container ran while it was selected and this book was open.
func (b *Book) witnessed(pod *judge.PodVerdict, c *judge.Container) bool {
	return len(pod.Observed) > 0 && (c.Running || c.Finished.After(pod.Selected) && at(c.Finished).add(time.Second) > b.opened)
}

func unlisted(node string, pod *judge.PodVerdict, container string, start instant) *piece {
	return &piece{
		subject: subject{
			node: node, witness: v1alpha1.WitnessController, reason: coverage.AttachedLate,
			ref: v1alpha1.ContainerRef{Namespace: pod.Namespace, Pod: pod.Name, Container: container},
		},
		loss:    loss{pod.Observed, pod.Enforced},
		message: "the container ran and ended, and no report of its node listed it", start: start,
	}
}

func listedIn(report *v1alpha1.NodeReport) map[containerKey]bool {
	if report == nil {
		return nil
	}
	listed := map[containerKey]bool{}
	for _, pod := range report.Pods {
		for _, c := range pod.Containers {
			listed[containerKey{pod.UID, c.Name}] = true
		}
	}
	return listed
}

func (b *Book) expireSightings(p *page, now instant) {
	delete(b.waiting, p.name)
	for key, s := range p.sightings {
		switch {
		case s == nil || s.due == never:
		case now < s.due:
			b.waiting[p.name] = p
		default:
			b.addClosed(s.piece)
			p.sightings[key] = nil
		}
	}
}
