package container

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/internal/cgroup"
)

// agentCgroup names the cgroup that an agent moves to if it finds others in its own.
const agentCgroup = "sightline-agent"

// Host returns the root cgroup, and those below it that are no part of the host: the tops of the
// pods' trees, which may not be there yet, and this process's own. So that the last leaves out
// nothing else, this process may be moved to a new one.
func (h Hierarchy) Host() (root cgroup.Group, except []cgroup.Group, err error) {
	if root, err = h.root(); err != nil {
		return "", nil, err
	}
	own, err := h.Own()
	if err != nil {
		return "", nil, err
	}
	except = []cgroup.Group{root.Child("kubepods"), root.Child("kubepods.slice")}
	top, inPod := podsAbove(root, own)
	if !inPod {
		top, err = seclude(root, own)
	}
	if !slices.Contains(except, top) {
		except = append(except, top)
	}
	return root, except, err
}

// podsAbove returns the top of the pods' tree that a cgroup is in, wherever the kubelet has put it.
func podsAbove(root, group cgroup.Group) (cgroup.Group, bool) {
	at := root
	for name := range strings.SplitSeq(strings.TrimPrefix(string(group), string(root)), "/") {
		if at = at.Child(name); name == "kubepods" || strings.HasSuffix("-"+name, "-kubepods.slice") {
			return at, true
		}
	}
	return "", false
}

// seclude returns a cgroup that holds this process alone. That of a service already does.
func seclude(root, own cgroup.Group) (cgroup.Group, error) {
	pids, err := own.Processes()
	if err != nil || own != root && len(pids) == 1 || filepath.Base(string(own)) == agentCgroup {
		return own, err
	}
	alone := own.Child(agentCgroup)
	if err = alone.Create(); err == nil {
		err = alone.Add(os.Getpid())
	}
	if err != nil {
		return "", fmt.Errorf("move the agent out of the host: %w", err)
	}
	return alone, nil
}
