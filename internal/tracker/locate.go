package tracker

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/container"
	"github.com/sightline-runtime/sightline/internal/rootfs"
)

const (
	// statusLag is how long a pod's status may say that a container runs after it has ended, and
	// crowdedLag is the same for a young one, which may be one of many that start at once.
	statusLag  = 10 * time.Second
	crowdedLag = time.Minute
	// resolveTimeout bounds the wait for a container's file systems, which it may control.
	resolveTimeout = 3 * time.Second

	maxRetryInterval = 10 * time.Second
)

// scan holds the cgroups of all containers, found at most once in a pass.
type scan struct {
	groups map[string]cgroup.Group
	err    error
	at     time.Time
}

func (t *Tracker) scanned() (map[string]cgroup.Group, error) {
	if t.cgroups.at.IsZero() {
		t.cgroups.at = time.Now()
		t.cgroups.groups, t.cgroups.err = t.opts.Cgroups.Scan()
	}
	return t.cgroups.groups, t.cgroups.err
}

// retry spaces out the attempts to find a container.
type retry struct {
	err      error
	next     time.Time
	interval time.Duration
}

// errNoCgroup is for a container that has no cgroup, or an empty one: it has ended, or cannot be seen.
var errNoCgroup = errors.New("no cgroup with a process in it has the container's id")

// locate finds a container unless that is done, or was tried too lately. It reports whether it tried.
func (t *Tracker) locate(c *instance) bool {
	if c.found != nil || time.Now().Before(c.retry.next) {
		return false
	}
	c.found, c.retry.err = t.find(c)
	c.retry.interval = min(max(2*c.retry.interval, minPassInterval), maxRetryInterval)
	c.retry.next = time.Now().Add(c.retry.interval)
	if c.found != nil {
		c.Cgroup = c.found.CgroupID
	}
	return true
}

func (t *Tracker) find(c *instance) (*container.Instance, error) {
	group, ok := t.opts.Cgroups.Lookup(c.cgroupsPath)
	if !ok {
		groups, err := t.scanned()
		if group, ok = groups[c.ID]; !ok && err != nil {
			return nil, err
		}
	}
	if ok {
		if found, err := container.Open(group); !errors.Is(err, container.ErrEnded) {
			return found, err
		}
	}
	return nil, fmt.Errorf("%w under %s", errNoCgroup, t.opts.Cgroups)
}

// unfound returns why a container cannot be armed. At first, a missing cgroup most likely means
// that it has ended already, which is no failure to attach.
func (c *instance) unfound() error {
	if errors.Is(c.retry.err, errNoCgroup) && (time.Since(c.seen) < statusLag || time.Since(c.Started) < crowdedLag) {
		return late("it ran before the agent could find its cgroup")
	}
	return c.retry.err
}

func late(why string) coverage.Cause {
	return coverage.Cause{Reason: coverage.AttachedLate, Message: "the container was not armed in time: " + why}
}

func (c *instance) release() {
	if c.found != nil {
		c.found.Close()
		c.found = nil
	}
}

// resolution is the paths of some rules being resolved in a container's root.
type resolution struct {
	chosen []*rules
	done   chan struct{}
	armed  rootfs.Armed // set before done is closed
	// awaited is set while the rules are in force as they are written, for want of the result.
	awaited bool
}

func (r *resolution) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// resolve returns the rules for a container that has been found, and whether their links have been
// followed. A file system that hangs costs one goroutine for its container, and one wait.
func (t *Tracker) resolve(c *instance, chosen []*rules) (_ rootfs.Armed, resolved bool) {
	set, r := setOf(chosen), c.resolution
	if r == nil || r.finished() && !slices.Equal(r.chosen, chosen) {
		r = &resolution{chosen: chosen, done: make(chan struct{})}
		c.resolution = r
		go func(root rootfs.Root) {
			defer close(r.done)
			r.armed = root.Arm(set)
		}(c.found.Root())

		timeout := time.NewTimer(resolveTimeout)
		defer timeout.Stop()
		select {
		case <-r.done:
		case <-timeout.C:
		}
	}
	if r.awaited = !r.finished() || !slices.Equal(r.chosen, chosen); r.awaited {
		return rootfs.AsWritten(set), false
	}
	// Rules lead to the same files in most containers, which can then share them.
	if reflect.DeepEqual(r.armed.Policies, t.lastResolved) { //nolint:govet // errors that are equal in all their parts are as good as the same
		r.armed.Policies = t.lastResolved
	}
	t.lastResolved = r.armed.Policies
	return r.armed, true
}
