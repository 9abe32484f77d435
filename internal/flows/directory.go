package flows

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	cachedLookups = 8192
	// Each stage has a queue and workers of its own, so that a resolver that hangs delays no pod's name.
	queuedLookups                  = 1024
	clusterWorkers, reverseWorkers = 2, 8
	clusterTimeout, reverseTimeout = 10 * time.Second, 2 * time.Second

	// A pod's address is soon another's. An address with no name is asked for again after firstRetry,
	// since a pod sends before its status has the address, and then at doubling intervals up to nameTTL.
	podTTL, nameTTL, firstRetry = 2 * time.Minute, 10 * time.Minute, 4 * time.Second

	// Few clusters give out public addresses, so a flood of those costs the API server this many lookups a second.
	publicRate, publicBurst = 1, 32
	maxText                 = 256
)

// question asks what an address is. If a DNS answer has named it, only its pod or Service is wanted.
type question struct {
	address netip.Addr
	named   bool
}

// lookup is a question on its way. A nil one needs no answer.
type lookup struct {
	question
	// earlier is the answer that has expired, or zero.
	earlier answer
	// failure is that of a stage that it has left.
	failure error
	answer  atomic.Pointer[answer]
}

type answer struct {
	finding.PeerName
	given time.Time
	ttl   time.Duration
}

func (l *lookup) pending() bool { return l != nil && l.answer.Load() == nil }

func (l *lookup) result() finding.PeerName {
	if l == nil {
		return finding.PeerName{}
	}
	if a := l.answer.Load(); a != nil {
		return a.PeerName
	}
	return finding.PeerName{NameError: "the lookup had not ended"}
}

// directory names addresses. Asking never waits, and no lock is held during a lookup.
type directory struct {
	cluster                *cluster // nil outside one
	reverse                Reverse
	toCluster, toReverse   chan *lookup
	public                 *rate.Limiter
	named, unnamed, failed atomic.Uint64

	mu    sync.Mutex
	cache *simplelru.LRU[question, *lookup]
}

func newDirectory(objects *cluster, reverse Reverse) *directory {
	cache, _ := simplelru.NewLRU[question, *lookup](cachedLookups, nil) // fails only for a size below 1
	return &directory{
		cluster: objects, reverse: reverse, cache: cache, public: rate.NewLimiter(publicRate, publicBurst),
		toCluster: make(chan *lookup, queuedLookups), toReverse: make(chan *lookup, queuedLookups),
	}
}

// ask returns the lookup that is under way or still good, or else starts one.
func (d *directory) ask(q question) *lookup {
	inCluster := d.cluster != nil && (isInternal(q.address) || !q.named)
	if !q.address.IsGlobalUnicast() || !inCluster && (q.named || d.reverse == nil) {
		return nil
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	l := &lookup{question: q}
	if cached, ok := d.cache.Get(q); ok {
		a := cached.answer.Load()
		if a == nil || time.Since(a.given) < a.ttl {
			return cached
		}
		l.earlier = *a
	}
	d.cache.Add(q, l)
	if inCluster && (isInternal(q.address) || l.earlier.Namespace != "" || d.public.Allow()) {
		d.enqueue(d.toCluster, l)
	} else {
		d.askResolver(l)
	}
	return l
}

// isInternal adds to the private ranges two that clusters use: that of RFC 6598, and the former class E.
func isInternal(address netip.Addr) bool {
	if !address.Is4() {
		return address.IsPrivate()
	}
	b := address.As4()
	return address.IsPrivate() || b[0] == 100 && b[1]&0xc0 == 64 || b[0] >= 240
}

func (d *directory) enqueue(queue chan<- *lookup, l *lookup) {
	select {
	case queue <- l:
	default:
		d.settle(l, finding.PeerName{}, errors.New("too many lookups were waiting"))
	}
}

func (d *directory) askResolver(l *lookup) {
	if l.named || d.reverse == nil {
		d.settle(l, finding.PeerName{}, nil)
	} else {
		d.enqueue(d.toReverse, l)
	}
}

func (d *directory) settle(l *lookup, name finding.PeerName, err error) {
	if l.failure != nil {
		err = l.failure
	}
	a := &answer{PeerName: name, given: time.Now(), ttl: firstRetry}
	if l.earlier.Name == "" || l.earlier.NameError != "" {
		a.ttl = min(max(2*l.earlier.ttl, firstRetry), nameTTL)
	}
	switch {
	case err != nil:
		a.NameError, a.ttl = text.Head(err.Error(), maxText), min(a.ttl, podTTL)
		d.failed.Add(1)
	case name.Name == "":
		d.unnamed.Add(1)
	default:
		if a.ttl = nameTTL; name.NameSource == finding.FromPod || d.cluster != nil && name.Service == "" && isInternal(l.address) {
			a.ttl = podTTL
		}
		d.named.Add(1)
	}
	l.answer.Store(a)
}

// run answers questions until the context ends.
func (d *directory) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	serve := func(queue <-chan *lookup, timeout time.Duration, step func(context.Context, *lookup)) {
		for ctx.Err() == nil {
			select {
			case l := <-queue:
				limited, cancel := context.WithTimeout(ctx, timeout)
				step(limited, l)
				cancel()
			case <-ctx.Done():
			}
		}
	}
	for i := 0; d.cluster != nil && i < clusterWorkers; i++ {
		workers.Go(func() { serve(d.toCluster, clusterTimeout, d.findObject) })
	}
	for i := 0; d.reverse != nil && i < reverseWorkers; i++ {
		workers.Go(func() { serve(d.toReverse, reverseTimeout, d.findName) })
	}
}

func (d *directory) findObject(ctx context.Context, l *lookup) {
	name, err := d.cluster.find(ctx, l.address, l.earlier.PeerName)
	if name.Name != "" {
		d.settle(l, name, nil)
		return
	}
	l.failure = err
	d.askResolver(l)
}

func (d *directory) findName(ctx context.Context, l *lookup) {
	var name finding.PeerName
	found, err := d.reverse(ctx, l.address)
	if found != "" {
		name = finding.PeerName{Name: text.Head(found, maxText), NameSource: finding.FromReverse}
	}
	d.settle(l, name, err)
}
