package coverage_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/coverage"
)

func TestWorst(t *testing.T) {
	order := []coverage.State{covered, coverage.Excluded, degraded, unknown, blind}
	for i, a := range order {
		for j, b := range order {
			if got, want := coverage.Worst(a, b), order[max(i, j)]; got != want {
				t.Errorf("Worst(%s, %s) = %s, want %s", a, b, got, want)
			}
		}
	}
	for _, states := range [][]coverage.State{nil, {""}, {covered, ""}, {"covered", degraded}} {
		if got := coverage.Worst(states...); got != unknown {
			t.Errorf("Worst(%q) = %q, want Unknown", states, got)
		}
	}
}

func TestEveryReasonHasItsStateMeaningAndRemedy(t *testing.T) {
	want := map[coverage.State][]coverage.Reason{
		blind: {
			"KernelUnsupported", "PermissionDenied", "InitFailed", "ReaderFailed", "DependencyUnavailable",
			"CanaryMissed", "AttachFailed", "AttachedLate", "DiscoveryLost", "SandboxedRuntime",
			"CapacityExceeded", "IdentityPending", "BaselineLearning", "SwitchedOff", "HostUnwatched", "ScannerUnavailable",
		},
		degraded: {
			"UnobservedRoute", "EventsDropped", "RuleError", "BaselinePartial", "ExportFailing",
			"FolderMissing", "ScanOnly", "SignaturesStale", "ScanSkipped", "ScanFailed",
		},
		unknown: {"AgentMissing", "AgentDown", "ReportStale", "ControllerDown"},
	}
	got := map[coverage.State][]coverage.Reason{}
	var seen []string
	for _, r := range coverage.Reasons() {
		got[r.State()] = append(got[r.State()], r)
		for _, text := range []string{r.Meaning(), r.Remedy()} {
			if !strings.HasSuffix(text, ".") || len(text) > 100 || strings.ContainsAny(text, "|\n") || slices.Contains(seen, text) {
				t.Errorf("%s: %q is not a short sentence of its own that fits a table cell", r, text)
			}
			seen = append(seen, text)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("reasons by state (-want +got):\n%s", diff)
	}
}

func TestUndeclaredReasonIsUnknown(t *testing.T) {
	f := running(t)
	f.Raise(observed, coverage.Cause{Reason: "Novel"}, second(0))
	f.want(observed, unknown, unknown, "Novel 0..")
}

func TestCauseOf(t *testing.T) {
	denied := coverage.Cause{Reason: coverage.PermissionDenied, Message: "missing CAP_BPF"}
	for _, test := range []struct {
		err     error
		reason  coverage.Reason
		message string
	}{
		{denied, coverage.PermissionDenied, "missing CAP_BPF"},
		{fmt.Errorf("load egress: %w", denied), coverage.PermissionDenied, "load egress: missing CAP_BPF"},
		{errors.Join(errors.New("lsm"), denied), coverage.PermissionDenied, "lsm\nmissing CAP_BPF"},
		{errors.New("no memory"), coverage.InitFailed, "no memory"},
		{coverage.Cause{Message: "no reason"}, coverage.InitFailed, "no reason"},
		{nil, coverage.InitFailed, ""},
	} {
		if got := coverage.CauseOf(test.err, coverage.InitFailed); got.Reason != test.reason || got.Message != test.message {
			t.Errorf("CauseOf(%v) = %s, %q; want %s, %q", test.err, got.Reason, got.Message, test.reason, test.message)
		}
	}
}

func TestLongMessageKeepsItsEnds(t *testing.T) {
	for padding := range utf8.UTFMax {
		f := running(t)
		pad := strings.Repeat(".", padding)
		message := "load: " + pad + strings.Repeat("𝄞", 5000) + pad + ": invalid argument"
		f.Fail(src, coverage.PhaseInit, coverage.Cause{Reason: coverage.InitFailed, Message: message})
		f.Raise(observed, coverage.Cause{Reason: coverage.AttachFailed, Message: message}, second(0))
		f.Record(observed, coverage.Cause{Reason: coverage.EventsDropped, Message: message}, second(0), second(0))
		gaps := f.gaps(observed)
		if len(gaps) != 3 {
			t.Fatalf("gaps = %q, want three", show(gaps))
		}
		for _, g := range gaps {
			got := g.Cause.Message
			if len(got) > 1024 || !utf8.ValidString(got) || !strings.HasPrefix(got, "load: ") || !strings.HasSuffix(got, ": invalid argument") {
				t.Errorf("%s: message of %d bytes: %q", g.Cause.Reason, len(got), got)
			}
		}
	}
}
