package engine

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

const resolveTimeout = 2 * time.Second

var errUnresolved = errors.New("the paths that detection rules name are matched as they are written, since the file system does not answer")

// resolve follows the links in the paths that watches ask for. A file system that hangs costs one
// goroutine for its subject, and one wait.
func (s *Subject) resolve(opts SubjectOptions) (rootfs.Armed, watch.Set, error) {
	// Each path is a policy of its own, and so keeps its flags.
	var written policy.Set
	for _, w := range opts.Watches.Watches {
		for _, p := range w.Only.Paths {
			rules := policy.Rules[policy.Path]{Deny: []policy.Path{p.Path}}
			if w.Behavior == coverage.Exec {
				written = append(written, policy.Policy{Exec: rules})
			} else {
				written = append(written, policy.Policy{Open: rules})
			}
		}
	}
	if len(written) == 0 || opts.Root == "" {
		return opts.Rules, opts.Watches, nil
	}
	if s.resolving.Swap(true) {
		return opts.Rules, opts.Watches, errUnresolved
	}

	done := make(chan rootfs.Armed, 1)
	go func() {
		armed := opts.Root.Arm(written)
		s.resolving.Store(false)
		done <- armed
	}()
	select {
	case armed := <-done:
		maps.Copy(armed.Links, opts.Rules.Links)
		opts.Rules.Links = armed.Links
		return opts.Rules, withPaths(opts.Watches, armed.Policies), nil
	case <-time.After(resolveTimeout):
		return opts.Rules, opts.Watches, errUnresolved
	}
}

// withPaths puts in the place of each path in Only those that the next policy denies.
func withPaths(set watch.Set, resolved policy.Set) watch.Set {
	set.Watches = slices.Clone(set.Watches)
	for i, w := range set.Watches {
		var paths []watch.Path
		for _, written := range w.Only.Paths {
			for _, p := range slices.Concat(resolved[0].Open.Deny, resolved[0].Exec.Deny) {
				paths = append(paths, watch.Path{Path: p, Flags: written.Flags})
			}
			resolved = resolved[1:]
		}
		set.Watches[i].Only.Paths = paths
	}
	return set
}

// judgeLink resolves both ends of a link, and returns the watches that ask for either.
func (r *ruleset) judgeLink(event bpf.Event) (_ target, violated bpf.Mask, resolved bool) {
	kinds := [...]finding.LinkKind{bpf.LinkHard: finding.HardLink, bpf.LinkSymbolic: finding.SymbolicLink, bpf.LinkRename: finding.Rename}
	named, namedErr := r.locate(event.Path, false)
	old := event.OldPath
	if !path.IsAbs(old) {
		old = path.Dir(named) + "/" + old
	}
	// A link stands for what it leads to in the end, which need not exist or even be a path.
	source, sourceErr := r.locate(old, event.Link != bpf.LinkRename)
	if event.Link == bpf.LinkSymbolic {
		sourceErr = nil
	}

	at := target{text: canonical(named), link: finding.Link{Kind: kinds[event.Link], Source: canonical(source)}}
	rules, err := r.judged()
	return at, lookUp(rules.Link, at.text, "").Or(lookUp(rules.Link, at.link.Source, "")), errors.Join(namedErr, sourceErr, err) == nil
}

// locate resolves a path's folder, and with follow its last name too. After an error it is as it was given.
func (r *ruleset) locate(given string, follow bool) (string, error) {
	clean := path.Clean(given)
	if strings.HasPrefix(clean, "/proc/self/") { // which would be this process
		return clean, nil
	}
	folder, name := path.Split(strings.TrimRight(given, "/"))
	if follow {
		folder, name = given, ""
	}
	resolved, err := r.root.Resolve(folder)
	if err != nil {
		return clean, err
	}
	return path.Join(resolved, name), nil
}

func canonical(file string) string { return policy.Canonical(file, os.Getpid()) }

// originOf serves a script, whose inode the tracepoint backend cannot see. An overlay's root is made
// after its lower layers, so a file that has changed since is in the upper one.
func originOf(root rootfs.Root, file string) finding.Provenance {
	const wanted = unix.STATX_MNT_ID | unix.STATX_BTIME | unix.STATX_CTIME
	var system unix.Statfs_t
	var top, script unix.Statx_t
	err := errors.Join(unix.Statfs(root.Host("/"), &system),
		unix.Statx(unix.AT_FDCWD, root.Host("/"), 0, wanted, &top), unix.Statx(unix.AT_FDCWD, root.Host(file), 0, wanted, &script))
	at := func(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
	switch {
	case system.Type != unix.OVERLAYFS_SUPER_MAGIC:
		return finding.FromUnknown
	case err != nil, script.Mnt_id != top.Mnt_id: // what is gone again was not the image's either
		return finding.FromElsewhere
	case top.Mask&unix.STATX_BTIME == 0:
		return finding.FromUnknown
	case at(script.Ctime).After(at(top.Btime)):
		return finding.FromElsewhere
	default:
		return finding.FromImage
	}
}
