package integrity

import (
	"cmp"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/internal/instant"
)

// The bounds of a batch.
const (
	maxBursts = 32768
	maxWeight = 16 << 20
)

// notice is an event on a watched path. For a rename, either end is empty if it is not watched.
type notice struct {
	file, to string
	isFolder bool
	// movesRoot is set if it makes, moves or removes a watched folder or one above it.
	movesRoot bool
	part
	time time.Time
}

// batch is what is to be looked at in one pass.
type batch struct {
	bursts      map[string]*burst
	first, last time.Time
	// weight is about how many bytes its paths and actors take.
	weight int
	// scan asks for all the folders to be looked at, and lost is set if that is for events that were lost.
	scan, lost bool
}

func (b *batch) put(file string, later *burst) {
	if b.bursts == nil {
		b.bursts = map[string]*burst{}
	}
	if b.bursts[file] == nil {
		b.weight += len(file)
	}
	b.bursts[file] = join(b.bursts[file], later)
	b.first, b.last = instant.First(b.first, later.first), instant.Latest(b.last, later.last)
}

func (b *batch) full() bool { return len(b.bursts) >= maxBursts || b.weight >= maxWeight }

func (b *batch) add(n notice) {
	b.scan = b.scan || n.movesRoot
	now := &burst{did: n.did, parts: []part{n.part}, first: n.time, last: n.time}
	if n.file == "" || n.to == "" {
		b.put(cmp.Or(n.file, n.to), now)
		return
	}

	histories := map[string]*burst{n.to: join(b.bursts[n.file], now)}
	histories[n.to].from = n.file
	if n.isFolder {
		for file, inside := range b.bursts {
			if file != n.file && within(file, n.file) && !inside.moved {
				histories[n.to+strings.TrimPrefix(file, n.file)], inside.moved = join(inside), true
			}
		}
	}
	now.moved = true
	b.put(n.file, now)
	for file, history := range histories {
		history.moved = false
		b.put(file, history)
	}
}

// at returns what is known to have happened to a path: its own burst, after any rename of a folder above it.
func (b *batch) at(file string) *burst {
	own := b.bursts[file]
	if len(b.bursts) == 0 || own != nil && own.did&structural != 0 {
		return own
	}
	for folder := range upwards(file) {
		if above := b.bursts[folder]; above != nil && above.did&rename != 0 {
			carried := &burst{}
			carried.note(part{above.blame(rename), rename}, above.first, above.last)
			return join(carried, own)
		}
	}
	return own
}

// queue is the batch that is being gathered.
type queue struct {
	// news has a value if the batch may have changed.
	news chan struct{}

	mu sync.Mutex
	batch
	latest *actor
	// taken is the first time of the batch that is being worked on.
	taken time.Time
}

func (q *queue) change(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	select {
	case q.news <- struct{}{}:
	default:
	}
}

// add returns false if there is no room.
func (q *queue) add(n notice) (added bool) {
	q.change(func() {
		if added = !q.full(); added {
			if n.actor != q.latest {
				q.weight, q.latest = q.weight+n.size(), n.actor
			}
			q.batch.add(n)
		}
	})
	return added
}

// take empties the queue. What it gives counts as unreported until finish.
func (q *queue) take() (taken batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken, q.batch, q.taken = q.batch, batch{}, instant.First(q.taken, q.first)
	return taken
}

// finish puts what is left of the taken batches ahead of what has come since.
func (q *queue) finish(left batch) {
	q.change(func() {
		q.batch, q.taken = left.then(q.batch), time.Time{}
	})
}

// then returns the sum of two batches, and leaves them as they are.
func (b *batch) then(later batch) batch {
	sum := *b
	sum.bursts = maps.Clone(b.bursts)
	for file, burst := range later.bursts {
		sum.put(file, burst)
	}
	sum.weight, sum.scan, sum.lost = b.weight+later.weight, b.scan || later.scan, b.lost || later.lost
	return sum
}

// peek returns the batch without its bursts, how many those are, and the time of the oldest thing unreported.
func (q *queue) peek() (outline batch, size int, oldest time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	outline = q.batch
	outline.bursts = nil
	return outline, len(q.bursts), instant.First(q.taken, q.first)
}
