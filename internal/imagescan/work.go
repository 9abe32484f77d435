package imagescan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/syft"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	// A scan that is over is looked at again after one to two times recheck, in case it was deleted.
	// A node that runs n images so makes n requests in 15 minutes, and holds no watch.
	recheck = 10 * time.Minute
	// maxBackoff spaces the looks at another node's claim, and the requests that fail.
	maxBackoff = 30 * time.Second
)

// Run looks images up beside the scans, so that one which has an SBOM never waits for one that has none.
func (s *Sensor) Run(ctx context.Context) {
	var scanning sync.WaitGroup
	defer scanning.Wait()
	scanning.Go(func() { s.loop(ctx, s.scanNext, s.nextToScan, s.scan) })
	s.loop(ctx, s.lookUp, s.nextToLookUp, s.look)
}

// loop works on one image after another while the source is up. Next is called with the lock held, and says
// how long to wait if it has no image.
func (s *Sensor) loop(ctx context.Context, woken chan struct{}, next func() (*image, time.Duration), work func(context.Context, *image)) {
	for ctx.Err() == nil {
		s.mu.Lock()
		i, wait := next()
		session := s.session
		s.mu.Unlock()
		if i != nil && session != nil && session.Err() == nil {
			ctx, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(session, cancel)
			work(ctx, i)
			stop()
			cancel()
			continue
		}
		select {
		case <-woken:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (s *Sensor) nextToLookUp() (next *image, wait time.Duration) {
	s.forget()
	for subject, c := range s.containers {
		s.judge(subject, c)
	}
	for _, i := range s.images {
		if i.queued.IsZero() && (i.users > 0 || !i.stored) && (next == nil || i.due.Before(next.due)) {
			next = i
		}
	}
	if next != nil && next.due.After(time.Now()) {
		return nil, min(time.Until(next.due), maxBackoff)
	}
	return next, maxBackoff
}

func (s *Sensor) nextToScan() (next *image, wait time.Duration) {
	for _, i := range s.images {
		if !i.queued.IsZero() && (next == nil || i.queued.Before(next.queued)) {
			next = i
		}
	}
	return next, recheck
}

func (s *Sensor) look(ctx context.Context, i *image) {
	object, err := s.store.get(ctx, i.digest)
	if err == nil && object != nil {
		err = s.store.touch(ctx, object)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if object != nil && object.Status.Phase == v1alpha1.SBOMCompleted && !i.stored {
		s.done[shared]++
	}
	if s.note(ctx, i, object, err); err == nil && s.store.claimable(object, time.Now()) {
		i.queued = time.Now()
		wake(s.scanNext)
	}
}

// note takes in what the cluster has for an image, which may be nothing, or an error. The lock is held.
func (s *Sensor) note(ctx context.Context, i *image, object *v1alpha1.ImageSBOM, err error) {
	i.queued, i.backoff = time.Time{}, min(max(2*i.backoff, time.Second/2), maxBackoff)
	i.due = time.Now().Add(i.backoff/2 + rand.N(i.backoff/2))
	was := i.stored
	switch {
	case object != nil:
		i.take(object)
		if object.Status.Phase != v1alpha1.SBOMScanning && err == nil && !s.store.claimable(object, time.Now()) {
			i.backoff, i.due = 0, instant.First(time.Now().Add(recheck+rand.N(recheck)), s.store.retryTime(object))
		}
	case err == nil:
		i.stored = false
	}
	if err != nil && ctx.Err() == nil {
		s.setting.Log.Warn("an SBOM could not be read or written", "image", i.digest, "error", err)
		if !i.stored { // one that is stored stays so while the API server is away
			i.cause = coverage.Cause{Reason: coverage.ScanFailed, Message: fmt.Sprintf("image %s: %v", i.digest, err)}
		}
	}
	for subject, c := range s.containers {
		if c.image == i {
			if was && !i.stored {
				c.since = time.Now()
			}
			s.judge(subject, c)
		}
	}
}

// take keeps the cause of a failure while a further attempt is being made.
func (i *image) take(object *v1alpha1.ImageSBOM) {
	status := object.Status
	message := fmt.Sprintf("image %s, scanned on node %s: %s", i.digest, text.Safe(status.Node), text.Safe(status.Message))
	switch i.stored = status.Phase == v1alpha1.SBOMCompleted; {
	case status.Phase == v1alpha1.SBOMTooLarge:
		i.cause = coverage.Cause{Reason: coverage.ScanSkipped, Message: message}
	case status.Phase == v1alpha1.SBOMFailed:
		i.cause = coverage.Cause{Reason: coverage.ScanFailed, Message: message}
	case i.stored || status.Attempts == 1:
		i.cause = coverage.Cause{}
	}
}

// scan claims an image only now that its turn has come, so a node with a long queue holds up no other.
func (s *Sensor) scan(ctx context.Context, i *image) {
	if !s.scannerIsReady(ctx) {
		instant.Sleep(ctx, time.Second)
		return
	}
	defer wake(s.lookUp)
	source, missing := s.locate(i)
	s.mu.Lock()
	name, abandoned := i.name, missing != nil && i.users == 0
	if abandoned && s.images[string(i.digest)] == i {
		delete(s.images, string(i.digest))
	}
	s.mu.Unlock()
	if abandoned {
		return
	}

	var object *v1alpha1.ImageSBOM
	claim, err := s.store.claim(ctx, i.digest, name)
	if claim != nil {
		var result *syft.Result
		if err = missing; err == nil {
			result, err = s.scanClaimed(ctx, claim, source)
		}
		object, err = claim.finish(ctx, result, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if object != nil {
		s.report(i, object)
	}
	if object == nil && (err == nil || errors.Is(err, errClaimLost)) {
		i.queued, i.due = time.Time{}, time.Now().Add(i.backoff) // another node was quicker
		return
	}
	s.note(ctx, i, object, err)
}

// scannerIsReady keeps a scanner that one image has killed from failing all the rest before the next
// probe, which is what reports it.
func (s *Sensor) scannerIsReady(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.scanner.Check(ctx) == nil
}

func (s *Sensor) scanClaimed(ctx context.Context, claim *claim, from source) (*syft.Result, error) {
	ctx, expire := context.WithTimeoutCause(ctx, s.opts.Timeout, fmt.Errorf("the scan took longer than the limit of %s", s.opts.Timeout))
	defer expire()
	ctx, lose := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer lose(nil)
	renewing.Go(func() { lose(claim.keep(ctx, renewEvery)) })
	from.request.MaxSize = s.opts.MaxSize
	result, err := s.scanner.Scan(ctx, from.request, from.layers)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return result, nil
}

// report counts a scan, and tells of it in the name of one container that runs the image.
func (s *Sensor) report(i *image, object *v1alpha1.ImageSBOM) {
	status := object.Status
	outcome, reading := completed, &finding.Reading{Severity: v1alpha1.SeverityInfo, Message: fmt.Sprintf("packages in the image: %d", status.Packages)}
	if status.Phase != v1alpha1.SBOMCompleted {
		outcome, reading.Severity, reading.Message = failed, v1alpha1.SeverityLow, "the image has no SBOM: "+status.Message
	}
	if status.Phase == v1alpha1.SBOMTooLarge {
		outcome = tooLarge
	}
	s.done[outcome]++
	reading.SBOM = &finding.Inventory{Digest: string(i.digest), Name: object.Name, Phase: status.Phase, Packages: int(status.Packages)}
	for subject, c := range s.containers {
		if c.image == i {
			s.setting.Report(finding.Violation{Subject: subject, Behavior: coverage.SBOM, Target: cmp.Or(i.name, string(i.digest)), Reading: reading})
			return
		}
	}
}
