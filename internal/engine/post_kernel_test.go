//go:build kernel

package engine

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/screen"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

// post is a whole engine, and the subjects that it watches.
type post struct {
	engine *Engine
	ledger *coverage.Ledger
	home   cgroup.Group
	made   int
}

func newPost(t *testing.T, home cgroup.Group, backend string, wanted ...coverage.Behavior) *post {
	t.Helper()
	p := &post{home: home.Child(backend), ledger: coverage.New(coverage.Options{Freshness: time.Hour})}
	must(t, p.home.Create())
	p.engine = New(Options{
		Ledger: p.ledger, FileBackends: []string{backend}, Only: policy.Set{}, OnlyWatched: wanted,
		Deliver:      new(screen.Screen).Before(func(finding.Violation) bool { return true }, nil),
		CanaryCgroup: func() (cgroup.Group, error) { return p.home.Child("canary"), nil },
	})
	p.engine.Want(wanted)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	ended := make(chan error, 1)
	go func() { ended <- p.engine.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		must(t, <-ended)
	})
	p.await(t, "every source", func() bool {
		return !slices.ContainsFunc(p.ledger.Sources(), func(s coverage.SourceStatus) bool {
			if s.Cause.Reason == coverage.KernelUnsupported {
				t.Fatalf("%s: %s", s.Source, s.Cause.Message)
			}
			return s.State != coverage.Covered
		})
	})
	return p
}

func (p *post) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * patience); ; time.Sleep(moment) {
		if must(t, p.engine.Round(t.Context())); done() {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: %+v", what, p.ledger.Sources())
		}
	}
}

// watched is one subject, which is finished when the test ends.
type watched struct {
	*post
	t       *testing.T
	opts    SubjectOptions
	subject *Subject
	gaps    []string // those that it is to have when this process leaves it
}

func (p *post) add(t *testing.T, opts SubjectOptions, watches ...watch.Watch) *watched {
	t.Helper()
	p.made++
	opts.Name, opts.Cgroup, opts.Watches.Watches = t.Name(), p.home.Child(fmt.Sprint(p.made)), watches
	if opts.Root == "" {
		opts.Root = "/"
	}
	must(t, opts.Cgroup.Create())
	w := &watched{post: p, t: t, opts: opts, subject: p.engine.Add(opts)}
	p.engine.Program(t.Context(), w.subject)
	p.ledger.Start(opts.Name, time.Now())
	t.Cleanup(func() { must(t, p.engine.Finish(context.WithoutCancel(t.Context()), w.subject)) })
	return w
}

// enter puts this process in the subject until the test ends.
func (w *watched) enter() *watched {
	must(w.t, w.opts.Cgroup.Add(os.Getpid()))
	w.t.Cleanup(func() {
		w.hasGaps(w.gaps...)
		must(w.t, w.home.Add(os.Getpid()))
	})
	return w
}

func (w *watched) update(policies policy.Set, watches ...watch.Watch) {
	w.opts.Rules, w.opts.Watches.Watches = rootfs.Root("/").Arm(policies), watches
	w.engine.Update(w.t.Context(), w.subject, w.opts)
}

// run runs a program in the subject.
func (w *watched) run(root, program string) {
	w.t.Helper()
	folder, err := os.Open(string(w.opts.Cgroup))
	must(w.t, err)
	defer folder.Close()
	cmd := exec.CommandContext(w.t.Context(), program)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(folder.Fd()), Chroot: root}
	must(w.t, cmd.Run())
}

// shows expects a watcher to have been shown exactly some operations since the last call, each as often as it is given.
func (w *watched) shows(e *eye, lines ...string) {
	w.t.Helper()
	want := map[string]uint64{}
	for _, line := range lines {
		want[line]++
	}
	if got := w.take(e); !maps.Equal(got, want) {
		w.t.Errorf("got %v, want %v", got, want)
	}
}

func (w *watched) take(e *eye) map[string]uint64 {
	w.t.Helper()
	must(w.t, w.engine.Flush(w.t.Context(), w.subject))
	e.mu.Lock()
	defer e.mu.Unlock()
	counts := e.counts
	e.counts = nil
	return counts
}

// hasGaps expects exactly some gaps, as "behavior kind reason". A preempted program can be skipped at any time.
func (w *watched) hasGaps(want ...string) {
	w.t.Helper()
	must(w.t, w.engine.Flush(context.WithoutCancel(w.t.Context()), w.subject))
	var got []string
	for _, gap := range w.ledger.Gaps() {
		if gap.Key.Subject == w.opts.Name && !strings.Contains(gap.Cause.Message, "skipped a program") &&
			gap.Cause.Reason != coverage.AttachedLate && gap.Cause.Reason != coverage.CanaryMissed {
			got = append(got, fmt.Sprint(gap.Key.Behavior, " ", gap.Key.Kind, " ", gap.Cause.Reason))
		}
	}
	if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
		w.t.Errorf("got gaps %q, want %q: %+v", got, want, w.ledger.Gaps())
	}
}

// eye counts what it is shown, by a line of the words that are set. It leaves out folder, and all else that has a path.
type eye struct {
	folder string

	mu     sync.Mutex
	counts map[string]uint64
	last   finding.Violation
}

func (e *eye) See(v finding.Violation) (finding.Verdict, bool) {
	if e.folder != "" && !strings.HasPrefix(v.Target, e.folder) {
		return finding.Verdict{}, false
	}
	words := slices.Concat([]string{v.Target, string(v.Link.Kind), v.Link.Source, v.Flow.Domain}, v.Flags.Names())
	if v.Command != 0 {
		words = append(words, fmt.Sprintf("%#x", v.Command))
	}
	if v.Behavior == coverage.Exec {
		words = append(words, v.Origin.String())
	}
	line := strings.Join(strings.Fields(strings.Join(words, " ")), " ")
	if e.folder != "" {
		line = strings.ReplaceAll(line, e.folder+"/", "")
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.counts == nil {
		e.counts = map[string]uint64{}
	}
	e.counts[line] += v.Count
	e.last = v
	return finding.Verdict{}, false
}

func (e *eye) latest() finding.Violation {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.last
}

// newFolder is a file system of its own, which overlayfs takes as a layer.
func newFolder(t *testing.T) string {
	t.Helper()
	folder, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	mount(t, "tmpfs", folder, "")
	return folder
}

func mount(t *testing.T, kind, folder, options string) {
	t.Helper()
	must(t, os.MkdirAll(folder, 0o700))
	must(t, unix.Mount(kind, folder, kind, 0, options))
	t.Cleanup(func() { must(t, unix.Unmount(folder, unix.MNT_DETACH)) })
}

// narrowProgram is a static program of 32 bits that asks to trace no process, and exits.
func narrowProgram(t *testing.T) []byte {
	t.Helper()
	const base, headers = 0x8048000, 52 + 32
	code := []byte{
		0xb8, 26, 0, 0, 0, 0xbb, 0x06, 0x42, 0, 0, 0x31, 0xc9, 0xcd, 0x80, // ptrace(PTRACE_SEIZE, 0)
		0xb8, 1, 0, 0, 0, 0x31, 0xdb, 0xcd, 0x80, // exit(0)
	}
	size := uint32(headers + len(code))
	var program bytes.Buffer
	must(t, binary.Write(&program, binary.LittleEndian, elf.Header32{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 1, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_386), Version: 1,
		Entry: base + headers, Phoff: 52, Ehsize: 52, Phentsize: 32, Phnum: 1,
	}))
	must(t, binary.Write(&program, binary.LittleEndian, elf.Prog32{
		Type: uint32(elf.PT_LOAD), Vaddr: base, Filesz: size, Memsz: size, Flags: uint32(elf.PF_R | elf.PF_X), Align: 0x1000,
	}))
	return append(program.Bytes(), code...)
}

func writeFile(t *testing.T, file string, content []byte) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	syscall.ForkLock.RLock() // or the canary's start could keep it busy
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(file, content, 0o700))
	return file
}

// withoutCapabilities takes them from the goroutine's thread, which ends with it.
func withoutCapabilities(do func() error) error {
	runtime.LockOSThread()
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]); err != nil {
		return errors.New("drop capabilities: " + err.Error())
	}
	return do()
}
