package bpf

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"
)

// ErrFull reports that a map has no room. Nothing of what did not fit is left in force.
var ErrFull = errors.New("no room")

const initialPIDNamespace = 0xeffffffc // PROC_PID_INIT_INO

// Kernel holds the maps that all programs share. It is safe for concurrent use.
type Kernel struct {
	spec                  *ebpf.CollectionSpec // without its programs, which take megabytes
	maps                  *ebpf.Collection
	barrier, barrierInner *ebpf.Map
	secret                cSecret
	object                shared[ebpf.CollectionSpec]
	types                 shared[btf.Cache] // the kernel's
	names                 bool
	traits                [SyscallSlots]uint8

	mu         sync.Mutex
	settings   cSettings
	tallies    shelves[cTally]
	headers    shelves[cTable]     // of the tables
	subjects   map[uint32]*Subject // by tally slot
	tables     map[digest]*table
	tableIDs   map[uint32]bool
	generation uint32
	// departed holds the cgroups whose names the next audit forgets, and lessons is how many names it kept.
	departed map[uint64]bool
	lessons  int
	// optional holds the maps that only some hooks use, from when those are first loaded.
	optional map[string]*ebpf.Map
	half     uint8 // of the counts of traffic, which the programs write to
}

// Options configures a Kernel.
type Options struct {
	// Pins, if set, gives the maps whose contents outlive a process: open flows, names and the marks on tasks.
	Pins *Pins
	// NoNames and NoProtocols promise that the DNS and the Protocols hooks will not be loaded, which
	// spares their memory. With NoNames, the Cgroup hooks load sooner and know no address by a name.
	NoNames, NoProtocols bool
	// Syscalls names each of the [SyscallSlots]. The hooks Syscalls, Capable and Linking need it.
	Syscalls []string
}

// Open creates the maps. It loads no program and needs no kernel BTF.
func Open(opts Options) (*Kernel, error) {
	k := &Kernel{
		names:    !opts.NoNames,
		departed: map[uint64]bool{},
		traits:   traitsOf(opts.Syscalls),
		optional: map[string]*ebpf.Map{},
		subjects: map[uint32]*Subject{},
		tables:   map[digest]*table{},
		tableIDs: map[uint32]bool{},
	}
	object, err := k.object.get(loadC)
	if err != nil {
		return nil, err
	}
	spec := new(*object)
	k.spec, spec.Programs = spec, nil
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	spec.Maps["scratches"].MaxEntries = uint32(2*cpus) + uint32(cLimitSCRATCH_TRIES)
	if opts.NoNames {
		spec.Maps["lessons"].MaxEntries, spec.Maps["questions"].MaxEntries, spec.Maps["udp_origins"].MaxEntries = 1, 1, 1
		spec.Maps["dns_ring"].MaxEntries = uint32(os.Getpagesize())
	}
	if opts.NoProtocols {
		spec.Maps["exchanges"].MaxEntries = 1
	}

	// Flows keep their marks from one process to the next, so each has generations of its own.
	if err := binary.Read(rand.Reader, binary.NativeEndian, &k.generation); err != nil {
		return nil, fmt.Errorf("draw a generation: %w", err)
	}
	k.generation += opts.Pins.place() - k.generation%maxSets
	if err := k.createMaps(opts.Pins); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *Kernel) createMaps(pins *Pins) (err error) {
	common := k.copySpec("", nil)
	common.Variables = nil
	maps.DeleteFunc(common.Maps, func(name string, _ *ebpf.MapSpec) bool { return strings.HasPrefix(name, ".rodata") })
	tallies, headers := plainShelves(common.Maps["tallies"]), plainShelves(common.Maps["tables"])
	adopted := pins.adopt(common)
	defer (&ebpf.Collection{Maps: adopted}).Close()
	if k.maps, err = ebpf.NewCollectionWithOptions(common, ebpf.CollectionOptions{MapReplacements: adopted}); err != nil {
		return fmt.Errorf("create maps: %w", err)
	}

	k.tallies = shelves[cTally]{what: "subjects", outer: k.maps.Maps["tallies"], spec: tallies}
	k.headers = shelves[cTable]{what: "rule tables", outer: k.maps.Maps["tables"], spec: headers}

	inner := &ebpf.MapSpec{Name: "barrier_inner", Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1}
	if k.barrierInner, err = ebpf.NewMap(inner); err == nil {
		k.barrier, err = ebpf.NewMap(&ebpf.MapSpec{Name: "barrier", Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: 1, InnerMap: inner})
	}
	if err != nil {
		return fmt.Errorf("create barrier: %w", err)
	}

	if err := binary.Read(rand.Reader, binary.NativeEndian, &k.secret.Key); err != nil {
		return fmt.Errorf("make hash keys: %w", err)
	}
	if err := k.maps.Maps["secret"].Put(uint32(0), &k.secret); err != nil {
		return fmt.Errorf("store hash keys: %w", err)
	}

	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil {
		return fmt.Errorf("find pid namespace: %w", err)
	}
	if namespace.Ino != initialPIDNamespace {
		k.settings.PidNamespace = uint32(namespace.Ino)
	}
	return k.storeSettings()
}

// storeSettings also draws a new salt, which makes the kernel forget which cgroups are in no subject,
// and which peers break no rule.
func (k *Kernel) storeSettings() error {
	if err := binary.Read(rand.Reader, binary.NativeEndian, &k.settings.Salt); err != nil {
		return fmt.Errorf("make salt: %w", err)
	}
	k.settings.Booted = uint64(booted())
	if err := k.maps.Maps["settings"].Put(uint32(0), &k.settings); err != nil {
		return fmt.Errorf("store settings: %w", err)
	}
	return nil
}

// uptime reads CLOCK_BOOTTIME, which the programs go by.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for a clock that does not exist
	return time.Duration(now.Nano())
}

// booted is what turns that clock into Unix time, by which exceptions lapse.
func booted() time.Duration { return time.Duration(time.Now().UnixNano()) - uptime() }

// forgetVerdicts returns once no program goes by what the maps held before.
func (k *Kernel) forgetVerdicts() error { return errors.Join(k.storeSettings(), k.wait()) }

// wait returns once every program that is running now has finished. The kernel promises that of
// an update to a map of maps.
func (k *Kernel) wait() error {
	if err := k.barrier.Put(uint32(0), k.barrierInner); err != nil {
		return fmt.Errorf("wait for running programs: %w", err)
	}
	return nil
}

// Close releases the maps. Programs that are still attached keep working.
func (k *Kernel) Close() {
	if k.maps != nil {
		k.maps.Close()
	}
	(&ebpf.Collection{Maps: k.optional}).Close()
	k.tallies.close()
	k.headers.close()
	k.barrier.Close()
	k.barrierInner.Close()
}

// each calls visit for every entry of a map, reading in batches.
func each[K, V comparable](m *ebpf.Map, visit func(K, V)) error {
	const batch = 128
	keys, values := make([]K, batch), make([]V, batch)
	var cursor ebpf.MapBatchCursor
	for {
		n, err := m.BatchLookup(&cursor, keys, values, nil)
		last := errors.Is(err, ebpf.ErrKeyNotExist)
		if err != nil && !last {
			return fmt.Errorf("read %s: %w", m, err)
		}
		for i := range n {
			visit(keys[i], values[i])
		}
		if last {
			return nil
		}
	}
}

// remove deletes a key that may be gone already.
func remove[K comparable](m *ebpf.Map, key K) error {
	if err := m.Delete(&key); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return fmt.Errorf("delete from %s: %w", m, err)
	}
	return nil
}
