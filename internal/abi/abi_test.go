package abi

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTablesAgreeWithTheKernelsNumbers(t *testing.T) {
	native, narrow, capabilities := SyscallTable(false, 1024), SyscallTable(true, 1024), CapabilityTable(64)
	for _, pair := range [][2]string{
		{native[unix.SYS_READ], "read"}, {native[unix.SYS_PTRACE], "ptrace"}, {native[unix.SYS_IO_URING_SETUP], "io_uring_setup"},
		{native[400], "syscall_400"}, {native[1023], "syscall_1023"},
		{narrow[0], "restart_syscall"}, {narrow[26], "ptrace"}, {narrow[213], "setuid32"},
		{capabilities[unix.CAP_CHOWN], "CHOWN"}, {capabilities[unix.CAP_SYS_ADMIN], "SYS_ADMIN"},
		{capabilities[unix.CAP_CHECKPOINT_RESTORE], "CHECKPOINT_RESTORE"}, {capabilities[63], "CAPABILITY_63"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %s, want %s", pair[0], pair[1])
		}
	}
}

func TestEveryNameInATableIsASyscall(t *testing.T) {
	all := Syscalls()
	for _, name := range slices.Concat(SyscallTable(false, 1024), SyscallTable(true, 1024)) {
		if _, found := slices.BinarySearch(all, name); found == strings.HasPrefix(name, "syscall_") {
			t.Errorf("%q is listed: %t", name, found)
		}
	}
}
