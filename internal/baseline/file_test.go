package baseline

import (
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

const sample = "testdata/sample.yaml"

var update = flag.Bool("update", false, "rewrite the golden files")

func TestTheFileIsStable(t *testing.T) {
	seen := []finding.Violation{
		exec("/usr/bin/make", "make", "all"), exec("/usr/bin/make", "make", "-j", "2", "no"), exec("/bin/busybox", "ls"),
		open("/etc/hosts", read), open("/tmp/tmp.abcdefghij", mkstemp), open("/srv/caf\xe9", write), open("/srv/café: #1", read),
		did(coverage.Syscall, "openat"), did(coverage.Syscall, "execve"), did(coverage.Capability, "NET_RAW"), did(coverage.Ingress, "tcp/8080"),
		did(coverage.DNS, "a.example"), reach("192.0.2.1:443", "a.example"), reach("[2001:db8::1]:0", ""),
	}
	for range 2 {
		slices.Reverse(seen)
		got, err := Marshal(completed(Merge(learn(seen...), Missed("", []coverage.Gap{gap(coverage.Open, coverage.EventsDropped, at(2), at(3))}, at(0), at(9)))))
		must(t, err)
		if *update {
			must(t, os.WriteFile(sample, got, 0o644))
		}
		equal(t, sample, string(got), readSample(t))
	}
}

func readSample(tb testing.TB) string {
	data, err := os.ReadFile(sample)
	must(tb, err)
	return string(data)
}

func TestEveryByteSurvivesAFile(t *testing.T) {
	dir := t.TempDir()
	seeded(t, func(t *testing.T, r *rand.Rand) {
		awkward := []string{"", "null", "0755", "1e3", "~", "- a", "a: b", "\u0085\u2028\x7f\u202e\U000e0001", `"\xff"`, "\xff", "😀"}
		want := completed(learn(append(randomOperations(r, 40), exec("/bin/"+pick(r, awkward[1:]...), awkward...))...))
		file := filepath.Join(dir, pick(r, "b.yaml", "b.json"))
		must(t, Write(file, want))
		got, err := Read(file)
		must(t, err)
		equal(t, "the baseline", got, want)

		data, err := os.ReadFile(file)
		must(t, err)
		if bytes.ContainsFunc(data, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("it is not safe to print: %q", data)
		}
	})
}

func TestFilesAsPeopleKeepThem(t *testing.T) {
	good := readSample(t)
	want, err := Unmarshal([]byte(good))
	must(t, err)
	fromKubectl, err := yaml.Marshal(want)
	must(t, err)
	for name, content := range map[string]string{
		"from Windows": "\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"),
		"with markers": "# note\n---\n" + good + "---\n",
		"from kubectl": strings.Replace(string(fromKubectl), "metadata:\n", "metadata:\n  resourceVersion: \"7\"\n", 1),
		"reordered":    strings.Replace(good, "- execve\n    - openat", "- openat\n    - execve", 1),
		"spaced times": strings.ReplaceAll(good, "02T03", "02 03"),
		"no checksum":  regexp.MustCompile(`  checksum: .*\n`).ReplaceAllString(good, ""),
	} {
		got, err := Unmarshal([]byte(content))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		equal(t, name, Diff(want.Status.Content, got.Status.Content), nil)
	}
}

func TestBadFilesSayWhatIsWrong(t *testing.T) {
	good := readSample(t)
	edit := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	for want, content := range map[string]string{
		"holds no Baseline":                "",
		"`sightline learn` writes one":     "[1, 2]",
		"holds a RuntimePolicy":            "apiVersion: sightline.dev/v1alpha1\nkind: RuntimePolicy\nspec: {mode: enforce}",
		"is not valid YAML: line 2":        "a:\n\tb",
		"already set":                      good + "spec: {}\n",
		"another document":                 good + "---\n" + good,
		"use the version that wrote it":    edit("format: 1", "format: 2\n  later: true"),
		`unknown field "syscals"`:          edit("syscalls:", "syscals:"),
		"syscalls: cannot be a number":     edit("- execve", "- 59"),
		"cut short or edited":              strings.Split(good, "    syscalls:")[0],
		"remove the checksum":              edit("/etc/hosts", "/etc/shadow"),
		"make it Partial":                  edit("Partial", "Full"),
		"neither Learning nor Completed":   edit("Completed", "Done"),
		`opens[0]: "execute" is not`:       edit("[read]", "[execute]"),
		"wildcard that is not supported":   edit("tmp.??????????", "tmp.*"),
		"either a path or a pattern":       edit("path: /etc/hosts, ", ""),
		"is not a clean, absolute path":    edit("/tmp/tmp.", "tmp."),
		`"a.example" is not an IP address`: edit(`"192.0.2.1"`, "a.example"),
		"70000 is not a port":              edit("443", "70000"),
		"larger than 8 MiB":                strings.Repeat("#", maxFileSize+1),
	} {
		if _, err := Decode(strings.NewReader(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Read("testdata/absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestWriteKeepsTheLinkAndTheMode(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, errors.Join(os.WriteFile("file", nil, 0o600), os.Symlink("file", "link")))
	must(t, errors.Join(CheckWritable("link"), Write("link", completed(learn()))))
	_, err := Read("file")
	must(t, err)
	info, err := os.Stat("file")
	must(t, err)
	names, err := filepath.Glob("*")
	must(t, err)
	equal(t, "the mode", info.Mode(), 0o600)
	equal(t, "the folder", names, []string{"file", "link"})
	for _, bad := range []string{".", "absent/file"} {
		if CheckWritable(bad) == nil {
			t.Errorf("%s is said to be writable", bad)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add([]byte(readSample(f)))
	f.Add(regexp.MustCompile(`  checksum: .*\n`).ReplaceAll([]byte(readSample(f)), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := Unmarshal(data)
		if err != nil {
			return
		}
		Allow(b)
		if x, err := NewIndex(b); err == nil {
			Departures(x)
		}
		written, err := Marshal(b)
		must(t, err)
		again, err := Unmarshal(written)
		must(t, err)
		equal(t, "differences", Diff(b.Status.Content, again.Status.Content), nil)
	})
}
