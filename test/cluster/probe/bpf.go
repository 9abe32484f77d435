package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
)

const hook = ebpf.AttachCGroupInetEgress

func loadAllowAll() (*ebpf.Program, error) {
	return ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "other_tool", Type: ebpf.CGroupSKB, AttachType: hook,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 1), asm.Return()},
	})
}

// occupy attaches without BPF_F_ALLOW_MULTI, so the kernel refuses others the hook with EPERM. With
// held false it detaches, for which the kernel takes any program to mean the hook's only one.
func occupy(cgroup string, held bool) error {
	dir, err := os.Open(cgroup)
	if err != nil {
		return err
	}
	defer dir.Close()
	program, err := loadAllowAll()
	if err != nil {
		return err
	}
	defer program.Close()
	if held {
		return link.RawAttachProgram(link.RawAttachProgramOptions{Target: int(dir.Fd()), Program: program, Attach: hook})
	}
	return link.RawDetachProgram(link.RawDetachProgramOptions{Target: int(dir.Fd()), Program: program, Attach: hook})
}

func pin(cgroup, path string) error {
	program, err := loadAllowAll()
	if err != nil {
		return err
	}
	defer program.Close()
	attached, err := link.AttachCgroup(link.CgroupOptions{Path: cgroup, Attach: hook, Program: program})
	if err != nil {
		return err
	}
	defer attached.Close()
	return attached.Pin(path)
}

// inventory leaves out the device filters that runc and systemd give each container.
func inventory(w io.Writer) error {
	var links link.Iterator
	defer links.Close()
	for links.Next() {
		fmt.Fprintln(w, "link", links.ID)
	}
	programs := each(ebpf.ProgramGetNextID, func(id ebpf.ProgramID) error {
		program, err := ebpf.NewProgramFromID(id)
		if err != nil {
			return err
		}
		defer program.Close()
		info, err := program.Info()
		if err == nil && info.Type != ebpf.CGroupDevice {
			fmt.Fprintln(w, "program", info.Name)
		}
		return err
	})
	maps := each(ebpf.MapGetNextID, func(id ebpf.MapID) error {
		_, err := fmt.Fprintln(w, "map", id)
		return err
	})
	return errors.Join(links.Err(), programs, maps)
}

// each visits the kernel's objects of one kind, but not those that vanish meanwhile.
func each[ID ~uint32](next func(ID) (ID, error), visit func(ID) error) error {
	for id := ID(0); ; {
		var err error
		if id, err = next(id); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil {
			err = visit(id)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}
