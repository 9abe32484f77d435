package integrity

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	// A batch is looked at once nothing has happened for quiet, or its first event is as old as longest.
	quiet   = 250 * time.Millisecond
	longest = 2 * time.Second
	// maxPause bounds the rest after a pass, which otherwise lasts as long as the pass did.
	maxPause = 30 * time.Second

	checkInterval = 5 * time.Second
	saveInterval  = 30 * time.Second
	// lastPass is how long a stopping agent spends on the changes that wait.
	lastPass = time.Second
)

// worker owns the index, and does all the reading of files.
type worker struct {
	*Sensor
	// attachment is the current one, or the last.
	*attachment
	index  *index
	store  store
	buffer []byte

	// indexed is what the index has a complete picture of.
	indexed *scope
	layout  layout
	// marked is how many marks the last scan left.
	marked int
	// doubtful is set until every file has been read: times prove nothing of an agent's absence.
	doubtful bool
	// catchingUp is set until the attachment's first scan is over.
	catchingUp bool
	// unsaved is set if the stored index is behind, and unstored is why it could not be written.
	unsaved  bool
	unstored error
	// unreadable is set while a file that could not be read keeps a gap open.
	unreadable bool

	rested, scanned, checked, saved time.Time
}

// Run implements [sensor.Sensor].
func (s *Sensor) Run(ctx context.Context) {
	select {
	case <-s.covered:
	case <-ctx.Done():
		return
	}
	w := &worker{Sensor: s, store: store{path: filepath.Join(s.Dir, indexName)}, buffer: make([]byte, 128<<10), doubtful: true}
	for ctx.Err() == nil {
		select {
		case proved := <-s.shifts:
			w.serve(ctx, proved)
		case <-ctx.Done():
		}
	}
	if w.index == nil {
		return
	}
	// What this leaves is not in the index, and so is found by the next agent's scan.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastPass)
	defer cancel()
	if last := s.queue.take(); len(last.bursts) > 0 {
		w.attachment, last.scan = &attachment{}, false
		w.pass(ctx, last)
	}
	if w.save(); w.unstored != nil {
		s.Log.Warn("the next agent will report the latest changes to files again", "error", w.unstored)
	}
}

// serve works for as long as a reader does.
func (w *worker) serve(ctx context.Context, current *shift) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(current.reading, cancel)()
	defer w.busy.Store(nil)

	if w.attachment, w.catchingUp = current.attachment, true; w.index == nil {
		w.load()
	}
	w.gaps.raise(indexing(), time.Time{})
	w.queue.change(func() { w.queue.scan = true })
	defer w.closeLineage()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		switch due := w.due(); {
		case !due.After(now):
			taken := w.queue.take()
			taken.scan = taken.scan || now.Sub(w.scanned) >= w.ScanInterval
			first := w.catchingUp
			if w.pass(ctx, taken); !first {
				w.rested = time.Now().Add(min(time.Since(now), maxPause))
			}
		default:
			w.busy.Store(nil)
			timer.Reset(time.Until(instant.Earliest(due, w.checked.Add(checkInterval))))
			select {
			case <-timer.C:
			case <-w.queue.news:
			case <-ctx.Done():
			}
		}
		if ctx.Err() == nil && time.Since(w.checked) >= checkInterval {
			w.check(ctx)
		}
		if time.Since(w.saved) >= saveInterval && !w.catchingUp {
			w.save()
		}
	}
}

// due is when the next pass is to begin.
func (w *worker) due() time.Time {
	due := w.scanned.Add(w.ScanInterval)
	switch next, size, _ := w.queue.peek(); {
	case size > 0:
		due = instant.Earliest(due, next.last.Add(quiet), next.first.Add(longest))
	case next.scan:
		due = time.Time{}
	}
	return instant.Latest(due, w.rested)
}

// step shows the canary that the worker is not stuck.
func (w *worker) step() { w.busy.Store(new(time.Now())) }

func (w *worker) pass(ctx context.Context, taken batch) {
	w.step()
	began := time.Now()
	t, err := openTree(string(w.root()))
	if err != nil {
		w.gaps.raise(coverage.Cause{Reason: coverage.ScanFailed, Message: err.Error()}, time.Time{})
		taken.scan, w.unreadable = true, true
		w.queue.finish(taken)
		instant.Sleep(ctx, checkInterval)
		return
	}
	defer t.close()
	p := &pass{
		worker: w, ctx: ctx, tree: t, batch: taken, troubles: troubles{}, seen: map[string]*entry{}, linked: map[uint64]*burst{},
		walked: map[string]bool{}, unread: map[string]bool{}, unwatched: map[string]bool{}, folders: map[handle]string{},
	}
	sweep := func() {}
	if taken.scan {
		if w.beginScan(p); w.group != nil {
			sweep = w.group.places.renew()
			clear(w.group.noise.doors)
		}
	}
	left := p.run()
	if w.queue.finish(left); ctx.Err() != nil {
		return
	}

	if w.index.Partial = p.overfull || w.index.Partial && !taken.scan; p.overfull {
		p.troubles.add(coverage.ScanSkipped, "the folders hold more than the %d files of --integrity-max-files", w.MaxFiles)
	}
	for reason, trouble := range p.troubles {
		w.gaps.raise(trouble.cause(reason), time.Time{})
	}
	if w.unreadable = p.troubles[coverage.ScanFailed] != nil || w.unreadable && !taken.scan; taken.scan {
		sweep()
		w.endScan(p, began)
	}
}

func (w *worker) beginScan(p *pass) {
	w.openLineage()
	var err error
	if w.layout, err = readLayout(w.root(), p.tree, w.Folders, w.Exclude); err != nil {
		p.troubles.add(coverage.ScanFailed, "%v", err)
	}
	watched := newScope(w.layout.roots, w.Exclude)
	w.scope.Store(watched)
	maps.DeleteFunc(w.index.files, func(file string, _ *entry) bool { return !watched.has(file) })

	// A folder is new by its name. One that was missing, or led elsewhere, has had its files created.
	var names, roots []string
	for i, folder := range w.Folders {
		if slices.Contains(w.index.Folders, folder) {
			names, roots = append(names, folder), append(roots, w.layout.roots[i])
		}
	}
	w.index.Folders, w.index.Exclude = names, slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.index.Exclude, w.Exclude))))
	w.indexed = newScope(roots, w.index.Exclude)
}

func (w *worker) endScan(p *pass, began time.Time) {
	w.index.Folders, w.index.Exclude, w.index.Scanned, w.indexed = w.Folders, w.Exclude, began, w.scope.Load()
	w.scanned, w.checked, w.marked = time.Now(), began, w.countMarks()
	if w.catchingUp {
		w.unsaved = true
		w.save()
	}
	w.doubtful, w.catchingUp = false, false
	for _, reason := range []coverage.Reason{coverage.FolderMissing, coverage.ScanOnly, coverage.ScanSkipped, coverage.ScanFailed, coverage.AttachedLate} {
		if p.troubles[reason] == nil && (reason != coverage.ScanFailed || w.unstored == nil) {
			w.gaps.resolve(reason)
		}
	}
	w.regain()
	w.work.scanned.Add(1)
}

// countMarks is -1 if they cannot be counted, which differs from any count.
func (w *worker) countMarks() int {
	if w.group == nil {
		return 0
	}
	count, err := w.group.marks()
	if err != nil {
		return -1
	}
	return count
}

// check asks for a scan if the folders are no longer what the last one marked.
func (w *worker) check(ctx context.Context) {
	w.step()
	since := w.checked
	w.checked = time.Now()
	t, err := openTree(string(w.root()))
	if err == nil {
		now, _ := readLayout(w.root(), t, w.Folders, w.Exclude) // with no mounts it differs, and the scan tells why
		if w.group != nil {
			w.group.muteNoise(t)
		}
		t.close()
		if now.equal(w.layout) && w.countMarks() >= w.marked {
			return
		}
	}
	if w.group != nil {
		ctx, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		_ = w.group.sync(ctx) // without it, there is a gap that an event would have spared
	}
	w.queue.change(func() {
		if !w.queue.scan && w.group != nil {
			w.Ledger.Record(key(), coverage.Cause{Reason: coverage.UnobservedRoute, Message: "a mount or a link has changed what is in the folders"}, since, time.Time{})
		}
		w.queue.scan = true
	})
}

// openLineage tries again at each scan. Its failure costs nothing until a process has ended too soon.
func (w *worker) openLineage() {
	if last := w.lineage.Load(); w.group != nil && (last == nil || last.err != nil) {
		opened, err := w.Lineage()
		if w.lineage.Store(&lineage{opened, err}); err != nil && last == nil {
			w.Log.Warn("a process that changes a file and ends at once will be a gap", "error", err)
		}
	}
}

func (w *worker) closeLineage() {
	if last := w.lineage.Swap(nil); last != nil && last.err == nil {
		last.Close()
	}
}
