package integrity

import (
	"maps"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// places gives the paths of the handles in events. It follows the events in their order, so it knows
// the path that a file had then, and that of a folder which is gone by now. Scans correct it.
type places struct {
	limit int

	mu       sync.Mutex
	byHandle map[handle]agedPlace
	age      uint32
}

type agedPlace struct {
	place
	age uint32
}

func newPlaces(limit int) *places { return &places{limit: limit, byHandle: map[handle]agedPlace{}} }

// put returns false if there is no room.
func (p *places) put(file handle, at place) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.byHandle[file]; !known && len(p.byHandle) >= p.limit {
		return false
	}
	p.byHandle[file] = agedPlace{at, p.age}
	return true
}

// drop forgets a file, unless it is known by another name than the one given.
func (p *places) drop(file handle, at place) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byHandle[file].place == at {
		delete(p.byHandle, file)
	}
}

// path is empty for a place that is in no known folder.
func (p *places) path(at place) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var names []string
	// Renames that are read late can make a loop, until the folders are walked.
	for known := at.folder != ""; known && len(names) < unix.PathMax/2; {
		if at.folder == "" {
			names = append(names, at.name)
			slices.Reverse(names)
			return path.Join(names...)
		}
		var above agedPlace
		if above, known = p.byHandle[at.folder]; known {
			names, at = append(names, at.name), above.place
		}
	}
	return ""
}

// renew returns a function that forgets all that has not been put in between.
func (p *places) renew() (sweep func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.age++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		maps.DeleteFunc(p.byHandle, func(_ handle, at agedPlace) bool { return at.age != p.age })
	}
}
