//go:build kernel

package e2e

import (
	"testing"

	"github.com/sightline-runtime/sightline/internal/lab"
)

const (
	host            = "host"
	guest61         = "guest-6.1"
	guest612        = "guest-6.12"
	guestNoLSM      = "guest-6.12-no-bpf-lsm"
	guestLockdown   = "guest-6.12-lockdown"
	guestTracepoint = "guest-6.1-tracepoint"
)

const (
	lsm        = "lsm"
	fmodRet    = "fmod-ret"
	tracepoint = "tracepoint"
)

func machines() []machine {
	return []machine{
		{name: host},
		{name: guest61, guest: lab.Guest{Kernel: "6.1"}, backend: lsm},
		{name: guest612, guest: lab.Guest{Kernel: "6.12"}, backend: lsm},
		{name: guestNoLSM, guest: lab.Guest{Kernel: "6.12", Cmdline: "lsm=landlock,lockdown,yama"}, backend: fmodRet},
		{name: guestLockdown, guest: lab.Guest{Kernel: "6.12", Cmdline: "lockdown=confidentiality"}, backend: lsm},
		{name: guestTracepoint, guest: lab.Guest{Kernel: "6.1"}, backend: tracepoint, flags: []string{"--backend", tracepoint}},
	}
}

func TestMachine(t *testing.T) {
	onMachines(t, []test{
		{name: "enforce", run: func(t *testing.T, m machine) { runCases(t, m, enforce) }},
		{name: "monitor", run: testMonitor, on: []string{host, guest61, guest612, guestTracepoint}}, // the others in TestSoak
		{name: "doctor", run: testDoctor},

		{name: "names", run: testNames, on: []string{host}},
		{name: "pack", run: testPack, on: []string{host}},
		{name: "rule-error", run: testRuleError, on: []string{host}},
		{name: "conservation", run: testConservation, on: []string{host}},

		{name: "baseline", run: testBaseline, on: []string{host}},
		{name: "learning", run: testLearning, on: []string{host}},
		{name: "partial-baseline", run: testPartialBaseline, on: []string{host}},
		{name: "baseline-errors", run: testBaselineErrors, on: []string{host}},

		{name: "no-bpf-lsm", run: testInactiveLSM, on: []string{guestNoLSM}},
		{name: "no-trampolines", run: testNoTrampolines, on: []string{guest61}},
		{name: "btf", run: testBTF, on: []string{guest61}},
		{name: "lockdown", run: testLockdown, on: []string{guestLockdown}},
		{name: "unenforceable-rule", run: testUnenforceableRule, on: []string{host, guest61}},
		{name: "unprivileged", run: testUnprivileged, on: []string{host}},
		{name: "no-net-admin", run: testNoNetAdmin, on: []string{host}},
		{name: "policy-capacity", run: testPolicyCapacity, on: []string{host}},
		{name: "rule-capacity", run: testRuleCapacity, on: []string{host}},
		{name: "detached-link", run: testDetachedLink, on: []string{host, guest61}},
		{name: "command-leaves", run: testCommandLeaves, on: []string{host, guest61}},

		{name: "standalone", run: testStandalone, on: []string{guest61}},
		{name: "integrity", run: testIntegrity, on: []string{guest61}},
		{name: "lineage", run: testLineage, on: []string{guest61, guest612, guestLockdown}},
		{name: "malware", run: testMalware, on: []string{guest612}, tools: []string{"clamd"}},
		{name: "malware-flags", run: testMalwareFlags, on: []string{host}},

		{name: "ending", run: testEnding, on: []string{host, guest612}},
		{name: "exit-status", run: testExitStatus, on: []string{host}},
		{name: "invalid-policy", run: testInvalidPolicy, on: []string{host}},
		{name: "bad-computed-value", run: testBadComputedValue, on: []string{host}},
		{name: "inheritance", run: testInheritance, on: []string{host}},
		{name: "live-output", run: testLiveOutput, on: []string{host}},
		{name: "signals", run: testSignals, on: []string{host}},
		{name: "terminal", run: testTerminal, on: []string{host}},
		{name: "metrics", run: testMetrics, on: []string{host}},
		{name: "version", run: testVersion, on: []string{host}},
		{name: "completion", run: testCompletion, on: []string{host}},
		{name: "check", run: testCheck, on: []string{host}},
		{name: "sbom", run: testSBOM, on: []string{host}},
	})
}

func testMonitor(t *testing.T, m machine) { runCases(t, m, monitor) }
