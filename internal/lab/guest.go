// Package lab runs a command as root in a throwaway QEMU guest, so that tests
// and benchmarks can choose their kernel and how it is booted. It needs an
// amd64 host and `make guests`, but neither root nor KVM.
package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Guest describes a machine. Its root is a tmpfs with a merged /usr, busybox,
// the usual kernel filesystems and loopback as the only network. Mounts are
// shared, as they are under systemd.
type Guest struct {
	// Kernel is a series of Debian's cloud kernels: "6.1" or "6.12".
	Kernel string
	// Cmdline is added to the kernel's command line.
	Cmdline string
	// CPUs defaults to 2.
	CPUs int
	// MemoryMiB defaults to 2048. It also holds the guest's files.
	MemoryMiB int
	// ICount gives the guest one CPU and a clock that advances one nanosecond
	// for each instruction.
	ICount bool
	// Files maps absolute guest paths to host files or folders. The copies keep
	// their modes and belong to root.
	Files map[string]string
	// Programs are absolute host paths. Each is copied to the same path, with
	// its ELF loader, its shared libraries and the symlinks that lead to them.
	Programs []string
	// Env holds KEY=VALUE pairs that add to or replace PATH and HOME.
	Env []string
}

// Run boots the guest, runs argv in /root with no input and returns its exit
// code, which is 128+n after signal n. The command's standard output and error
// are streamed to output byte for byte. A name without a slash is looked up in
// the default PATH.
//
// The error is not nil if the guest could not start, stopped before the command
// did, outlived ctx or logged a kernel oops, BUG or WARNING.
func (g Guest) Run(ctx context.Context, output io.Writer, argv ...string) (exitCode int, err error) {
	exitCode, err = g.run(ctx, output, argv)
	if err != nil {
		return -1, fmt.Errorf("guest %s: %w", g.Kernel, err)
	}
	return exitCode, nil
}

func (g Guest) run(ctx context.Context, output io.Writer, argv []string) (int, error) {
	if err := g.validate(argv); err != nil {
		return 0, err
	}
	tools, err := findTools(g.Kernel)
	if err != nil {
		return 0, err
	}
	marker := rand.Text()
	archive, err := g.initramfs(ctx, tools, marker, argv)
	if err != nil {
		return 0, fmt.Errorf("build initramfs: %w", err)
	}

	initrd, err := memoryFile("initrd")
	if err != nil {
		return 0, err
	}
	defer initrd.Close()
	if err := archive.writeCPIO(initrd); err != nil {
		return 0, fmt.Errorf("write initramfs: %w", err)
	}
	return g.boot(ctx, tools, initrd, marker, output)
}

func (g Guest) validate(argv []string) error {
	if len(argv) == 0 {
		return errors.New("no command to run")
	}
	if g.ICount && g.CPUs > 1 {
		return fmt.Errorf("counting instructions needs one CPU, not %d", g.CPUs)
	}
	for _, pair := range g.Env {
		if strings.Index(pair, "=") < 1 {
			return fmt.Errorf("environment entry %q is not KEY=VALUE", pair)
		}
	}
	return nil
}

// boot runs QEMU until the guest has reported an exit code or has stopped.
func (g Guest) boot(ctx context.Context, tools tools, initrd *os.File, marker string, output io.Writer) (int, error) {
	console, err := memoryFile("console")
	if err != nil {
		return 0, err
	}
	defer console.Close()

	qemu := exec.CommandContext(ctx, tools.qemu, g.qemuArgs(tools.kernel)...)
	qemu.ExtraFiles = []*os.File{initrd, console}
	var complaints strings.Builder
	qemu.Stderr = &complaints
	port, err := qemu.StdoutPipe()
	if err != nil {
		return 0, fmt.Errorf("open output port: %w", err)
	}

	// The parent-death signal follows the thread that forked, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := qemu.Start(); err != nil {
		return 0, fmt.Errorf("start QEMU: %w", err)
	}

	exitCode, err := relay(output, port, marker)
	// The guest never powers off, since that would drop output still in flight.
	// QEMU's own status says nothing that its standard error does not.
	_ = qemu.Process.Kill()
	_ = qemu.Wait()

	if errors.Is(err, errStopped) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && complaints.Len() > 0 {
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(complaints.String()))
	}
	log, readErr := io.ReadAll(console)
	if readErr != nil {
		return 0, errors.Join(err, fmt.Errorf("read console: %w", readErr))
	}
	return exitCode, diagnose(err, string(log))
}

// qemuArgs expects the initramfs on descriptor 3 and the console on 4. The
// command's output goes to QEMU's own, through a virtio port: unlike a serial
// line it is fast and has no terminal discipline.
func (g Guest) qemuArgs(kernel string) []string {
	args := append(machineArgs(kernel, g.Cmdline, g.MemoryMiB),
		"-nic", "none",
		"-initrd", "/proc/self/fd/3",
		"-serial", "file:/proc/self/fd/4",
		"-chardev", "file,id=output,path=/proc/self/fd/1",
		"-device", "virtio-serial-pci,max_ports=2",
		"-device", "virtserialport,chardev=output,nr=1",
	)
	if g.ICount {
		return append(args, "-icount", "shift=0,sleep=off", "-smp", "1")
	}
	return append(args, "-smp", strconv.Itoa(cmp.Or(g.CPUs, 2)))
}

// machineArgs returns the arguments of QEMU that every guest has.
func machineArgs(kernel, cmdline string, memoryMiB int) []string {
	const always = "console=ttyS0 loglevel=5 panic=-1 oops=panic " + // level 5 includes warnings
		"sightline.lab " + // programs that would harm any other machine look for this
		"no_timer_check " + // the check fails on a busy host
		"cryptomgr.notests initcall_blacklist=jent_mod_init " // slow under emulation
	return []string{
		// With a thread for each CPU, one can run a stale translation of code that the other is
		// patching, as every attach does, and the kernel dies on an int3 that is no longer there.
		"-accel", "tcg,thread=single", "-cpu", "max",
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-m", strconv.Itoa(cmp.Or(memoryMiB, 2048)),
		"-kernel", kernel, "-append", always + cmdline,
	}
}

// memoryFile returns a file that leaves nothing behind, however the process ends.
func memoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create %s file: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}
