// Package container finds a running container on the node: its cgroup, its root and its processes.
package container

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
)

const (
	idLength = 64
	// maxDepth is as deep as the kernel programs look for a subject.
	maxDepth   = 31
	maxCgroups = 200_000
)

// Hierarchy is a mount of the node's whole cgroup2 hierarchy, or of a hybrid layout that has one.
type Hierarchy string

func (h Hierarchy) root() (cgroup.Group, error) {
	for _, folder := range []string{string(h), filepath.Join(string(h), "unified")} {
		var stat unix.Statfs_t
		if unix.Statfs(folder, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
			return cgroup.Group(folder), nil
		}
	}
	return "", coverage.Cause{Reason: coverage.KernelUnsupported, Message: fmt.Sprintf("%s is not a cgroup2 mount, and has none at unified", h)}
}

// Lookup returns the cgroup that a runtime's cgroupsPath stands for, if it is there.
func (h Hierarchy) Lookup(cgroupsPath string) (cgroup.Group, bool) {
	root, err := h.root()
	relative := expand(cgroupsPath)
	if err != nil || idIn(filepath.Base(relative)) == "" {
		return "", false
	}
	group := root.Child(filepath.Clean("/" + relative))
	_, err = group.ID()
	return group, err == nil
}

// expand turns the systemd driver's slice:prefix:id into a path. Each dash in a slice's name is a level.
func expand(cgroupsPath string) string {
	parts := strings.Split(cgroupsPath, ":")
	if len(parts) != 3 || strings.HasPrefix(cgroupsPath, "/") {
		return cgroupsPath
	}
	slice := strings.TrimSuffix(parts[0], ".slice")
	var path strings.Builder
	for i, c := range slice + "-" {
		if c == '-' && i > 0 {
			path.WriteString("/" + slice[:i] + ".slice")
		}
	}
	return path.String() + "/" + parts[1] + "-" + parts[2] + ".scope"
}

// idIn returns the id in the name of a container's cgroup, or "" for any other name. Runtimes put
// a prefix and perhaps ".scope" around it; CRI-O names the cgroup of its monitor that way too.
func idIn(name string) string {
	name = strings.TrimSuffix(name, ".scope")
	cut := strings.LastIndexAny(name, "-:") + 1
	prefix, id := name[:cut], name[cut:]
	if len(id) != idLength || strings.Trim(id, "0123456789abcdef") != "" || strings.Contains(prefix, "conmon") {
		return ""
	}
	return id
}

// Scan returns the cgroup of every container, by id. It does not look inside a pod's containers,
// which may be able to name cgroups as they like.
func (h Hierarchy) Scan() (map[string]cgroup.Group, error) {
	root, err := h.root()
	if err != nil {
		return nil, err
	}
	return scan(root)
}

func scan(root cgroup.Group) (map[string]cgroup.Group, error) {
	found := map[string]cgroup.Group{}
	err := walk(root, func(group cgroup.Group) (descend bool) {
		id := idIn(filepath.Base(string(group)))
		if id == "" {
			return true
		}
		found[id] = group
		// A node that is itself a container, as under kind, has its pods inside it.
		return !strings.Contains(strings.TrimPrefix(string(group), string(root)), "kubepods")
	})
	return found, err
}

// Own returns the cgroup of this process. In a cgroup namespace, /proc does not tell its full path.
func (h Hierarchy) Own() (own cgroup.Group, _ error) {
	root, err := h.root()
	if err != nil {
		return "", err
	}
	holds := func(group cgroup.Group) bool {
		if pids, _ := group.Processes(); slices.Contains(pids, os.Getpid()) { // one that has gone does not hold us
			own = group
		}
		return own != ""
	}
	if !holds(root) {
		err = walk(root, func(group cgroup.Group) bool { return own == "" && !holds(group) })
	}
	if own == "" {
		return "", errors.Join(fmt.Errorf("no cgroup under %s holds this process", root), err)
	}
	return own, nil
}

// walk visits the cgroups below root, breadth first.
func walk(root cgroup.Group, visit func(cgroup.Group) (descend bool)) error {
	level, seen := []cgroup.Group{root}, 0
	for range maxDepth {
		var next []cgroup.Group
		for _, parent := range level {
			children, err := parent.Children()
			if err != nil && !cgroup.IsGone(err) {
				return fmt.Errorf("scan cgroups: %w", err)
			}
			if seen += len(children); seen > maxCgroups {
				return fmt.Errorf("scan cgroups: there are more than %d", maxCgroups)
			}
			next = append(next, slices.DeleteFunc(children, func(child cgroup.Group) bool { return !visit(child) })...)
		}
		level = next
	}
	return nil
}
