//go:build kernel

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
)

// learn prepares `sightline learn` with a report.
func (m machine) learn(t *testing.T, file string, flags ...string) *invocation {
	return m.sightline(t, slices.Concat([]string{"learn", "-o", file, "--report=report.json"}, m.flags, flags, []string{"--"})...)
}

// depart prepares `sightline run` with a baseline and a report.
func (m machine) depart(t *testing.T, file string, flags ...string) *invocation {
	return m.sightline(t, slices.Concat([]string{"run", "--baseline", file, "--report=report.json"}, m.flags, flags, []string{"--"})...)
}

func readBaseline(t *testing.T, file string) v1alpha1.BaselineStatus {
	t.Helper()
	b, err := baseline.Read(file)
	must(t, err)
	return b.Status
}

// departures returns the targets of a baseline's findings, sorted, by behavior.
func (r result) departures(t *testing.T) map[behavior][]string {
	targets := map[behavior][]string{}
	for _, f := range r.Findings {
		equal(t, "the source of "+f.Target, f.Policy+" "+f.Action, "baseline Reported")
		targets[f.Behavior] = append(targets[f.Behavior], f.Target)
		slices.Sort(targets[f.Behavior])
	}
	return targets
}

// testBaseline takes one script from learning to a policy. Its pids and temporary names differ each time.
func testBaseline(t *testing.T, m machine) {
	f := newFolder(t)
	file, known, secret, other := f.path("baseline.yaml"), f.file("data/known"), f.file("data/secret"), f.install("other/true", m.kit.busybox())
	for i := range 60 {
		f.file(fmt.Sprintf("crowd/f%d", i))
	}
	listenOutside(t)
	script := func(more string) []string {
		return []string{dash, "-c", fmt.Sprintf(`b=$0; cd %s
			$b cat data/known crowd/f* /proc/$$/stat >/dev/null || exit 1
			t=$($b mktemp -p %s) && echo x >$t && $b rm $t || exit 2
			$b nc -w 1 127.9.0.1 %s -e $b true || exit 3
			: --password=hunter2
			`, f.dir, f.mkdir("scratch"), port) + more, m.kit.busybox()}
	}

	r := m.learn(t, file).execute(script("")...)
	equal(t, "learn's exit status", r.status, 0)
	equal(t, "learn's findings", r.Findings, nil)
	contains(t, "what learn says", r.stderr, "wrote a Full baseline")
	contains(t, "the baseline", readFile(t, file), "{path: "+known+", flags: [read]}", f.dir+`/crowd/**"`, `"/proc/<n>/stat"`, "/scratch/tmp.??????\"",
		"as: mktemp", "- connect\n", `{address: "127.9.0.1", port: `+port+"}", "--password=REDACTED")
	if content := fmt.Sprint(readBaseline(t, file).Content); strings.Contains(content, m.kit.sightline()) || strings.Contains(content, "unshare") {
		t.Errorf("the baseline holds what sightline did: %s", content)
	}

	t.Run("departures", func(t *testing.T) {
		fresh, env := f.file("crowd/new"), f.file("crowd/.env")
		r := m.depart(t, file, "--require-coverage").execute(script(fmt.Sprintf(
			`$b cat %s %s %s; : >>%s; %s; $b sync %[4]s; $b nc -w 1 127.9.0.1 %[6]s -e $b true`, secret, fresh, env, known, other, otherPort))...)
		equal(t, "exit status", r.status, 0)
		equal(t, "departures", r.departures(t), map[behavior][]string{
			opens: {env, known, secret}, execs: slices.Sorted(slices.Values([]string{m.kit.busybox(), other})), "syscall": {"fsync"}, network: {"127.9.0.1:" + otherPort},
		})
		r.checkGaps(t)
		// Only the temporary file and the shell's stat, which are patterns, leave the kernel in vain.
		if r.Events.Observed > 30 {
			t.Errorf("%d operations left the kernel", r.Events.Observed)
		}
	})

	t.Run("policy", func(t *testing.T) {
		generated := m.sightline(t, "generate", file).unprivileged().execute()
		equal(t, "generate's exit status", generated.status, 0)
		inv := m.run(t, nil)
		inv.folder.write("policies/generated.yaml", generated.stdout)
		r := inv.execute(script(fmt.Sprintf(`$b cat %s; %s; $b nc -w 1 127.9.0.1 %s -e $b true; exit 9`, secret, other, otherPort))...)
		equal(t, "exit status", r.status, 9)
		var refused []string
		for _, f := range r.Findings {
			refused = append(refused, f.Action+" "+f.Target)
		}
		equal(t, "findings", refused, []string{"Denied " + secret, "Denied " + other, "Denied 127.9.0.1:" + otherPort})
	})
}

// testLearning learns a Go program, whose runtime makes calls at times of its own choosing.
func testLearning(t *testing.T, m machine) {
	f := newFolder(t)
	file, etc := f.path("baseline.json"), f.mkdir("etc")
	secret := f.file("etc/shadow")
	(folder{t, etc}).numberedFiles(0, 200)
	mount(t, etc, "/etc", "", unix.MS_BIND, "")
	server := serve{Via: tcp, At: "127.9.0.1:" + port, Backlog: 1}
	work := func(s liveRun) {
		s.succeeds(storm{Dir: "/etc", Files: 200, Rounds: 1})
		s.succeeds(server)
		must(t, server.call())
	}

	s := m.learn(t, file).drive()
	work(s)
	s.finish()
	before := f.write("before.json", readFile(t, file))
	r := m.learn(t, file, "--merge").execute(dash, "-c", `$0 chown 7 $1; $0 nslookup -type=a -timeout=1 -retry=1 api.test. 127.9.0.1; exit 4`, m.kit.busybox(), secret)
	equal(t, "exit status", r.status, 4)
	status := readBaseline(t, file)
	equal(t, "completeness", status.Completeness, v1alpha1.Full)
	equal(t, "ingress and names", slices.Concat(status.Content.Ingress, status.Content.Names), []string{"tcp/" + port, "api.test"})
	contains(t, "the capabilities", fmt.Sprint(status.Content.Capabilities), "CHOWN")

	r = m.sightline(t, "diff", before, file).unprivileged().execute()
	equal(t, "diff's exit status", r.status, 1)
	if contains(t, "the differences", r.stdout, "+ dns        api.test\n"); strings.Contains(r.stdout, "\n- ") {
		t.Errorf("--merge lost something:\n%s", r.stdout)
	}

	s = m.depart(t, before).drive()
	work(s)
	s.succeeds(openFile{Path: "/etc/shadow"})
	equal(t, "departures", s.finish().departures(t), map[behavior][]string{opens: {"/etc/shadow"}})
}

func testPartialBaseline(t *testing.T, m machine) {
	f := newFolder(t)
	file, files := f.path("baseline.yaml"), folder{t, f.mkdir(strings.Repeat(strings.Repeat("long", 60)+"/", 12))}
	files.numberedFiles(0, 5000)
	s := m.learn(t, file).drive()
	must(t, s.Process.Signal(unix.SIGSTOP))
	s.succeeds(storm{Dir: files.dir, Files: 5000, Rounds: 1})
	must(t, s.Process.Signal(unix.SIGCONT))
	contains(t, "what learn says", s.finish().stderr, "the baseline is Partial")
	status := readBaseline(t, file)
	equal(t, "completeness", status.Completeness, v1alpha1.Partial)
	contains(t, "the gaps", fmt.Sprint(status.Gaps), "EventsDropped")

	r := m.sightline(t, "generate", file).unprivileged().execute()
	equal(t, "generate's status and output", fmt.Sprint(r.status, r.stdout), "1")
	contains(t, "generate's error", r.stderr, "is Partial", "--allow-partial")
	equal(t, "the status with that flag", m.sightline(t, "generate", "--allow-partial", file).unprivileged().execute().status, 0)

	r = m.depart(t, file, "--require-coverage").drive().finish()
	equal(t, "run's exit status", r.status, statusGap)
	r.checkGaps(t, gapKey{"baseline", observation, "BaselinePartial"})
}

func testBaselineErrors(t *testing.T, m machine) {
	f := newFolder(t)
	old, marker := f.write("old.yaml", "kind: ConfigMap\n"), f.path("started")
	for want, args := range map[string][]string{
		"holds a ConfigMap": {"run", "--baseline", old},
		"no such file":      {"run", "--baseline", f.path("absent")},
		"needs the name":    {"run", "--baseline="},
		"learn needs a":     {"learn"},
		"is a folder":       {"learn", "-o", f.dir},
		"write baseline":    {"learn", "-o", f.dir + "/absent/file"},
		"read baseline":     {"learn", "--merge", "-o", old},
	} {
		r := m.sightline(t, args...).execute("--", dash, "-c", ": >"+marker)
		equal(t, fmt.Sprint("the exit status of ", args), r.status, statusNotStarted)
		contains(t, "the error", r.stderr, want)
	}
	if _, err := os.Stat(marker); err == nil {
		t.Error("a command was started")
	}
	equal(t, "the status of a command that is not there", m.learn(t, old).execute(f.path("absent")).status, 127)
	equal(t, "the file that was there", readFile(t, old), "kind: ConfigMap\n")

	learning := m.learn(t, old)
	later := learning.folder.write("report.json", `{"version": 2}`)
	r := learning.execute(dash, "-c", ":")
	contains(t, "standard error", r.stderr, "is now "+old+".2", "holds a ConfigMap", "is now report.json.2", "format version 2")
	contains(t, "the new file", readFile(t, old), "kind: Baseline")
	for name, want := range map[string]string{old: "kind: ConfigMap\n", later: `{"version": 2}`} {
		aside, err := filepath.Glob(name + ".2*")
		must(t, err)
		equal(t, "what was set aside", readFile(t, strings.Join(aside, " ")), want)
	}
}
