package screen

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/policy"
)

func TestOnlyFindingsAreDelivered(t *testing.T) {
	filtered, err := policy.Compile(&v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: "filtered"}, Spec: v1alpha1.RuntimePolicySpec{
		MonitorFilter: &v1alpha1.MonitorFilter{Expressions: []v1alpha1.NamedExpression{
			{Name: "module", Expression: "event.pod.name == 'web' && !event.kernelDenied && '-m' in event.exec.argv"},
		}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	var s Screen
	var delivered []string
	s.Expect(map[string][]string{"filtered": nil, "excused": {"used", "unused"}})
	deliver := s.Before(func(v finding.Violation) bool {
		delivered = append(delivered, fmt.Sprint(len(v.Verdicts), v.Verdicts[0].Policy, v.Process.Args))
		return false
	}, func(subject string) *policy.Pod { return &policy.Pod{Name: subject} })

	verdicts := []finding.Verdict{{Policy: "excused", Exception: "used"}, {Policy: "filtered", Action: finding.WouldDeny, Filter: filtered.Filter}}
	exec := func(cut bool, args ...string) bool {
		return deliver(finding.Violation{Subject: "web", Behavior: coverage.Exec, Verdicts: verdicts, Count: 2, Process: &finding.Process{Args: args, ArgsCut: cut}})
	}
	if !exec(false, "python", "a.py") || exec(false, "python", "-m", "b") || s.Failure(&filtered) != nil {
		t.Error("only what is passed on may be refused room, and nothing has failed")
	}
	if exec(true, "python", "long"); s.Failure(&filtered) == nil {
		t.Error("the filter could not see all the arguments, and has not failed")
	}
	if got, want := fmt.Sprint(delivered), "[1filtered[python -m b] 1filtered[python long]]"; got != want {
		t.Errorf("delivered %s, want %s", got, want)
	}
	if got, want := fmt.Sprint(s.Hits()), "[{excused unused 0} {excused used 6}]"; got != want {
		t.Errorf("hits are %s, want %s", got, want)
	}
	s.Expect(map[string][]string{"excused": {"used"}})
	if got, want := fmt.Sprint(s.Hits(), s.Failure(&filtered)), "[{excused used 6}] <nil>"; got != want {
		t.Errorf("after an edit: %s, want %s", got, want)
	}
}
