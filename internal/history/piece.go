package history

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// maxMessage keeps an object within etcd's limit even if each of its pieces has its own message.
const maxMessage = 400

// instant is a time in Unix microseconds, which is as the API server keeps it.
type instant int64

// never is the end of what is open.
const never instant = 0

func at(t time.Time) instant { return instant(max(t.UnixMicro(), 1)) }

func from(t *metav1.MicroTime) instant {
	if t == nil {
		return never
	}
	return at(t.Time)
}

func (i instant) add(d time.Duration) instant { return i + instant(d.Microseconds()) }

func (i instant) time() metav1.MicroTime { return metav1.NewMicroTime(time.UnixMicro(int64(i)).UTC()) }

func (i instant) pointer() *metav1.MicroTime {
	if i == never {
		return nil
	}
	return new(i.time())
}

// subject says whose gap a piece is.
type subject struct {
	node    string
	witness v1alpha1.Witness
	reason  coverage.Reason
	ref     v1alpha1.ContainerRef
	anyPod  bool
	host    bool
}

// loss says what was not covered. Its lists are sorted, shared, and never changed.
type loss struct{ unobserved, unenforced []coverage.Behavior }

func newLoss(unobserved, unenforced []coverage.Behavior) loss {
	return loss{slices.Sorted(slices.Values(unobserved)), slices.Sorted(slices.Values(unenforced))}
}

func (l loss) equal(other loss) bool {
	return slices.Equal(l.unobserved, other.unobserved) && slices.Equal(l.unenforced, other.unenforced)
}

func (l loss) minus(other loss) loss {
	minus := func(a, b []coverage.Behavior) []coverage.Behavior {
		return slices.DeleteFunc(slices.Clone(a), func(behavior coverage.Behavior) bool { return slices.Contains(b, behavior) })
	}
	return loss{minus(l.unobserved, other.unobserved), minus(l.unenforced, other.unenforced)}
}

func (l loss) empty() bool { return len(l.unobserved)+len(l.unenforced) == 0 }

// piece is one interval of one subject. Reports and objects group pieces in ways that change from
// one revision to the next, so the book compares nothing larger.
type piece struct {
	subject
	loss
	message    string
	start, end instant
	// armed is set while every verdict in a silence has said that the pod's rules were in place.
	armed bool
	in    *incident
}

// split returns a piece for each container, or the one piece if there are none.
func split(whole piece, containers []v1alpha1.ContainerRef) []*piece {
	if len(containers) == 0 {
		return []*piece{&whole}
	}
	pieces := make([]*piece, len(containers))
	for i, ref := range containers {
		pieces[i] = new(whole)
		pieces[i].ref = ref
	}
	return pieces
}

func (p *page) index(pc *piece) {
	if pc.end == never {
		p.open = append(p.open, pc)
	} else {
		p.closed[pc.start] = append(p.closed[pc.start], pc)
	}
}

func (p *page) forget(pc *piece) {
	if pc.end == never {
		p.open = without(p.open, pc)
	} else if p.closed[pc.start] = without(p.closed[pc.start], pc); len(p.closed[pc.start]) == 0 {
		delete(p.closed, pc.start)
	}
}

// add files a piece in near, if that is given and has room, or else in an incident of its time.
func (b *Book) add(pc *piece, near *incident) {
	if near == nil || near.reason != pc.reason || len(near.pieces) >= piecesPerIncident {
		near = b.incidentFor(pc)
	}
	pc.in, near.pieces = near, append(near.pieces, pc)
	near.touch()
	b.page(pc.node).index(pc)
	b.pieces++
	b.noteNews(pc, true)
}

func (b *Book) remove(pc *piece) {
	b.page(pc.node).forget(pc)
	pc.in.pieces = without(pc.in.pieces, pc)
	pc.in.touch()
	b.pieces--
	b.noteNews(pc, false)
}

// addClosed files a closed piece, unless it is on record or lies in history that was dropped.
func (b *Book) addClosed(pc *piece) {
	if pc.end <= b.droppedBefore() || pc.ofSensors() && pc.end <= from(b.cluster.Status.SensorsDroppedBefore) {
		return
	}
	for _, known := range b.page(pc.node).closed[pc.start] {
		if known.subject == pc.subject && known.equal(pc.loss) {
			if pc.end > known.end {
				known.end = pc.end
				known.in.touch()
			}
			return
		}
	}
	b.add(pc, pc.in)
}

// end closes an open piece, with what is left of its loss.
func (b *Book) end(pc *piece, left loss, end instant) {
	b.remove(pc)
	pc.loss, pc.end, pc.armed = left, max(end, pc.start), false
	b.addClosed(pc)
}
