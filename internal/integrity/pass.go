package integrity

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	// patience is how long a path that keeps being replaced can put its report off.
	patience = 10 * time.Second
	// syncTimeout bounds the wait for the reader, whose own failure the supervisor reports.
	syncTimeout = 10 * time.Second
)

// pass compares files with the index. Events only say where to look and whom to name: what has changed
// is always read from the files, so a lost, merged or late event cannot leave the index wrong.
type pass struct {
	*worker
	ctx   context.Context
	tree  *tree
	batch batch

	// seen has nil for a path with no file.
	seen map[string]*entry
	// All that is below a walked path has been seen, unless it is below an unread one too.
	walked, unread, unwatched map[string]bool
	folders                   map[handle]string
	// linked has what happened to each file with several names.
	linked map[uint64]*burst
	// added counts the paths that are not in the index, and overfull is set if some were left out.
	added    int
	overfull bool
	troubles troubles
}

// difference is a path that may have changed. Any of its three parts may be nil.
type difference struct {
	path          string
	before, after *entry
	*burst
}

// run returns what is left for the next pass. If the context ends first, that is the whole batch.
func (p *pass) run() (left batch) {
	p.survey()
	differences := p.differences()
	p.hash(differences)
	if p.ctx.Err() != nil {
		return p.batch
	}
	differences, left = p.settle(differences)
	p.report(judge(differences, p.unindexed))
	p.commit(differences)
	return left
}

func (p *pass) commit(differences []difference) {
	for _, d := range differences {
		if d.after == nil {
			delete(p.index.files, d.path)
		}
		// Were the agent's own writes a reason to save the index, each save would call for another.
		p.unsaved = p.unsaved || d.burst == nil || d.without(p.pid) != nil
	}
	for _, d := range differences {
		if d.after != nil && (d.before != nil || len(p.index.files) < p.MaxFiles) {
			p.index.files[d.path] = d.after
		} else if d.after != nil {
			p.overfull = true
		}
	}
}

func (p *pass) survey() {
	watched := p.scope.Load()
	if p.batch.scan {
		for _, root := range watched.roots {
			if !p.anchor(root) {
				p.troubles.add(coverage.FolderMissing, "%s does not exist", text.Safe(root))
			}
			p.look(root, true)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(p.batch.bursts)) {
		if _, seen := p.seen[file]; !seen && watched.has(file) && !under(p.unread, file) {
			p.look(file, p.batch.bursts[file].did&structural != 0)
		}
	}
	maps.DeleteFunc(p.linked, func(_ uint64, b *burst) bool { return b == nil || b.did&^structural == 0 })
	if len(p.walked) == 0 && len(p.linked) == 0 {
		return
	}
	for file, was := range p.index.files {
		switch _, seen := p.seen[file]; {
		case seen:
		case under(p.walked, file) && !under(p.unread, file):
			p.seen[file] = nil
		case p.linked[was.ID] != nil:
			p.look(file, false)
		}
	}
}

// differences are sorted by path, so a folder is ahead of what is in it.
func (p *pass) differences() (differences []difference) {
	room := p.MaxFiles - len(p.index.files)
	for file, now := range p.seen {
		d := difference{file, p.index.files[file], now, p.batch.at(file)}
		if now != nil && d.burst == nil && d.before != nil && d.before.ID == now.ID && d.before.Changed != now.Changed {
			d.burst = p.linked[now.ID]
		}
		switch {
		case d.before == nil && now == nil && d.burst == nil:
		case now != nil && d.burst == nil && d.before.vouchesFor(now) && (!p.doubtful || !now.hasContent()):
		default:
			if differences = append(differences, d); d.before != nil && now == nil {
				room++
			}
		}
	}
	slices.SortFunc(differences, func(a, b difference) int { return strings.Compare(a.path, b.path) })
	return slices.DeleteFunc(differences, func(d difference) bool {
		if d.before != nil || d.after == nil {
			return false
		}
		room--
		p.overfull = p.overfull || room < 0
		return room < 0 && p.batch.bursts[d.path] == nil
	})
}

// hash reads the files that differ. One that has only moved with its folder keeps its sum.
func (p *pass) hash(differences []difference) {
	departed := map[uint64]*entry{}
	for _, d := range differences {
		if d.before != nil && d.after == nil {
			departed[d.before.ID] = d.before
		}
	}
	for i := range differences {
		d := &differences[i]
		switch {
		case d.after == nil || !d.after.hasContent() || p.ctx.Err() != nil:
		case !p.doubtful && p.batch.bursts[d.path] == nil && departed[d.after.ID].vouchesFor(d.after):
			d.after = departed[d.after.ID]
		default:
			p.read(d)
		}
	}
}

func (p *pass) read(d *difference) {
	p.step()
	began := time.Now()
	n, err := p.tree.find(d.path)
	if err == nil {
		defer n.close()
	}
	switch {
	case isAbsent(err) || err == nil && (n.ID != d.after.ID || n.on.pseudo()):
		d.after.Unsettled = true // an event or the next scan tells what became of it
		return
	case err == nil && n.Size > p.MaxFileSize:
		d.after = n.entry
		return
	case err == nil:
		d.after, err = n.entry, n.hash(p.ctx, p.buffer, p.step)
	}
	if d.after.Unsettled = err != nil || !d.after.settledAt(began); err == nil {
		p.work.hashed.Add(1)
	} else if p.ctx.Err() == nil {
		p.fail(d.path, err)
	}
}

// settle holds back the differences that may be the work of events that came during the pass, so that
// no process is named for what another did. It returns the rest, and those events.
func (p *pass) settle(differences []difference) ([]difference, batch) {
	if p.group != nil && len(differences) > 0 {
		// A change shows in a file a moment before its event is queued.
		if slices.ContainsFunc(differences, func(d difference) bool { return d.burst == nil }) {
			instant.Sleep(p.ctx, quiet)
		}
		ctx, cancel := context.WithTimeout(p.ctx, syncTimeout)
		_ = p.group.sync(ctx) // without it, more changes are put down to the scan
		cancel()
	}
	later := p.queue.take()

	// Both ends of a rename wait if either does.
	waiting := map[uint64]bool{}
	contested := func(d difference) bool {
		newer := later.at(d.path)
		return newer != nil && (d.burst == nil || newer.did&structural != 0 && time.Since(d.first) < patience)
	}
	for _, d := range differences {
		for _, e := range []*entry{d.before, d.after} {
			if e != nil && contested(d) {
				waiting[e.ID] = true
			}
		}
	}
	var held batch
	settled := differences[:0]
	for _, d := range differences {
		switch {
		case !contested(d) && (d.before == nil || !waiting[d.before.ID]) && (d.after == nil || !waiting[d.after.ID]):
			if newer := later.bursts[d.path]; newer != nil {
				d.burst = join(newer, d.burst) // it may have had a part, and is named only if nobody else can be
				d.last = p.batch.last
			}
			settled = append(settled, d)
		case d.burst != nil:
			held.put(d.path, d.burst)
		case later.at(d.path) == nil:
			held.scan = true
		}
	}
	return settled, held.then(later)
}

// unindexed reports whether a file may have been at a path without being in the index.
func (p *pass) unindexed(file string) bool { return p.index.Partial || !p.indexed.has(file) }
