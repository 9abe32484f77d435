package checker

import (
	"compress/gzip"
	"encoding/json"
	"go/build"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// recorded returns the history of a real run, to which there is no objection.
func recorded(t *testing.T) *History {
	t.Helper()
	file, err := os.Open("testdata/history.json.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var h History
	content, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(content).Decode(&h)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &h
}

func breached(t *testing.T, h *History) (properties []Property) {
	t.Helper()
	outcomes, err := Check(h)
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range outcomes {
		for _, objection := range o.Objections {
			properties = append(properties, objection.Property)
		}
	}
	slices.Sort(properties)
	return slices.Compact(properties)
}

// episode returns the first that begins with a kind of fault, or with "" the first that has none.
func episode(t *testing.T, h *History, kind string) *Episode {
	t.Helper()
	for i, e := range h.Episodes {
		if len(e.Faults) == 0 && kind == "" || len(e.Faults) > 0 && e.Faults[0].Kind == kind {
			return &h.Episodes[i]
		}
	}
	t.Fatalf("the recorded history has no episode of %q", kind)
	return nil
}

func editGaps(h *History, reason string, edit func(*Gap)) {
	for i := range h.Gaps {
		if h.Gaps[i].Reason == reason {
			edit(&h.Gaps[i])
		}
	}
}

func TestTheRecordedHistoryPasses(t *testing.T) {
	h := recorded(t)
	if got := breached(t, h); len(got) > 0 {
		t.Errorf("it is not %v", got)
	}
	outcomes, _ := Check(h)
	var table strings.Builder
	WriteTable(&table, outcomes)
	for _, row := range []string{"| `agent-killed` | 1 | 1 |", "| **Any fault** | 3 | 1 |", "| **No fault** | 1 | 0 |"} {
		if !strings.Contains(table.String(), row) {
			t.Errorf("the table lacks %q:\n%s", row, &table)
		}
	}
}

func TestWithoutAGapItIsNotSound(t *testing.T) {
	for _, reason := range []string{"AgentDown", "EventsDropped"} {
		h := recorded(t)
		h.Gaps = slices.DeleteFunc(h.Gaps, func(g Gap) bool { return g.Reason == reason })
		if got := breached(t, h); !slices.Contains(got, Sound) {
			t.Errorf("without its %s gaps, the objections are only to %v", reason, got)
		}
	}
}

func TestEveryPropertyCanFail(t *testing.T) {
	lastAccount := func(h *History) *Account { return &h.Accounts[len(h.Accounts)-1] }
	for name, tc := range map[string]struct {
		want  Property
		spoil func(*History)
	}{
		"a gap says nothing of enforcement": {Sound, func(h *History) { editGaps(h, "AgentDown", func(g *Gap) { g.Unenforced = nil }) }},
		"a gap leaves out a behavior": {Sound, func(h *History) {
			editGaps(h, "AgentDown", func(g *Gap) {
				g.Unobserved = slices.DeleteFunc(g.Unobserved, func(b string) bool { return b == "exec" })
			})
		}},
		"a gap is of another subject": {Sound, func(h *History) { editGaps(h, "AgentDown", func(g *Gap) { g.Subject = "other" }) }},
		"a gap ends early":            {Sound, func(h *History) { editGaps(h, "AgentDown", func(g *Gap) { g.End = g.End.Add(-5 * time.Second) }) }},
		"a gap ends before it starts": {Sound, func(h *History) { editGaps(h, "AgentDown", func(g *Gap) { g.Start = g.Start.Add(Step) }) }},
		"a gap is admitted only in a later episode": {Sound, func(h *History) {
			editGaps(h, "AgentDown", func(g *Gap) { g.End = episode(t, h, "ring-full").End })
		}},
		"one finding is missing":  {Sound, func(h *History) { h.Findings = h.Findings[1:] }},
		"one open is let through": {Sound, func(h *History) { h.Operations[0].Allowed = 1 }},
		"a monitor refuses":       {Sound, func(h *History) { h.Operations[0].Forbidden = false }},

		"a gap starts too soon": {Tight, func(h *History) { editGaps(h, "AgentDown", func(g *Gap) { g.Start = g.Start.Add(-11 * time.Second) }) }},
		"a gap stays open":      {Tight, func(h *History) { editGaps(h, "EventsDropped", func(g *Gap) { g.End = time.Time{} }) }},
		"a gap ends too late": {Tight, func(h *History) {
			editGaps(h, "EventsDropped", func(g *Gap) { g.End = g.End.Add(10*time.Second + time.Second/2) })
		}},
		"a gap has no fault": {Tight, func(h *History) {
			end := episode(t, h, "").End.Add(-time.Second)
			h.Gaps = append(h.Gaps, Gap{Span: Span{end, end}, Reason: "CanaryMissed"})
		}},

		"the status stays green": {Prompt, func(h *History) {
			episode(t, h, "agent-killed").Faults[0].Silent = false
			for i, s := range h.Samples {
				h.Samples[i] = Sample{At: s.At, Covered: true}
			}
		}},
		"coverage stays away": {Prompt, func(h *History) { h.Episodes[0].Stuck = "Blind" }},

		"an event goes missing": {Conserved, func(h *History) { lastAccount(h).Sources["dnsquery"] = Events{Observed: 2, Delivered: 1} }},
		"a sink loses count":    {Conserved, func(h *History) { lastAccount(h).Sinks["other"] = Sink{Produced: 1} }},
		"a record never came":   {Conserved, func(h *History) { lastAccount(h).Records-- }},
		"a count is wrong":      {Conserved, func(h *History) { lastAccount(h).Counted++ }},
		"an event is made up":   {Conserved, func(h *History) { lastAccount(h).Sources["other"] = Events{Observed: 500, Dropped: 500} }},

		"the storm is a neighbour's": {Isolated, func(h *History) { episode(t, h, "ring-full").Faults[0].Subject = "neighbour" }},
	} {
		h := recorded(t)
		tc.spoil(h)
		if got := breached(t, h); !slices.Contains(got, tc.want) {
			t.Errorf("if %s, the objections are to %v, and not to %s", name, got, tc.want)
		}
	}
}

func TestAGapGoesWithTheOneThatTakesOver(t *testing.T) {
	for _, adjoins := range []bool{true, false} {
		h := recorded(t)
		e := episode(t, h, "agent-killed")
		handover := e.Start.Add(-time.Second)
		h.Gaps = append(h.Gaps, Gap{Span: Span{handover.Add(-time.Second), handover}, Reason: "ReportStale"})
		if adjoins {
			h.Gaps = append(h.Gaps, Gap{Span: Span{handover, e.Faults[0].End}, Reason: "CanaryMissed"})
		}
		if got := breached(t, h); slices.Contains(got, Tight) == adjoins {
			t.Errorf("when another gap adjoins it is %t, the objections are to %v", adjoins, got)
		}
	}
}

func TestAThinHistoryIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*History){
		"episodes": func(h *History) { h.Episodes = nil },
		"samples":  func(h *History) { h.Samples = nil },
		"accounts": func(h *History) { h.Accounts = nil },
		"execs": func(h *History) {
			h.Operations = slices.DeleteFunc(h.Operations, func(op Operation) bool { return op.Behavior == "exec" })
		},
	} {
		h := recorded(t)
		spoil(h)
		if _, err := Check(h); err == nil {
			t.Errorf("a history with no %s is judged", name)
		}
	}
}

func TestItSharesNoCode(t *testing.T) {
	checker, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range checker.Imports {
		if strings.Contains(path, ".") {
			t.Errorf("it imports %s", path)
		}
	}
}
