package bpf

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target amd64,arm64 -tags linux -output-stem lineage -no-global-types lineage c/lineage.c -- -O2 -g -mcpu=v3 -Wall -Werror -Wno-visibility

// Lineage describes the last 4,096 processes of the machine to fork, exec or end, whether or not they
// still run. It shares nothing with a [Kernel], and is never pinned.
type Lineage struct {
	lives *ebpf.Map
	links []link.Link
}

// Life is a process as it was at its last fork or exec.
type Life struct {
	Process
	// Began is when that was, on CLOCK_BOOTTIME, and Earlier is the program that an exec replaced.
	Began   time.Duration
	Earlier string
}

// life is struct life of lineage.c.
type life struct {
	Earlier [256]byte
	Record  cRecord
	Data    [1024 + 8*24]byte
}

// OpenLineage starts to keep descriptions.
func OpenLineage() (*Lineage, error) {
	spec, err := lineageSpec()
	if err != nil {
		return nil, err
	}
	// Only what these refer to is created.
	var loaded struct {
		Fork  *ebpf.Program `ebpf:"note_fork"`
		Exec  *ebpf.Program `ebpf:"note_exec"`
		Exit  *ebpf.Program `ebpf:"note_exit"`
		Lives *ebpf.Map     `ebpf:"lives"`
	}
	if err := spec.LoadAndAssign(&loaded, nil); err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}
	l := &Lineage{lives: loaded.Lives}
	for _, program := range []*ebpf.Program{loaded.Exit, loaded.Exec, loaded.Fork} {
		if err == nil {
			var attached link.Link
			if attached, err = link.AttachTracing(link.TracingOptions{Program: program}); err == nil {
				l.links = append(l.links, attached)
			}
		}
		program.Close()
	}
	if err != nil {
		l.Close()
		return nil, fmt.Errorf("attach: %w", err)
	}
	return l, nil
}

func lineageSpec() (*ebpf.CollectionSpec, error) {
	spec, err := loadLineage()
	if err != nil {
		return nil, err
	}
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	spec.Maps["scratches"].MaxEntries = uint32(2*cpus) + uint32(cLimitSCRATCH_TRIES)

	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil {
		return nil, fmt.Errorf("find pid namespace: %w", err)
	}
	if namespace.Ino != initialPIDNamespace {
		spec.Maps["settings"].Contents = []ebpf.MapKV{{Key: uint32(0), Value: &cSettings{PidNamespace: uint32(namespace.Ino)}}}
	}
	for _, program := range spec.Programs {
		keepReads(program.Instructions)
	}
	return spec, spec.Variables["can_read_kernel"].Set(!isLockedDown())
}

// Find returns the latest process to have had a pid.
func (l *Lineage) Find(pid uint32) (Life, error) {
	var found life
	if err := l.lives.Lookup(&pid, &found); errors.Is(err, ebpf.ErrKeyNotExist) {
		return Life{}, errors.New("it is not among the latest processes")
	} else if err != nil {
		return Life{}, err
	}
	r := &found.Record
	size := int(r.ProgramLen) + int(r.ArgsLen) + int(r.Parents)*len(bytesOf(&cParent{}))
	event, err := decode(append(bytes.Clone(bytesOf(r)), found.Data[:min(size, len(found.Data))]...))
	earlier, _, _ := bytes.Cut(found.Earlier[:], []byte{0})
	return Life{Process: event.Process, Began: event.Boot, Earlier: string(earlier)}, err
}

// Close detaches the programs. Find fails after it.
func (l *Lineage) Close() {
	for _, attached := range l.links {
		attached.Close()
	}
	l.lives.Close()
}
