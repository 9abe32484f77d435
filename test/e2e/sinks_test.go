//go:build kernel

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

const exportFailing = "ExportFailing"

func TestSinks(t *testing.T) {
	onMachines(t, []test{
		{name: "content", run: testSinkContent, on: []string{host}},
		{name: "bad-configuration", run: testBadSinks, on: []string{host}},
		{name: "outage-and-crash", run: testSinkOutage, on: []string{host}},
		{name: "full-disk", run: testFullDisk, on: []string{host}},
		{name: "rate-limit", run: testRateLimit, on: []string{host}},
		{name: "stalled-collector", run: testStalledCollector, on: []string{host}},
	})
}

// record is a finding as a sink has it.
type record struct {
	finding
	ID, Kind, Message, Coverage, Cluster, Hostname, Peer string
}

func sinksFlag(t *testing.T, format string, args ...any) string {
	return "--sinks=" + newFolder(t).write("sinks.yaml", fmt.Sprintf(format, args...))
}

// parseRecords leaves out a last line that is still being written.
func parseRecords(t *testing.T, lines string) (records []record) {
	t.Helper()
	for line := range strings.Lines(lines[:strings.LastIndexByte(lines, '\n')+1]) {
		var r record
		must(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// account is a sink's metrics.
type account struct{ Produced, Sent, Suppressed, Dropped, Queued, Available int }

// awaitAccount also checks that every scrape on the way balances.
func (s liveRun) awaitAccount(sink, what string, holds func(account) bool) (a account) {
	s.t.Helper()
	await(s.t, what, func() bool {
		metrics := s.scrape()
		read := func(name string) int { return metrics.sum("sightline_sink_"+name, sink) }
		a = account{read("produced_total"), read("sent_total"), read("suppressed_total"), read("dropped_total"), read("queued"), read("available")}
		equal(s.t, "what was produced, against its fates", a.Produced, a.Sent+a.Suppressed+a.Dropped+a.Queued)
		return holds(a)
	})
	return a
}

func (s liveRun) awaitExportGap(open bool) {
	s.t.Helper()
	await(s.t, fmt.Sprint("the gap to be open: ", open), func() bool { return s.scrape().sum("sightline_gaps_open", exportFailing) > 0 == open })
}

func testSinkContent(t *testing.T, m machine) {
	f, csv := m.forbid(t), newFolder(t).path("findings.csv")
	f.exec.Args = []string{"--password", "hunter2"}
	s := m.run(t, f.policies(monitor), sinksFlag(t, "{cluster: prod, sinks: [{type: json, path: findings}, {type: csv, path: %s}]}", csv)).drive()
	s.succeeds(repeat{f.open, 1000})
	s.succeeds(repeat{f.exec, 50})
	s.succeeds(f.connect)
	r := s.finish()
	r.checkGaps(t)

	hostname, err := os.Hostname()
	must(t, err)
	lines := readFile(t, s.folder.path("findings"))
	records, counts := parseRecords(t, lines), map[findingKey]int{}
	for _, got := range records {
		counts[got.findingKey] += got.Count
		equal(t, "origin and coverage", []string{got.Kind, got.Cluster, got.Hostname, got.Coverage}, []string{"violation", "prod", hostname, covered})
		equal(t, "whether it has a peer", got.Peer == f.connect.To, got.Behavior == network)
		contains(t, "the CSV", readFile(t, csv), got.ID)
	}
	equal(t, "counts, against the report's", counts, r.counts())
	equal(t, "findings", len(counts), 3)
	if len(records) > 40 {
		t.Errorf("the repeats took %d records", len(records))
	}
	for what, text := range map[string]string{"the JSON": lines, "the CSV": readFile(t, csv), "the report": r.rawReport, "standard error": r.stderr} {
		if !strings.Contains(text, "REDACTED") || strings.Contains(text, "hunter2") {
			t.Errorf("%s shows the secret, or no arguments:\n%s", what, text)
		}
	}
}

func testBadSinks(t *testing.T, m machine) {
	for config, want := range map[string]string{
		"sinks: [{type: json, url: x}]":                                      "sinks.yaml: sinks[0].url",
		"sinks: [{type: json, path: absent/findings}]":                       "sink json: open absent/findings",
		"sinks: [{type: http, url: 'http://127.0.0.1:1', headersDir: none}]": "sink http: headersDir",
	} {
		r := m.run(t, m.forbid(t).policies(monitor), sinksFlag(t, "%s", config)).execute(dash, "-c", "echo started")
		equal(t, "exit status", r.status, statusNotStarted)
		equal(t, "the command's output", r.stdout, "")
		contains(t, "standard error", r.stderr, want)
	}
}

// readSpool returns how many records the one spool in a folder holds, and how many blocks of its size are free.
func readSpool(t *testing.T, dir string, size int) (records, free int) {
	const block = 4096
	names, err := filepath.Glob(dir + "/*/*.v1")
	must(t, err)
	free = size / block
	for _, name := range names {
		content := readFile(t, name)
		records, free = records+strings.Count(content, "\n"), free-(len(content)+block-1)/block
	}
	return records, free
}

// testSinkOutage overflows a spool, kills the process, and wants from the next exactly what was stored.
func testSinkOutage(t *testing.T, m machine) {
	var up atomic.Bool
	var mu sync.Mutex
	arrived := map[string]string{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch []record
		if json.NewDecoder(r.Body).Decode(&batch) != nil || !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, got := range batch {
			arrived[got.ID] = got.Target
		}
	}))
	defer server.Close()

	const operations, queue = 3000, 500
	files, spool := newFolder(t), newFolder(t)
	files.numberedFiles(0, operations)
	policies := []policy{monitor.policy("storm", opens.deny(files.dir+"/**"))}
	flag := sinksFlag(t, "{spoolDir: %s, sinks: [{type: http, url: '%s', spoolSize: 1Mi, queueSize: %d}]}", spool.dir, server.URL, queue)
	first := m.run(t, policies, flag, metricsFlag).drive()
	var before account
	for done := 0; done < operations; done += queue {
		first.succeeds(storm{Dir: files.dir, First: done, Files: queue, Rounds: 1})
		// A storm is quicker than a disk, and what is only in memory does not outlast a crash.
		before = first.awaitAccount("http", "the findings to be stored", func(a account) bool {
			records, free := readSpool(t, spool.dir, 1<<20)
			return a.Produced == done+queue && (records == a.Queued || free == 0)
		})
	}
	first.awaitExportGap(true)
	must(t, first.Process.Kill())
	_ = first.Wait()
	onDisk, _ := readSpool(t, spool.dir, 1<<20)

	second := m.run(t, policies, flag, metricsFlag).drive()
	stored := second.awaitAccount("http", "the failure", func(a account) bool { return a.Available == 0 })
	if before.Sent > 0 || before.Dropped == 0 || stored.Queued != onDisk || onDisk < before.Queued-queue || onDisk > before.Queued {
		t.Errorf("before the crash %+v, with %d on disk, and after it %+v", before, onDisk, stored)
	}
	second.awaitExportGap(true)
	up.Store(true)
	equal(t, "the account", second.awaitAccount("http", "the spool to empty", func(a account) bool { return a.Queued == 0 && a.Available == 1 }),
		account{Produced: stored.Queued, Sent: stored.Queued, Available: 1})
	second.awaitExportGap(false)
	r := second.finish()
	contains(t, "the gap", r.gap(t, gapKey{opens, observation, exportFailing}).Message, "sink http", "503")

	mu.Lock()
	defer mu.Unlock()
	equal(t, "distinct findings that arrived", len(slices.Compact(slices.Sorted(maps.Values(arrived)))), stored.Queued)
}

func testFullDisk(t *testing.T, m machine) {
	files, disk := newFolder(t), newFolder(t)
	files.numberedFiles(0, 100)
	mount(t, "tmpfs", disk.dir, "tmpfs", 0, "size=1m")
	ballast := disk.write("ballast", strings.Repeat("x", 1<<20-4096))
	policies := []policy{monitor.policy("storm", opens.deny(files.dir+"/**"))}
	s := m.run(t, policies, metricsFlag, "--require-coverage", sinksFlag(t, "sinks: [{type: json, path: %s}]", disk.path("findings"))).drive()
	s.succeeds(storm{Dir: files.dir, Files: 100, Rounds: 1})
	s.awaitExportGap(true)
	full := s.awaitAccount("json", "the findings", func(a account) bool { return a.Produced == 100 })
	equal(t, "sent, against the lines on the disk", full.Sent, len(parseRecords(t, readFile(t, disk.path("findings")))))
	equal(t, "the account", full, account{Produced: 100, Sent: full.Sent, Queued: 100 - full.Sent})

	must(t, unix.Unlink(ballast))
	s.awaitExportGap(false)
	r := s.finish()
	equal(t, "lines", len(parseRecords(t, readFile(t, disk.path("findings")))), 100)
	equal(t, "exit status", r.status, statusGap)
	r.checkGaps(t, gapKey{opens, observation, exportFailing})
	contains(t, "standard error", r.stderr, "sink json is failing", "no space left on device", "sink json has recovered")

	// A command may end before a failure has lasted long enough to be a gap in the ledger.
	r = m.run(t, policies, "--require-coverage", sinksFlag(t, "sinks: [{type: json, path: /dev/full}]")).execute(dash, "-c", `true <"$0"`, files.path("0"))
	equal(t, "exit status", r.status, statusGap)
	contains(t, "the gap", r.gap(t, gapKey{opens, observation, exportFailing}).Message, "1 dropped", "no space left on device")
}

func testRateLimit(t *testing.T, m machine) {
	files, rare := newFolder(t), newFolder(t).file("rare")
	files.numberedFiles(0, 1000)
	inv := m.run(t, []policy{monitor.policy("mixed", opens.deny(files.dir+"/**", rare))},
		sinksFlag(t, "sinks: [{type: json, path: findings, rateLimit: {findings: 10, window: 1h}}]"))
	s := inv.drive()
	s.succeeds(storm{Dir: files.dir, Files: 1000, Rounds: 1})
	s.succeeds(openFile{Path: rare})
	files.numberedFiles(1000, 1000)
	s.succeeds(storm{Dir: files.dir, First: 1000, Files: 1000, Rounds: 1})
	s.finish().checkGaps(t)

	lines := readFile(t, inv.folder.path("findings"))
	contains(t, "the findings", lines, `"target":"`+rare+`"`)
	records := parseRecords(t, lines)
	equal(t, "records", len(records), 11)
	notice := records[len(records)-1]
	equal(t, "the notice", fmt.Sprint(notice.Kind, " ", notice.Count), "suppression 1991")
}

func testStalledCollector(t *testing.T, m machine) {
	stalled := make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-stalled }))
	defer collector.Close()
	resume := sync.OnceFunc(func() { close(stalled) })
	defer resume()

	files := newFolder(t)
	files.numberedFiles(0, 50)
	inv := m.run(t, []policy{monitor.policy("storm", opens.deny(files.dir+"/**"))}, metricsFlag,
		sinksFlag(t, "sinks: [{type: otlp, queueSize: 20}, {type: json, path: findings}]"))
	inv.Env = []string{"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=" + collector.URL}
	s := inv.drive()
	s.succeeds(storm{Dir: files.dir, Files: 50, Rounds: 1})
	s.awaitAccount("json", "the other sink to have it all", func(a account) bool { return a.Sent == 50 })
	equal(t, "the account", s.awaitAccount("otlp", "the stall", func(a account) bool { return a.Available == 0 }), account{Produced: 50, Dropped: 30, Queued: 20})
	s.awaitExportGap(true)

	resume()
	s.awaitAccount("otlp", "the queue to empty", func(a account) bool { return a.Sent == 20 && a.Available == 1 })
	contains(t, "the gap", s.finish().gap(t, gapKey{opens, observation, exportFailing}).Message, "sink otlp: 30 dropped")
}
