package integrity

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/finding"
)

// change is one record to be.
type change struct {
	finding.Change
	difference
	// from is the path before a rename.
	from string
}

// judge turns differences, sorted by path, into changes. A file's ID tells a rename from a removal
// and a creation, so a scan finds renames too.
func judge(differences []difference, unindexed func(file string) bool) (changes []change) {
	replaced := func(d difference) bool { return d.before == nil || d.after == nil || d.before.ID != d.after.ID }
	departures := map[uint64]difference{}
	for _, d := range differences {
		if d.before != nil && replaced(d) {
			departures[d.before.ID] = d
		}
	}
	sources, moved := map[string]difference{}, map[string]bool{}
	for _, d := range differences {
		if d.after == nil || !replaced(d) {
			continue
		}
		if source, ok := departures[d.after.ID]; ok {
			sources[d.path], moved[source.path] = source, true
			delete(departures, d.after.ID)
		}
	}

	for _, d := range differences {
		if moved[d.path] {
			if d.before = nil; d.after == nil {
				continue
			}
		}
		source, renamed := sources[d.path]
		if !renamed {
			changes = append(changes, judgeInPlace(d, unindexed(d.path))...)
			continue
		}
		if d.burst == nil {
			d.burst = source.burst
		}
		// What moved with its folder needs no record of its own.
		if path.Base(d.path) != path.Base(source.path) || sources[path.Dir(d.path)].path != path.Dir(source.path) {
			changes = append(changes, change{finding.Renamed, difference{d.path, source.before, d.after, d.burst}, source.path})
		}
		if d.before == nil {
			d.before = source.before
		}
		changes = append(changes, compare(d)...)
	}
	return changes
}

func judgeInPlace(d difference, unindexed bool) []change {
	var did operations
	if d.burst != nil {
		did = d.did
	}
	one := func(what finding.Change) []change { return []change{{Change: what, difference: d}} }
	switch {
	case d.before != nil && d.after != nil:
		if d.after.format() != unix.S_IFREG {
			did &^= write // to a FIFO or a device
		}
		if changes := compare(d); len(changes) > 0 || did&^closing == 0 {
			return changes
		}
		return one(finding.Touched)
	case d.before != nil:
		return one(finding.Removed)
	case d.after == nil && did&(create|rename) != 0 && !d.moved && (!unindexed || did&create != 0):
		return one(finding.Transient)
	case d.after == nil && unindexed && did&structural != 0 && !d.moved:
		return one(finding.Removed)
	case d.after == nil:
		return nil
	case !unindexed || did&structural != 0:
		return one(finding.Created)
	case did&write != 0:
		return one(finding.Modified)
	case did&attributes != 0:
		return one(finding.Touched)
	default:
		return nil
	}
}

// compare gives a change for each way in which two entries differ, since each may be another process's work.
func compare(d difference) (changes []change) {
	add := func(what finding.Change, before, after *entry) {
		changes = append(changes, change{Change: what, difference: difference{d.path, before, after, d.burst}})
	}
	if d.before.format() != d.after.format() {
		add(finding.Removed, d.before, nil)
		add(finding.Created, nil, d.after)
		return changes
	}
	if !d.before.sameContent(d.after) {
		add(finding.Modified, d.before, d.after)
	}
	if d.before.Mode != d.after.Mode {
		add(finding.ModeChanged, d.before, d.after)
	}
	if d.before.UID != d.after.UID || d.before.GID != d.after.GID {
		add(finding.OwnerChanged, d.before, d.after)
	}
	return changes
}

// culprit is the process whose operations best explain the change.
func (c change) culprit() *actor {
	switch c.Change {
	case finding.Created, finding.Transient:
		return c.blame(create, rename, write)
	case finding.Removed:
		return c.blame(remove | rename)
	case finding.Renamed:
		return c.blame(rename)
	case finding.Modified:
		return c.blame(write|create|rename, closing)
	case finding.Touched:
		return c.blame(write | attributes | structural)
	default:
		return c.blame(attributes|create|rename, write)
	}
}
