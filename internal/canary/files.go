package canary

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// The canary's files, as every backend names them. Both are programs that exit at once.
const (
	// Refused is denied by an enforce policy.
	Refused = "/refused"
	// Watched is denied by a monitor policy.
	Watched = "/watched"
)

// Linked is there only while a Link lasts.
const Linked = "/linked"

// mountFiles puts the files on a tmpfs that is attached nowhere: no other process can reach it,
// and it goes when its last descriptor does.
func mountFiles() (*os.File, error) {
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open tmpfs: %w", err)
	}
	defer unix.Close(context)
	if err := unix.FsconfigCreate(context); err != nil {
		return nil, fmt.Errorf("create tmpfs: %w", err)
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return nil, fmt.Errorf("mount tmpfs: %w", err)
	}

	mount := os.NewFile(uintptr(fd), "canary files")
	for _, name := range []string{Refused, Watched} {
		if err := writeProgram(fmt.Sprintf("/proc/self/fd/%d%s", fd, name)); err != nil {
			mount.Close()
			return nil, err
		}
	}
	return mount, nil
}

// writeProgram writes the smallest static program that exits with 0. It starts in microseconds,
// where this binary would take milliseconds, every round.
func writeProgram(path string) error {
	machine, code := elf.EM_X86_64, []byte{
		0x31, 0xff, // xor edi, edi
		0xb8, 0x3c, 0x00, 0x00, 0x00, // mov eax, SYS_exit
		0x0f, 0x05, // syscall
	}
	if runtime.GOARCH == "arm64" {
		machine, code = elf.EM_AARCH64, []byte{
			0x00, 0x00, 0x80, 0xd2, // mov x0, #0
			0xa8, 0x0b, 0x80, 0xd2, // mov x8, SYS_exit
			0x01, 0x00, 0x00, 0xd4, // svc #0
		}
	}

	const base, headerSize, segmentSize = 0x400000, 64, 56
	size := uint64(headerSize + segmentSize + len(code))
	headers := struct {
		File    elf.Header64
		Segment elf.Prog64
	}{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
			Entry: base + headerSize + segmentSize, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Filesz: size, Memsz: size, Align: 0x10000},
	}
	var program bytes.Buffer
	if err := binary.Write(&program, binary.LittleEndian, headers); err != nil {
		return err
	}
	program.Write(code)

	// A fork meanwhile would hold the file open for writing, and running it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, program.Bytes(), 0o500); err != nil {
		return err
	}
	return os.Chmod(path, 0o500) // whatever the umask
}
