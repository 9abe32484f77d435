package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Host describes the one subject that holds all others: a root cgroup, less some of what is below it.
// A process that crosses its edge has not escaped, and is no runtime's.
type Host struct {
	// Root is the folder of its cgroup.
	Root string
	// Holes are the folders of the cgroups that it leaves out. One may be made later, or made again.
	// A subject in a hole is a subject like any other.
	Holes []string
}

// becomeHost comes before the subject's own entry, so that no hole is ever judged.
func (s *Subject) becomeHost(host *Host) error {
	if host == nil {
		return nil
	}
	k := s.kernel
	if k.settings.Host != 0 {
		return errors.New("another subject is the host")
	}
	s.host, s.entry.Role, k.settings.Host = host, uint32(cRoleROLE_HOST), s.entry.Cgroup
	if err := errors.Join(k.markTop(host.Root, s.entry.Cgroup), k.storeSettings()); err != nil {
		return err
	}
	for _, folder := range host.Holes {
		if _, err := k.leaveOut(folder); err != nil {
			return err
		}
	}
	return nil
}

// markTop tells the programs that will be attached to a cgroup that they are the host's. The kernel
// makes a cgroup's storage when the first program that names the map is attached, and then keeps it.
func (k *Kernel) markTop(folder string, cgroup uint64) error {
	top := k.maps.Maps["top"]
	idle, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "mark_top", Type: ebpf.CGroupSKB, License: "Dual BSD/GPL",
		Instructions: asm.Instructions{asm.LoadMapPtr(asm.R1, top.FD()), asm.Mov.Imm(asm.R0, 1), asm.Return()},
	})
	if err != nil {
		return fmt.Errorf("mark the host's cgroup: %w", err)
	}
	defer idle.Close()
	attached, err := link.AttachCgroup(link.CgroupOptions{Path: folder, Program: idle, Attach: ebpf.AttachCGroupInetEgress})
	if err != nil {
		return fmt.Errorf("mark the host's cgroup: %w", err)
	}
	defer attached.Close()
	return put(top, cgroup, uint64(1), "the mark on the host's cgroup")
}

// leaveOut makes a hole of the cgroup in a folder, and has the kernel do so for any that is made there.
// It reports whether there was one that was no hole.
func (k *Kernel) leaveOut(folder string) (added bool, _ error) {
	places, subjects := k.maps.Maps["holes"], k.maps.Maps["subjects"]
	var place cPlace
	var err error
	if place.Parent, err = cgroupIn(filepath.Dir(folder)); place.Parent == 0 {
		return false, err
	}
	for i, c := range []byte(filepath.Base(folder)) {
		place.Name[i] = int8(c) // no name of a file is longer
	}
	var last uint64
	if places.Lookup(&place, &last) != nil {
		if err := put(places, place, last, "cgroups that are left out of the host"); err != nil {
			return false, err
		}
	}

	id, err := cgroupIn(folder)
	hole := cSubject{Cgroup: id, Role: uint32(cRoleROLE_HOLE)}
	if id == 0 || holds(subjects, id, hole) {
		return false, err
	}
	return true, errors.Join(remove(subjects, last), put(subjects, id, hole, "subjects"),
		put(places, place, id, "cgroups that are left out of the host"))
}

// cgroupIn returns the id of the cgroup in a folder, or 0 if there is none.
func cgroupIn(folder string) (uint64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(folder, &stat); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("identify cgroup %s: %w", folder, err)
	}
	return stat.Ino, nil
}

// auditHoles puts back the holes that are missing, and returns what was wrong.
func (s *Subject) auditHoles() error {
	if s.host == nil {
		return nil
	}
	k := s.kernel
	var errs []error
	for _, folder := range s.host.Holes {
		added, err := k.leaveOut(folder)
		if errs = append(errs, err); added {
			errs = append(errs, fmt.Errorf("cgroup %s was taken for a part of the host", folder), k.storeSettings())
		}
	}
	if !holds(k.maps.Maps["top"], s.entry.Cgroup, uint64(1)) {
		errs = append(errs, errors.New("the mark on its cgroup was changed"), k.markTop(s.host.Root, s.entry.Cgroup))
	}
	return errors.Join(errs...)
}

// dropHoles undoes becomeHost. The subject's own entry must be gone.
func (s *Subject) dropHoles() error {
	if s.host == nil {
		return nil
	}
	k := s.kernel
	s.host, k.settings.Host = nil, 0
	errs := []error{k.storeSettings()}
	err := each(k.maps.Maps["holes"], func(place cPlace, id uint64) {
		errs = append(errs, remove(k.maps.Maps["subjects"], id), remove(k.maps.Maps["holes"], place))
	})
	return errors.Join(append(errs, err)...)
}
