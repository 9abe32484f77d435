package integrity

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/finding"
)

func TestBadOptionsNameTheirFlag(t *testing.T) {
	good := Options{Folders: []string{"/etc"}, Exclude: []string{"*.swp", "/etc/[a-c]*"}, ScanInterval: time.Second, MaxFiles: 1}
	must(t, good.Check())
	for want, spoil := range map[string]func(*Options){
		`--integrity: "etc" is not an absolute`:  func(o *Options) { o.Folders = []string{"etc"} },
		`--integrity: "" is not`:                 func(o *Options) { o.Folders = []string{""} },
		`--integrity-exclude: "[": syntax error`: func(o *Options) { o.Exclude = []string{"["} },
		`"/etc/**" has **`:                       func(o *Options) { o.Exclude = []string{"/etc/**"} },
		`"a/b" is neither`:                       func(o *Options) { o.Exclude = []string{"a/b"} },
		`"/etc/" is neither`:                     func(o *Options) { o.Exclude = []string{"/etc/"} },
		"--integrity-scan-interval is 0s":        func(o *Options) { o.ScanInterval = 0 },
		"--integrity-max-files is -1":            func(o *Options) { o.MaxFiles = -1 },
	} {
		bad := good
		spoil(&bad)
		if err := bad.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}

func TestScope(t *testing.T) {
	s := newScope([]string{"/etc/ssh", "/etc-old", "/etc", "/var/cache"}, []string{"cache", "/etc/*.d"})
	equal(t, "roots", s.roots, []string{"/etc", "/etc-old", "/var/cache"})
	for file, want := range map[string]bool{
		"/": false, "/etc": true, "/etcetera": false, "/etc/ssh/.x": true, "/etc/a/cache/b": false, "/var/cache/a": true,
		"/etc/cron.d/job": false, "/etc/a/cron.d": true,
	} {
		equal(t, file, s.has(file), want)
	}
	equal(t, "all is below /", newScope([]string{"/", "/etc"}, nil).has("/bin"), true)
}

func TestEachChangeNamesTheProcessThatMadeIt(t *testing.T) {
	var b batch
	note := func(pid uint32, did operations, file, to string) {
		b.add(notice{file: file, to: to, isFolder: file == "/d", part: part{&actor{Process: &finding.Process{PID: pid}}, did}, time: time.Now()})
	}
	note(1, write, "/f", "")
	note(2, attributes, "/f", "")
	note(3, closing, "/f", "")
	note(4, create|write, "/d/new", "")
	note(5, remove, "/d/old", "")
	note(6, rename, "/d", "/e")
	note(7, create, "/many", "")
	for pid := range uint32(3 * maxParts) {
		note(100+pid, write, "/many", "")
	}
	file := func(id uint64, mode uint16, sum string) *entry {
		return &entry{ID: id, Mode: unix.S_IFREG | mode, Sum: sum}
	}
	folder := &entry{ID: 9, Mode: unix.S_IFDIR}
	differences := []difference{
		{path: "/d", before: folder}, {path: "/d/kept", before: file(3, 0, "k")}, {path: "/d/new"}, {path: "/d/old", before: file(2, 0, "o")},
		{path: "/e", after: folder}, {path: "/e/kept", after: file(3, 0, "k")}, {path: "/e/new", after: file(4, 0, "n")}, {path: "/e/old"},
		{path: "/f", before: file(1, 0o600, "a"), after: file(1, 0o666, "b")}, {path: "/many", after: file(5, 0, "m")},
	}
	for i := range differences {
		differences[i].burst = b.at(differences[i].path)
	}
	var got []string
	for _, c := range judge(differences, func(string) bool { return false }) {
		got = append(got, c.violation().Reading.Message)
	}
	equal(t, "changes", got, []string{
		"Removed /d/old by pid 5", "Renamed /d to /e by pid 6", "Created /e/new by pid 4",
		"Modified /f by pid 1", "ModeChanged /f by pid 2", "Created /many by pid 7",
	})
	equal(t, "parts", len(b.bursts["/many"].parts), maxParts)
}

func TestTheStoredFormatStillOpens(t *testing.T) {
	sample, err := os.ReadFile("testdata/integrity-v1.jsonl")
	must(t, err)
	x, err := decodeIndex(bytes.NewReader(sample))
	must(t, err)
	equal(t, "a file", x.files["/etc/\xff"].Sum, sum(""))
	var again bytes.Buffer
	must(t, x.encode(&again))
	equal(t, "the index", again.String(), string(sample))
}

func FuzzIndex(f *testing.F) {
	sample, err := os.ReadFile("testdata/integrity-v1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add(sample[:len(sample)/2])
	f.Fuzz(func(t *testing.T, raw []byte) {
		x, err := decodeIndex(bytes.NewReader(raw))
		if err != nil {
			return
		}
		x.Scanned = time.Time{} // some that can be read cannot be written, and no clock gives those
		var stored bytes.Buffer
		must(t, x.encode(&stored))
		again, err := decodeIndex(&stored)
		must(t, err)
		equal(t, "files", again.files, x.files)
	})
}

func FuzzEvents(f *testing.F) {
	order := binary.NativeEndian
	folder := newHandle(unix.Fsid{Val: [2]int32{1, 2}}, unix.NewFileHandle(1, []byte("12345678")))
	info := order.AppendUint16([]byte{unix.FAN_EVENT_INFO_TYPE_DFID_NAME, 0}, uint16(infoHead+len(folder)+4))
	sample := slices.Concat(make([]byte, unix.FAN_EVENT_METADATA_LEN), info, []byte(folder+"abc\x00"))
	order.PutUint32(sample, uint32(len(sample)))
	sample[4] = unix.FANOTIFY_METADATA_VERSION
	order.PutUint16(sample[6:], unix.FAN_EVENT_METADATA_LEN)
	order.PutUint64(sample[8:], unix.FAN_CREATE)
	order.PutUint32(sample[20:], 7)
	got, err := parseEvents(sample)
	if diff := cmp.Diff([]event{{mask: unix.FAN_CREATE, pid: 7, at: place{folder, "abc"}}}, got, cmp.AllowUnexported(event{}, place{})); err != nil || diff != "" {
		f.Fatal(err, diff)
	}
	f.Add(sample)
	f.Add(sample[:len(sample)-1])
	f.Fuzz(func(t *testing.T, raw []byte) {
		events, err := parseEvents(raw)
		if err != nil {
			return
		}
		twice, err := parseEvents(append(bytes.Clone(raw), raw...))
		must(t, err)
		equal(t, "events in two copies", len(twice), 2*len(events))
	})
}
