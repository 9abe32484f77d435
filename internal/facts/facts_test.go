package facts

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// newView makes a host of files, with this process's network. A content of "-> x" is a link.
func newView(t *testing.T, files map[string]string) View {
	dir, err := os.MkdirTemp("", "facts") //nolint:usetesting // t.TempDir is too long for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	all := map[string]string{
		"ns/net": "-> /proc/self/ns/net", "root/sys/kernel/security/lsm": "capability,bpf", "root/usr/lib/os-release": "ID=test\n", "mountinfo": "",
	}
	for _, set := range []map[string]string{all, files} {
		for name, content := range set {
			path := filepath.Join(dir, name)
			must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path)))
			if target, ok := strings.CutPrefix(content, "-> "); ok {
				must(t, os.Symlink(target, path))
			} else {
				must(t, os.WriteFile(path, []byte(content), 0o644))
			}
		}
	}
	return View(dir)
}

const (
	cgroup1 = "30 20 0:26 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
	cgroup2 = "31 20 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)

func TestRead(t *testing.T) {
	view := newView(t, map[string]string{
		"root/etc/os-release":               "-> /nix/release", // it leads to the host's, not to this machine's
		"root/nix/release":                  `PRETTY_NAME="Test \"OS\" ` + "\x1b[2J\"\n",
		"root/sys/kernel/security/lockdown": "none [integrity] confidentiality\n",
		"root/run/crio/crio.sock":           "no socket",
		"mountinfo":                         cgroup1 + cgroup2,
	})
	listener, err := net.Listen("unix", string(view)+"/root/run/docker.sock")
	must(t, err)
	defer listener.Close()

	f := view.Read()
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	must(t, err)
	forwards, err := os.ReadFile("/proc/sys/net/ipv4/ip_forward")
	must(t, err)
	equal(t, "facts", []string{f.Kernel, f.OS, f.Runtime, f.Cgroups, strings.Join(f.LSMs, " "), f.Lockdown, f.Variables["net.ipv4.ip_forward"]},
		[]string{strings.TrimSpace(string(release)), "Test \"OS\" \x1b[2J", "docker", "hybrid", "capability bpf", "integrity", strings.TrimSpace(string(forwards))})

	var shown strings.Builder
	WriteText(&shown, f)
	if text := shown.String(); strings.Contains(text, "\x1b") || !strings.Contains(text, "  lockdown          integrity\n") || !strings.Contains(text, "  kernel.kptr_restrict = ") {
		t.Errorf("the text is wrong, or not safe to print:\n%q", text)
	}
}

func TestCgroups(t *testing.T) {
	for mounts, want := range map[string]string{"": "none", cgroup1: "legacy", cgroup2: "unified"} {
		f := newView(t, map[string]string{"mountinfo": mounts}).Read()
		equal(t, "facts of a bare host", []string{f.Cgroups, f.OS, f.Runtime, f.Lockdown}, []string{want, "Linux", "none", "unavailable"})
	}
}

func TestWhatCannotBeReadIsSaid(t *testing.T) {
	view := newView(t, map[string]string{"root/etc/hostname": "", "root/sys/kernel/security/lockdown": "none", "mountinfo": "nonsense\n", "ns/net": "-> /nowhere"})
	must(t, syscall.Mkfifo(string(view)+"/root/etc/os-release", 0o644))
	f := view.Read()
	for fact, words := range map[string]string{"os": "not a regular file", "lockdown": "no level", "cgroups": "mountinfo", "net": "ns/net"} {
		if !strings.Contains(f.Unreadable[fact], words) {
			t.Errorf("the error of %s is %q, want %q in it", fact, f.Unreadable[fact], words)
		}
	}
	equal(t, "guesses", f.OS+f.Lockdown+f.Cgroups+f.Variables["net.ipv4.ip_forward"], "")
}

// The limit is set in a process of its own, which also leaves itself a single free descriptor.
func TestWalkUnderDescriptorLimit(t *testing.T) {
	const limit, inner = 32, "SIGHTLINE_FACTS_LIMITED"
	if os.Getenv(inner) == "" {
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inner+"=1")
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}
	view := newView(t, map[string]string{"mountinfo": cgroup2})
	want := view.Read()
	if len(want.Variables)+len(want.Unreadable) <= limit {
		t.Fatalf("%d variables are too few to show a leak", len(want.Variables))
	}
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit}))
	equal(t, "facts under the limit", view.Read(), want)

	var taken []int
	for fd, err := syscall.Dup(1); err == nil; fd, err = syscall.Dup(1) {
		taken = append(taken, fd)
	}
	starved := view.Read()
	must(t, syscall.Close(taken[0]))
	got := view.Read()
	for _, fd := range taken[1:] {
		must(t, syscall.Close(fd))
	}
	equal(t, "facts with one descriptor", got, want)
	if message := starved.Unreadable["kernel.kptr_restrict"]; !strings.Contains(message, "too many open files") {
		t.Errorf("with no descriptor the error is %q", message)
	}
}

func TestLoop(t *testing.T) {
	view := newView(t, nil)
	synctest.Test(t, func(t *testing.T) {
		s, ledger := &Sensor{view: view}, coverage.New(coverage.Options{})
		readings := func() uint64 { return s.Work().Done["complete"] + s.Work().Done["partial"] }
		sources := supervisor.New(supervisor.Options{Ledger: ledger, Sources: []supervisor.Source{s.Source()}, Audit: func(context.Context) {}})
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- sources.Run(ctx) }()

		must(t, sources.Round(ctx))
		equal(t, "state", ledger.Sources()[0].State, coverage.Covered)
		equal(t, "cgroups", s.Facts().Cgroups, "none")
		must(t, os.WriteFile(string(view)+"/mountinfo", []byte(cgroup2), 0o644))
		time.Sleep(3*interval + time.Second)
		equal(t, "cgroups later", s.Facts().Cgroups, "unified")
		equal(t, "state later", ledger.Sources()[0].State, coverage.Covered)

		stopped := time.Now()
		stop()
		must(t, <-ended)
		equal(t, "the time to stop", time.Since(stopped), 0)
		time.Sleep(time.Hour)
		equal(t, "readings", readings(), 4)
		equal(t, "facts that nothing keeps current", s.Facts(), (*v1alpha1.HostFacts)(nil))
	})
}

func TestCanaryFailsOnceTheLoopHasStalled(t *testing.T) {
	r := &reader{Sensor: &Sensor{}, ready: make(chan struct{})}
	close(r.ready)
	r.read.Store(new(time.Now().Add(-3 * interval)))
	if err := r.Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "have not been read since") {
		t.Errorf("got %v", err)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("Debian GNU/Linux 12 (bookworm)")
	f.Add("a \\ \"b\" $c `d` [e]\"")
	f.Fuzz(func(t *testing.T, name string) {
		prettyName(name)
		prettyName("PRETTY_NAME=" + name)
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`").Replace(name)
		if got := prettyName("NAME=x\nPRETTY_NAME=\"" + quoted + "\"\n"); got != name && !strings.Contains(name, "\n") {
			t.Errorf("%q came back as %q", name, got)
		}
		if level, err := chosen(name); (level == "") == (err == nil) {
			t.Errorf("%q gave %q, %v", name, level, err)
		}
	})
}

func TestManualListsTheVariables(t *testing.T) {
	page, err := os.ReadFile("../../docs/facts.md")
	must(t, err)
	_, table, _ := strings.Cut(string(page), "## Variables")
	var listed []string
	for line := range strings.Lines(table) {
		words := strings.Split(line, "`")
		for i := 3; i < len(words); i += 2 {
			listed = append(listed, words[1]+"."+words[i])
		}
	}
	equal(t, "variables", slices.Sorted(slices.Values(listed)), slices.Sorted(strings.FieldsSeq(machineVariables+networkVariables)))
}
