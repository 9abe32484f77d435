package judge_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

func TestOnlyNodesCanVouchForFetchedValues(t *testing.T) {
	for name, tc := range map[string]struct {
		edit          func(*world)
		want, message string
	}{
		"all have them": {func(*world) {}, "2/2 2/2", "every value"},
		"one lacks them": {
			func(w *world) { w.first().Policies[0].Unusable = []string{"spec: failed"} },
			"Ready=F:UnusableTargets TargetsValid=F:UnusableTargets", "node a: spec: failed",
		},
		"one is silent": {func(w *world) { w.Leases = w.Leases[1:] }, "TargetsValid=U:ReportStale", "node a"},
		"one cannot learn names": {
			func(w *world) { w.first().Sources[3] = down(coverage.DNSQuery, coverage.InitFailed) }, "Sources=F:InitFailed", "every value",
		},
	} {
		w := newWorld([]string{"a", "b"}, `{podSelector: {matchLabels: {app: web}}, behaviors: [{network: {deny: {expression: "http.get('https://a.example').body"}}}]}`)
		tc.edit(w)
		status := w.judge().Policies[0].Status
		message := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionTargetsValid).Message
		if got := troubles(status); !strings.HasSuffix(got, tc.want) && !strings.Contains(got, tc.want+" Obs") || !strings.Contains(message, tc.message) {
			t.Errorf("%s: got %s (%s), want %s", name, got, message, tc.want)
		}
	}
}
