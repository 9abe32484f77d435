package baseline

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func TestPathsThatVary(t *testing.T) {
	const create = write | finding.Create | finding.Truncate
	for _, tc := range []struct {
		file  string
		flags finding.OpenFlags
		want  string // empty if the path stays
	}{
		{"/proc/4321/stat", read, "/proc/<n>/stat"},
		{"/proc/self/task/4321/comm", write, "/proc/self/task/<n>/comm"},
		{"/dev/pts/3", read, "/dev/pts/<n>"},
		{"/tmp/tmp.abcdefghij", mkstemp, "/tmp/tmp.??????????"},
		{"/work/tmp.Ab3dEfGhIj/out", read, "/work/tmp.??????????/out"},
		{"/tmp/tmpab_cdefg.json", mkstemp, "/tmp/tmp????????.json"},
		{"/tmp/abcdefgh", mkstemp, "/tmp/????????"},
		{"/tmp/pip-build-abcdefgh/setup.py", read, "/tmp/pip-build-????????/setup.py"},
		{"/tmp/go-build123456789/b001/a.o", create, "/tmp/go-build<n>/b<n>/a.o"},
		{"/tmp/ccabcdef.s", read, "/tmp/cc??????.s"},
		{"/tmp/job.7", create, "/tmp/job.<n>"},
		{"/tmp/#1234", read | write, "/tmp/#<n>"},
		{"/work/sedabcdef", mkstemp, "/work/sed??????"},
		{"/work/.report.txt.a1B2c3", mkstemp, "/work/.report.txt.??????"},
		{"/var/log/app-2026-01-02.log", create, "/var/log/app-<n>-<n>-<n>.log"},
		{"/data/123e4567-e89b-12d3-a456-426614174000.json", read, "/data/????????-????-????-????-????????????.json"},
		{"/sys/fs/cgroup/session-3.scope/sightline-41-abcdef/command/cpu.max", read, "/sys/fs/cgroup/session-<n>.scope/sightline-<n>-??????/command/cpu.max"},

		{"/proc/1/cgroup", read, ""},
		{"/proc/4321/environ", read, ""},
		{"/proc/4321/task/4322/mem", read, ""},
		{"/tmp/tmp.abcdefghij/id_rsa", read, ""},
		{"/root/.ssh/tmp.abcdefghij", mkstemp, ""},
		{"/etc/cron.d/job-12345", create, ""},
		{"/usr/lib/python3.11/lib-dynload/_json.cpython-311-x86_64-linux-gnu.so", read, ""},
		{"/data/report-2026.txt", read, ""},
		{"/data/MyReport.txt", create, ""},
		{"/tmp/out1.txt", create, ""},
		{"/tmp/*/tmp.abcdefghij", read, ""},
		{"memfd:1234567", read, ""},
	} {
		if tc.want == "" {
			tc.want = tc.file
		}
		equal(t, "the pattern of "+tc.file, vary(tc.file, tc.flags, nil), tc.want)
	}
}

func TestWhatWasThereBeforeDoesNotVary(t *testing.T) {
	stable := map[string]bool{"/tmp/job123456789": true}
	equal(t, "a file in it", vary("/tmp/job123456789/001/a", read, stable), "/tmp/job123456789/001/a")
	equal(t, "a temporary file in it", vary("/tmp/job123456789/tmp.abcdefghij", mkstemp, stable), "/tmp/job123456789/tmp.??????????")
}

func TestCrowdedFolders(t *testing.T) {
	equal(t, "too few", len(learn(reads("/app/f%d", crowd-1)...).Content.Opens), crowd-1)
	equal(t, "folders count as names", places(learn(reads("/app/m%d/index.js", crowd)...).Content), []string{"/app/** [read]"})

	learned := learn(append(reads("/app/f%d", crowd), open("/app/f1", write), open("/app/sub/.env", read))...)
	equal(t, "entries", places(learned.Content), []string{"/app/** [read]", "/app/f1 [read write]", "/app/sub/.env [read]"})
	x := index(t, learned)
	equal(t, "lookups",
		[]bool{x.OpenedWith("/app/new/file", read), x.OpenedWith("/app/f2", write), x.Opened("/app/.env"), x.Opened("/app/sub/.env"), x.Opened("/apple")},
		[]bool{true, false, false, true, false})

	var programs []finding.Violation
	for i := range 200 {
		programs = append(programs, exec(fmt.Sprintf("/usr/bin/p%d", i), "p"))
	}
	equal(t, "a program beside many that ran", index(t, learn(programs...)).Ran("/usr/bin/nc"), false)
}

func TestNoPatternCoversASensitivePath(t *testing.T) {
	for folder, secret := range map[string]string{
		"": "/etc/shadow", "/etc": "/etc/shadow", "/etc/ssl": "/etc/ssl/private/site.pem", "/root": "/root/.aws/config", "/home": "/home/me/.kube/config",
		"/home/me/.ssh": "/home/me/.ssh/work", "/run": "/run/secrets/kubernetes.io/serviceaccount/token", "/proc/7": "/proc/7/environ", "/dev": "/dev/mem",
	} {
		learned := learn(reads(folder+"/f%d", 200)...)
		equal(t, "entries under "+folder, len(learned.Content.Opens), 200)
		equal(t, secret+" is known", index(t, learned).Opened(secret), false)
	}
}

func TestAPatternWrittenByHandCoversNoSensitivePath(t *testing.T) {
	learned := learn()
	learned.Content.Opens = []v1alpha1.BaselineOpen{{BaselinePath: v1alpha1.BaselinePath{Pattern: "/etc/**"}, Flags: []string{"read"}}}
	x := index(t, learned)
	equal(t, "lookups", []bool{x.Opened("/etc/hosts"), x.Opened("/etc/shadow")}, []bool{true, false})
	equal(t, "what stays in the kernel", x.Known(coverage.Open).Paths, nil)
}

func TestAFileThatIsReadAfterItsNameBecameAPattern(t *testing.T) {
	l := NewLearner(LearnerOptions{})
	l.See(open("/logs/run-12345", write|finding.Create))
	l.Content()
	l.See(open("/logs/run-12345", read))
	equal(t, "entries", places(l.Content()), []string{"/logs/run-<n> [read write create]"})
}

func TestLearningKnowsAllThatItSawAndNothingSensitiveBesides(t *testing.T) {
	seeded(t, func(t *testing.T, r *rand.Rand) {
		seen, l := randomOperations(r, 600), NewLearner(LearnerOptions{})
		opened := map[string]bool{}
		for _, v := range seen {
			if l.See(v); r.IntN(200) == 0 {
				l = NewLearner(LearnerOptions{Resume: l.Content()})
			}
			opened[v.Target] = opened[v.Target] || v.Behavior == coverage.Open
		}
		learned := v1alpha1.Learned{Content: l.Content()}
		x := index(t, learned)
		for _, v := range seen {
			if !x.Knows(v) || v.Behavior == coverage.Exec && !x.RanWith(v.Target, v.Process.Args) {
				t.Errorf("%s %q %v is not known", v.Behavior, v.Target, v.Flags.Names())
			}
		}
		for _, v := range randomOperations(r, 300) {
			if v.Behavior == coverage.Open && sensitive(v.Target) && !opened[v.Target] && x.Opened(v.Target) {
				t.Errorf("%q is known", v.Target)
			}
		}
		equal(t, "the content, settled again", Merge(learned).Content, learned.Content)
	})
}

func TestTheBoundIsKeptAndReported(t *testing.T) {
	l := NewLearner(LearnerOptions{})
	long := strings.Repeat("<\x01", 40)
	var learners sync.WaitGroup
	for half := range 2 {
		learners.Go(func() {
			for i := half; i < 2500; i += 2 {
				l.See(open(fmt.Sprintf("/etc/%s%d", long, i), read|write))
				l.See(exec(fmt.Sprintf("/bin/%s%d", long[:20], i%900), "p", long, fmt.Sprint(i)))
				l.See(reach(fmt.Sprintf("192.0.2.1:%d", i), "a.example"))
				l.See(did(coverage.DNS, fmt.Sprint(long, i)))
			}
		})
	}
	learners.Wait()
	b := completed(v1alpha1.Learned{Content: l.Content()})
	equal(t, "overflowed", b.Status.Content.Overflowed, []coverage.Behavior{coverage.DNS, coverage.Exec, coverage.Network, coverage.Open})
	equal(t, "completeness", b.Status.Completeness, v1alpha1.Partial)
	equal(t, "shortfall", Shortfall(b), "it reached its bound for dns, exec, network, open")
	encoded, err := json.Marshal(b)
	must(t, err)
	if bound := openRoom + programRoom + lineRoom + peerRoom + wordRoom; len(encoded) > bound {
		t.Errorf("it takes %d bytes; the bound is %d", len(encoded), bound)
	}
}

func TestSmallerFoldersCollapseBeforeAnythingIsDropped(t *testing.T) {
	var seen []finding.Violation
	for i := range 400 {
		seen = append(seen, reads(fmt.Sprintf("/srv/a%d/b%d/%s%%d", i/20, i%20, strings.Repeat("x", 60)), 20)...)
	}
	learned := learn(seen...)
	x := index(t, learned)
	equal(t, "overflowed", learned.Content.Overflowed, nil)
	equal(t, "something is not known", slices.ContainsFunc(seen, func(v finding.Violation) bool { return !x.Knows(v) }), false)
}

func FuzzVary(f *testing.F) {
	for _, file := range []string{"/proc/12/task/13/stat", "/tmp/go-build1234567/x.AbC123", "/tmp/a1/tmp.abcdef", "/", "//", "/sys/fs/cgroup/a-1"} {
		f.Add(file, uint8(mkstemp))
	}
	f.Fuzz(func(t *testing.T, file string, flags uint8) {
		if pattern := vary(file, finding.OpenFlags(flags), nil); pattern != file && (!matches(pattern, file) || exposes(pattern)) {
			t.Errorf("%q gives %q", file, pattern)
		}
	})
}

// BenchmarkContent is what one new path costs a learner that is near its bound, when it is next read.
func BenchmarkContent(b *testing.B) {
	l := NewLearner(LearnerOptions{})
	for i := range 6000 {
		l.See(open(fmt.Sprintf("/usr/share/app/part%d/folder%d/file%d.json", i/400, i/20%20, i%20), read))
	}
	for b.Loop() {
		l.content = nil
		equal(b, "entries", len(l.Content().Opens), 6000)
	}
}
