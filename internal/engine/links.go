package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
)

// cgroupHooks returns the programs that go on a subject's cgroup. DNS is first, so that names are
// being learned by the time that they are asked for. Traffic is last, and is not pinned.
func cgroupHooks() []bpf.Hooks {
	return []bpf.Hooks{bpf.DNS, bpf.Cgroup, bpf.Protocols, bpf.Ingress, bpf.Traffic}
}

func (s *Subject) linksOf(hooks bpf.Hooks) *bpf.Links {
	return &s.links[slices.Index(cgroupHooks(), hooks)]
}

// link gives the subject's cgroup some programs, if their source is up and it needs them.
func (e *Engine) link(s *Subject, hooks bpf.Hooks) error {
	if len(s.rules.hookedBy(hooks)) == 0 {
		return s.linksOf(hooks).Remove()
	}
	source := e.attached[map[bpf.Hooks]coverage.Source{
		bpf.DNS: coverage.DNSQuery, bpf.Cgroup: coverage.EgressObserve, bpf.Protocols: coverage.EgressObserve, bpf.Ingress: coverage.IngressObserve,
		bpf.Traffic: coverage.NetworkFlows,
	}[hooks]]
	if source == nil {
		return nil
	}
	programs := source.perCgroup()[hooks]
	if programs == nil {
		return fmt.Errorf("the %s programs are not loaded, since no policy needed them at the start", hooks)
	}
	added, err := programs.Attach(string(s.opts.Cgroup), s.linksOf(hooks))
	if !s.isCanary && (added || e.unheld) {
		err = errors.Join(err, e.hold())
	}
	return err
}
