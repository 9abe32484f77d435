package bpf

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
)

// ErrNoBTF reports that the kernel's type information cannot be read, which every program needs.
var ErrNoBTF = errors.New("no usable kernel BTF")

// Hooks names a set of programs that work together.
type Hooks string

// The first three judge opens and execs, so only one of them should be attached.
const (
	LSM        Hooks = "lsm"
	FmodRet    Hooks = "fmod-ret"
	Tracepoint Hooks = "tracepoint"
	// Args describes the execs that one of those reports. Attach it after them.
	Args Hooks = "args"
	// Cgroup judges network operations, in the cgroups that it is attached to.
	Cgroup Hooks = "cgroup"
	// Protocols judges what their flows speak. It shares the ring of Cgroup.
	Protocols Hooks = "protocols"
	// DNS judges their questions, and learns from the answers the names that Cgroup goes by.
	DNS Hooks = "dns"

	// Syscalls sees every syscall, and Linking those that give a file a new name.
	Syscalls Hooks = "syscalls"
	Linking  Hooks = "linking"
	// Fexit and Capable see the capabilities that are granted, so only one of them should be attached.
	// Capable is a tracepoint of Linux 6.14.
	Fexit   Hooks = "fexit"
	Capable Hooks = "capable"
	// Ingress sees the flows that peers start, in the cgroups that it is attached to.
	Ingress Hooks = "ingress"
	// Traffic counts their packets. It has no ring: see [Kernel.TakeCounts].
	Traffic Hooks = "traffic"
)

// PerCgroup reports whether the programs are attached to each subject's cgroup.
func (h Hooks) PerCgroup() bool {
	return h == Cgroup || h == Protocols || h == DNS || h == Ingress || h == Traffic
}

func (h Hooks) programs() []string {
	return map[Hooks][]string{
		LSM:        {"lsm_open", "lsm_exec", "watch_fork", "watch_exec", "watch_move", "watch_mkdir"},
		FmodRet:    {"fmod_open", "fmod_exec", "watch_fork", "watch_exec", "watch_move", "watch_mkdir"},
		Tracepoint: {"trace_open", "trace_exec", "trace_ring", "watch_fork", "watch_exec", "watch_move", "watch_mkdir"},
		Args:       {"trace_args"},
		Cgroup:     {"connect4", "connect6", "sendmsg4", "sendmsg6", "egress", "ingress"},
		Protocols:  {"protocol_egress", "protocol_ingress", "protocol_close"},
		DNS:        {"dns_egress", "dns_ingress"},
		Syscalls:   {"trace_syscall"},
		Linking:    {"trace_link"},
		Fexit:      {"fexit_capable"},
		Capable:    {"trace_capable"},
		Ingress:    {"arrival", "departure"},
		Traffic:    {"bound4", "bound6", "count_sent", "count_received"},
	}[h]
}

// optionalMaps returns the maps that no other hooks use, with any ring first.
func optionalMaps() map[Hooks][]string {
	return map[Hooks][]string{
		Syscalls: {"syscall_ring"}, Linking: {"link_ring"}, Fexit: {"capability_ring"}, Capable: {"capability_ring"},
		Ingress: {"ingress_ring", "contacts"},
		Traffic: {"counts", "meters", "holdings", "talks", "servers", "profiles", "labels", "turn"}, // with the last, all are there
	}
}

// mapsFor returns all the maps that some hooks use, and creates those that are still missing.
func (k *Kernel) mapsFor(hooks Hooks) (map[string]*ebpf.Map, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := maps.Clone(k.maps.Maps)
	for _, name := range optionalMaps()[hooks] {
		if k.optional[name] == nil {
			created, err := ebpf.NewMap(k.spec.Maps[name])
			if err != nil {
				return nil, fmt.Errorf("create %s: %w", name, err)
			}
			k.optional[name] = created
		}
		all[name] = k.optional[name]
	}
	return all, nil
}

// LoadOptions says what to load.
type LoadOptions struct {
	Hooks Hooks
}

// Programs is a set of loaded programs.
type Programs struct {
	kernel *Kernel
	hooks  Hooks
	loaded *ebpf.Collection
	kinds  map[string]ebpf.AttachType
	links  *Links
}

// Load loads a set of programs and attaches those that are not for a cgroup. That they are attached
// does not mean that the kernel will run them.
func (k *Kernel) Load(opts LoadOptions) (*Programs, error) {
	lockdown := isLockedDown()
	if lockdown && (opts.Hooks == FmodRet || opts.Hooks == Tracepoint || opts.Hooks == Linking) {
		return nil, ErrLockdown
	}
	object, err := k.object.get(loadC)
	if err != nil {
		return nil, err
	}
	defer runtime.KeepAlive(object)
	cache, _ := k.types.get(func() (*btf.Cache, error) { return btf.NewCache(), nil })
	types, err := cache.Kernel()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoBTF, err)
	}

	used, err := k.mapsFor(opts.Hooks)
	if err != nil {
		return nil, err
	}
	spec, kinds := k.copySpec(opts.Hooks, object.Programs), map[string]ebpf.AttachType{}
	fitRingTracepoint(spec, types)
	for name, program := range spec.Programs {
		keepReads(program.Instructions)
		kinds[name] = program.AttachType
	}
	constants := spec.Variables
	if err := errors.Join(constants["can_read_kernel"].Set(!lockdown), constants["with_names"].Set(k.names), constants["traits"].Set(k.traits)); err != nil {
		return nil, err
	}
	loaded, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: used, Cache: cache})
	if err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}

	p := &Programs{kernel: k, hooks: opts.Hooks, loaded: loaded, kinds: kinds, links: &Links{}}
	if !opts.Hooks.PerCgroup() {
		_, err = p.attach(p.links, func(program *ebpf.Program, _ ebpf.AttachType) (link.Link, error) {
			if program.Type() == ebpf.LSM {
				return link.AttachLSM(link.LSMOptions{Program: program})
			}
			return link.AttachTracing(link.TracingOptions{Program: program})
		})
	}
	if err == nil {
		err = p.announce(1)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// copySpec leaves out the programs of all other hooks, which are most of what there is to copy, and their maps.
func (k *Kernel) copySpec(hooks Hooks, programs map[string]*ebpf.ProgramSpec) *ebpf.CollectionSpec {
	spec := *k.spec
	spec.Programs, spec.Maps = map[string]*ebpf.ProgramSpec{}, maps.Clone(spec.Maps)
	for _, name := range hooks.programs() {
		spec.Programs[name] = programs[name]
	}
	for _, names := range optionalMaps() {
		for _, name := range names {
			if !slices.Contains(optionalMaps()[hooks], name) {
				delete(spec.Maps, name)
			}
		}
	}
	return spec.Copy()
}

// fitRingTracepoint allows for io_uring's tracepoint having another name before 6.4, or for no io_uring.
func fitRingTracepoint(spec *ebpf.CollectionSpec, types *btf.Spec) {
	program := spec.Programs["trace_ring"]
	if program == nil {
		return
	}
	for _, name := range []string{"io_uring_submit_req", "io_uring_submit_sqe"} {
		if _, err := types.AnyTypeByName("btf_trace_" + name); err == nil {
			program.AttachTo = name
			return
		}
	}
	if _, err := types.AnyTypeByName("io_kiocb"); errors.Is(err, btf.ErrNotFound) {
		delete(spec.Programs, "trace_ring")
	}
}

// announce tells the exec programs whether descriptions will follow their events.
func (p *Programs) announce(attached uint32) error {
	if p.hooks != Args {
		return nil
	}
	p.kernel.mu.Lock()
	defer p.kernel.mu.Unlock()
	p.kernel.settings.TraceExecs = attached
	return p.kernel.storeSettings()
}

// Attach attaches programs that are [Hooks.PerCgroup] to the one in a folder. It adds to links those that
// they lack, and reports whether there were any. After an error, links holds what was attached.
func (p *Programs) Attach(cgroup string, links *Links) (bool, error) {
	return p.attach(links, func(program *ebpf.Program, kind ebpf.AttachType) (link.Link, error) {
		return link.AttachCgroup(link.CgroupOptions{Path: cgroup, Program: program, Attach: kind})
	})
}

func (p *Programs) attach(links *Links, how func(*ebpf.Program, ebpf.AttachType) (link.Link, error)) (added bool, _ error) {
	if len(links.byName) == len(p.loaded.Programs) {
		return false, nil
	}
	if links.byName == nil {
		links.byName = map[string]link.Link{}
	}
	for _, name := range slices.Sorted(maps.Keys(p.loaded.Programs)) { // so that a failure reads the same each time
		if links.byName[name] != nil {
			continue
		}
		attached, err := how(p.loaded.Programs[name], p.kinds[name])
		if err != nil {
			return added, fmt.Errorf("attach %s: %w", name, err)
		}
		links.byName[name], added = attached, true
	}
	return added, nil
}

// Links returns the links that Load made. Close closes them.
func (p *Programs) Links() *Links { return p.links }

// Misses returns how often the kernel skipped a program because it was already running on that CPU.
func (p *Programs) Misses() (uint64, error) {
	var misses uint64
	for name, program := range p.loaded.Programs {
		stats, err := program.Stats()
		if err != nil {
			return 0, fmt.Errorf("read statistics of %s: %w", name, err)
		}
		misses += stats.RecursionMisses
	}
	return misses, nil
}

// Close releases the programs. What Load attached is detached, unless it is pinned.
func (p *Programs) Close() error {
	err := p.announce(0)
	p.links.Close()
	p.loaded.Close()
	return err
}
