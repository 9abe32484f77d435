package integrity

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

// anchor has events reach the reader for the folders above a root, and reports whether the root is
// there. If it is not, it marks the file system on which it would appear.
func (p *pass) anchor(root string) (exists bool) {
	nearest := true
	for file := range upwards(root) {
		n, err := p.tree.find(file)
		if err != nil {
			exists = exists || file == root && !isAbsent(err)
			continue
		}
		exists = exists || file == root
		if p.group != nil && n.handle != "" && file != root {
			p.group.places.put(n.handle, place{name: file})
			if !exists && nearest {
				_ = p.mark(n) // the check of the layout finds the folder too
			}
		}
		nearest = false
		n.close()
	}
	return exists
}

// mark returns why the changes on a node's file system are not announced, if they are not.
func (p *pass) mark(n *node) error {
	switch on := n.on; {
	case p.group == nil:
		return p.ungrouped
	case !on.tried:
		on.tried = true
		if err := p.group.mark(n.fd); err != nil {
			on.unmarked = fmt.Errorf("fanotify refuses its file system: %w", err)
		} else if on.remote() {
			on.unmarked = errors.New("its file system can be changed from elsewhere")
		}
	}
	return n.on.unmarked
}

// watch has the changes of a file announced from now on, or says why they cannot be.
func (p *pass) watch(file string, n *node, folder handle) error {
	err := p.mark(n)
	if p.group == nil || n.handle == "" {
		return err
	}
	if p.group.noise.muted[n.handle] {
		err = errors.Join(err, p.group.unmute())
	}
	if n.isFolder() {
		if p.group.noise.doors[n.handle[:fsidSize]] == "" {
			p.group.noise.doors[n.handle[:fsidSize]] = file
		}
		if first, again := p.folders[n.handle]; again && first != file && p.handleAt(first) == n.handle {
			return fmt.Errorf("it is also mounted at %s, which gets its events", text.Safe(first))
		}
		p.folders[n.handle] = file
	}
	at := place{folder, path.Base(file)}
	if folder == "" {
		at.name = file
	}
	if !p.group.places.put(n.handle, at) {
		return errors.New("there is no room to keep track of it")
	}
	return err
}

// handleAt is empty if there is none to be had.
func (p *pass) handleAt(file string) handle {
	n, err := p.tree.find(file)
	if err != nil {
		return ""
	}
	defer n.close()
	return n.handle
}

// look adds a path to what has been seen, with all below it if deep is set or it is a new folder.
func (p *pass) look(file string, deep bool) {
	var folder handle
	if file != "/" && p.scope.Load().rootOf(file) != file {
		folder = p.handleAt(path.Dir(file))
	}
	p.visit(file, folder, deep)
}

// visit holds no descriptor while it is below a folder. A folder is watched before it is listed, so
// each name in it is either listed or announced.
func (p *pass) visit(file string, folder handle, deep bool) {
	if p.walked[file] || p.ctx.Err() != nil {
		return
	}
	p.step()
	was := p.index.files[file]
	n, err := p.tree.find(file)
	if err != nil {
		if !isAbsent(err) {
			p.fail(file, err)
		} else if p.seen[file] = nil; was.isFolder() {
			p.walked[file] = true
		}
		return
	}
	if _, again := p.seen[file]; was == nil && !again {
		if p.added++; p.added > p.MaxFiles && p.batch.bursts[file] == nil {
			p.overfull = true
			n.close()
			return
		}
	}
	names := p.enter(file, n, folder, deep || was == nil || was.ID != n.ID)
	n.close()
	for _, name := range names {
		if below := path.Join(file, name); !p.scope.Load().excludes(below) {
			p.visit(below, n.handle, true)
		}
	}
}

// enter records a file, and returns the names in it that are to be visited.
func (p *pass) enter(file string, n *node, folder handle, deep bool) []string {
	if n.on.pseudo() {
		if p.unread[file] = true; p.scope.Load().rootOf(file) == file {
			p.troubles.add(coverage.ScanSkipped, "%s is on one of the kernel's own file systems, which are not read", text.Safe(file))
		}
		return nil
	}
	if p.seen[file] = n.entry; n.linked {
		p.linked[n.ID] = join(p.linked[n.ID], p.batch.bursts[file])
	}
	if err := p.watch(file, n, folder); err != nil && !under(p.unwatched, file) {
		p.unwatched[file] = true
		p.troubles.add(coverage.ScanOnly, "%s is only scanned: %v", text.Safe(file), err)
	}

	if !deep || !n.isFolder() && !p.index.files[file].isFolder() {
		return nil
	}
	if p.walked[file] = true; !n.isFolder() {
		return nil
	}
	names, all, err := n.names(p.MaxFiles)
	switch {
	case err != nil && !isAbsent(err):
		p.fail(file, err)
	case err == nil && !all:
		p.overfull, p.unread[file] = true, true
	}
	return names
}

// fail leaves a path, and all below it that was not seen, as the index has it.
func (p *pass) fail(file string, err error) {
	p.unread[file] = true
	p.work.failed.Add(1)
	reason := coverage.ScanFailed
	if errors.Is(err, unix.ENAMETOOLONG) {
		reason = coverage.ScanSkipped
	}
	p.troubles.add(reason, "%s cannot be read: %v", text.Safe(file), err)
}

// under reports whether a path, or a folder above it, is in a set.
func under(set map[string]bool, file string) bool {
	if len(set) > 0 {
		for step := range upwards(file) {
			if set[step] {
				return true
			}
		}
	}
	return false
}
