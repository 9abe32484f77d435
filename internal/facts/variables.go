package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// The variables are a fixed list, so that a report's size does not grow with a node's interfaces.
// None is a counter or a secret.
const (
	machineVariables = `
		dev.tty.ldisc_autoload dev.tty.legacy_tiocsti
		fs.protected_fifos fs.protected_hardlinks fs.protected_regular fs.protected_symlinks fs.suid_dumpable
		kernel.apparmor_restrict_unprivileged_userns kernel.core_pattern kernel.dmesg_restrict kernel.ftrace_enabled
		kernel.io_uring_disabled kernel.kexec_load_disabled kernel.kptr_restrict kernel.modprobe kernel.modules_disabled
		kernel.oops_limit kernel.panic_on_oops kernel.panic_on_warn kernel.perf_event_paranoid kernel.randomize_va_space
		kernel.sysrq kernel.tainted kernel.unprivileged_bpf_disabled kernel.unprivileged_userns_clone kernel.yama.ptrace_scope
		user.max_user_namespaces
		vm.memfd_noexec vm.mmap_min_addr vm.mmap_rnd_bits vm.unprivileged_userfaultfd`
	networkVariables = `
		net.core.bpf_jit_enable net.core.bpf_jit_harden net.core.bpf_jit_kallsyms
		net.ipv4.conf.all.accept_redirects net.ipv4.conf.all.accept_source_route net.ipv4.conf.all.log_martians
		net.ipv4.conf.all.route_localnet net.ipv4.conf.all.rp_filter net.ipv4.conf.all.secure_redirects net.ipv4.conf.all.send_redirects
		net.ipv4.conf.default.accept_redirects net.ipv4.conf.default.accept_source_route net.ipv4.conf.default.rp_filter
		net.ipv4.icmp_echo_ignore_broadcasts net.ipv4.ip_forward net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range
		net.ipv4.tcp_syncookies
		net.ipv6.conf.all.accept_ra net.ipv6.conf.all.accept_redirects net.ipv6.conf.all.accept_source_route net.ipv6.conf.all.forwarding`
)

func readVariable(name string) (string, error) {
	value, err := readFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return fit(strings.ReplaceAll(value, "\t", " ")), err
}

func (v View) readVariables(f *v1alpha1.HostFacts) {
	f.Variables = map[string]string{}
	walk := func(names string) {
		for name := range strings.FieldsSeq(names) {
			if value, err := readVariable(name); err == nil {
				f.Variables[name] = value
			} else if !errors.Is(err, fs.ErrNotExist) {
				note(f, name, err)
			}
		}
	}
	walk(machineVariables)
	note(f, "net", v.inNetwork(func() { walk(networkVariables) }))
}

// inNetwork calls a function in the host's network namespace, since /proc/sys/net shows that of its reader.
func (v View) inNetwork(do func()) error {
	namespace := string(v) + "/ns/net"
	theirs, err := os.Stat(namespace)
	if err != nil {
		return err
	}
	if ours, err := os.Stat("/proc/thread-self/ns/net"); err == nil && os.SameFile(ours, theirs) {
		do()
		return nil
	}
	return onSpareThread(func() error {
		file, err := os.Open(namespace)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Setns(int(file.Fd()), unix.CLONE_NEWNET), file.Close()); err != nil {
			return fmt.Errorf("enter the host's network namespace: %w", err)
		}
		do()
		return nil
	})
}

// onSpareThread calls a function on a thread that ends with it.
func onSpareThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- do()
			return
		}
		// The main thread would be parked and not ended, and /proc/self goes by it.
		defer runtime.UnlockOSThread()
		result <- onSpareThread(do)
	}()
	return <-result
}
