package report

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile("testdata/"+name, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile("testdata/" + name)
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("%s differs (%v):\n%s", name, err, diff)
	}
}

func violation(target string, count uint64, verdicts ...finding.Verdict) finding.Violation {
	return finding.Violation{
		Behavior: coverage.Open, Target: target, Count: count, Verdicts: verdicts, Time: time.Now(),
		Process: &finding.Process{PID: 41, Comm: "cat", Path: "/usr/bin/cat", Args: []string{"cat", target}, Parents: []finding.Parent{{PID: 40, Comm: "sh"}}},
	}
}

func TestOutputs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := coverage.New(coverage.Options{})
		opens := coverage.Key{Subject: "s", Behavior: coverage.Open, Kind: coverage.Observation}
		ledger.Expect(opens, coverage.OpenExecObserve)
		ledger.Expect(coverage.Key{Subject: "s", Behavior: coverage.Network, Kind: coverage.Observation}, coverage.EgressObserve)
		ledger.Prove(coverage.OpenExecObserve, "lsm", time.Now())
		ledger.Confirm(opens, time.Now())
		ledger.Fail(coverage.EgressObserve, coverage.PhaseInit, coverage.Cause{Reason: coverage.PermissionDenied, Message: "missing CAP_NET_ADMIN"})
		ledger.Start("s", time.Now())

		var terminal, file bytes.Buffer
		live := NewLive(&terminal)
		findings := NewFindings(live.Announce)
		denied, watched := finding.Verdict{Policy: "payments", Action: finding.Denied}, finding.Verdict{Policy: "audit", Action: finding.WouldDeny}
		findings.Add(violation("/etc/shadow", 1, denied, watched))
		findings.Add(violation("/tmp/a\x1b[2J\n\u009b", 1, watched))
		findings.Add(violation("/tmp/\xff", 1, watched))
		time.Sleep(2 * time.Second)
		findings.Add(violation("/etc/shadow", 11, denied, watched))
		ledger.Count(coverage.OpenExecObserve, coverage.Events{Observed: 20, Delivered: 14, Dropped: map[coverage.DropReason]uint64{coverage.RingFull: 6}})
		ledger.Count(coverage.ExecTrace, coverage.Events{Observed: 5, Delivered: 5})
		ledger.Record(opens, coverage.Cause{Reason: coverage.EventsDropped, Message: "the ring was full"}, time.Now().Add(-time.Second), time.Now())
		ledger.Stop("s", time.Now())

		live.Close()
		r := New(ledger, findings.All())
		r.WriteSummary(&terminal)
		if err := r.WriteJSON(&file); err != nil {
			t.Fatal(err)
		}
		golden(t, "terminal.txt", terminal.String())
		golden(t, "report.json", file.String())
	})
}

func TestFullTableStillCountsKnownFindings(t *testing.T) {
	findings := NewFindings(func(Finding) {})
	verdict := finding.Verdict{Policy: "p", Action: finding.WouldDeny}
	v := violation("", 1, verdict)
	for i := range maxFindings {
		if v.Target = fmt.Sprint("/", i); !findings.Add(v) {
			t.Fatalf("no room for finding %d", i)
		}
	}
	if findings.Add(violation("/new", 1, verdict)) || findings.Add(violation("/0", 1, verdict, finding.Verdict{Policy: "q"})) {
		t.Error("a full table took a new finding")
	}
	if !findings.Add(violation("/0", 5, verdict)) || findings.All()[0].Count != 6 {
		t.Errorf("a known finding has the count %d, want 6", findings.All()[0].Count)
	}
}

func TestStalledTerminalBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled, terminal := io.Pipe()
		live := NewLive(terminal)
		const total = 10 * liveBurst
		for range total {
			live.Announce(Finding{Process: &finding.Process{}})
		}
		var skipped int
		go func() {
			skipped = live.Close()
			terminal.Close()
		}()
		printed, err := io.ReadAll(stalled)
		if lines := strings.Count(string(printed), "\n"); err != nil || lines != liveBurst || lines+skipped != total {
			t.Errorf("%d lines were printed and %d skipped, of %d: %v", lines, skipped, total, err)
		}
	})
}

func TestDomain(t *testing.T) {
	findings := NewFindings(func(Finding) {})
	for _, domain := range []string{"", "a\x1b.test", "other.test"} {
		v := violation("192.0.2.1:443", 1, finding.Verdict{Policy: "p", Action: finding.Denied})
		v.Flow.Domain = domain
		findings.Add(v)
	}
	r := New(coverage.New(coverage.Options{}), findings.All())
	var out bytes.Buffer
	r.WriteSummary(&out)
	if err := r.WriteJSON(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`192.0.2.1:443 ["a\x1b.test"]`, `"domain":"a\u001b.test","action":"Denied","count":3`} {
		if !bytes.Contains(out.Bytes(), []byte(want)) {
			t.Errorf("%s is not in:\n%s", want, &out)
		}
	}
}
