// Package abi names Linux's syscalls and capabilities.
package abi

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// x32First is the number of the first syscall that only the x32 ABI has.
const x32First = 512

const x32 = `rt_sigaction rt_sigreturn ioctl readv writev recvfrom sendmsg recvmsg execve ptrace rt_sigpending
rt_sigtimedwait rt_sigqueueinfo sigaltstack timer_create mq_notify kexec_load waitid set_robust_list get_robust_list
vmsplice move_pages preadv pwritev rt_tgsigqueueinfo recvmmsg sendmmsg process_vm_readv process_vm_writev setsockopt
getsockopt io_setup io_submit execveat preadv2 pwritev2`

const capabilities = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT
SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP
MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`

// unused stands in a generated table for a number that has no syscall.
const unused = "-"

// Syscalls returns the sorted names of the syscalls of every architecture that Sightline runs on.
func Syscalls() []string {
	names := strings.Fields(syscallsAMD64 + syscalls386 + syscallsARM64 + syscallsARM)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == unused })
}

// Capabilities returns their names in the order of their numbers, without "CAP_".
func Capabilities() []string { return strings.Fields(capabilities) }

// SyscallTable names the numbers below size on this architecture, for its own programs or for those
// of 32 bits. A number that has no name is called "syscall_" and the number.
func SyscallTable(compat bool, size int) []string {
	native, narrow := syscallsAMD64, syscalls386
	if runtime.GOARCH == "arm64" {
		native, narrow = syscallsARM64, syscallsARM
	}
	if compat {
		native = narrow
	}
	names := make([]string, size)
	copy(names, strings.Fields(native))
	if native == syscallsAMD64 && size > x32First {
		copy(names[x32First:], strings.Fields(x32))
	}
	return numbered(names, "syscall_")
}

// CapabilityTable is the like of SyscallTable.
func CapabilityTable(size int) []string {
	names := make([]string, size)
	copy(names, Capabilities())
	return numbered(names, "CAPABILITY_")
}

func numbered(names []string, prefix string) []string {
	for number, name := range names {
		if name == "" || name == unused {
			names[number] = prefix + strconv.Itoa(number)
		}
	}
	return names
}
