package identity

import (
	"fmt"
	"testing"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/workload"
)

func TestGateHoldsOnlyTheHostsFindingsAndLosesNoCount(t *testing.T) {
	var passed []finding.Violation
	g := Gate{Next: func(v finding.Violation) bool {
		passed = append(passed, v)
		return true
	}}
	deliver := func(subject, target, rule string) bool {
		return g.Deliver(finding.Violation{Subject: subject, Target: target, Count: 2, Process: &finding.Process{}, Verdicts: []finding.Verdict{{Policy: rule}}})
	}
	deliver(workload.Host, "/a", "one")
	deliver(workload.Host, "/a", "two")
	for i := range maxHeld - 2 {
		deliver(workload.Host, fmt.Sprint(i), "one")
	}
	if deliver(workload.Host, "/b", "one") || !deliver(workload.Host, "/a", "one") || !deliver("ns/pod/app/1", "/b", "one") || len(passed) != 1 {
		t.Fatalf("a full gate must refuse only what is new from the host; %d passed", len(passed))
	}
	if held := g.Held(); held != 2*maxHeld+2 {
		t.Errorf("%d operations are held", held)
	}

	g.Open()
	deliver(workload.Host, "/c", "one")
	g.Close()
	deliver(workload.Host, "/d", "one")
	if len(passed) != maxHeld+2 || passed[1].Count != 4 || passed[2].Count != 2 || passed[maxHeld+1].Target != "/c" || g.Held() != 2 {
		t.Errorf("%d passed, beginning with %+v, and %d operations are held", len(passed), passed[:3], g.Held())
	}
}

func TestGenerationIsOfOneNodeAndMachine(t *testing.T) {
	machine, err := parseMachineID(machineA)
	must(t, err)
	if g := machine.generation("cluster", "node"); !g.Of("node", machineA) || g.Of("again", machineA) || g.Of("node", machineB) || g.Of("", "") {
		t.Errorf("%+v is not of its own Node alone", g)
	}
}
