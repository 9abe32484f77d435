package baseline

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

func gap(behavior coverage.Behavior, reason coverage.Reason, start, end time.Time) coverage.Gap {
	return coverage.Gap{Key: coverage.Key{Behavior: behavior, Kind: coverage.Observation}, Cause: coverage.Cause{Reason: reason, Message: "why"}, Start: start, End: end}
}

func TestWhichGapsMakeABaselinePartial(t *testing.T) {
	unenforced := gap(coverage.Open, coverage.AttachFailed, at(12), at(13))
	unenforced.Key.Kind = coverage.Enforcement
	for name, tc := range map[string]struct {
		gap  coverage.Gap
		want string
	}{
		"dropped events":  {gap(coverage.Open, coverage.EventsDropped, at(12), at(13)), "Partial []"},
		"an instant":      {gap(coverage.DNS, coverage.EventsDropped, at(12), at(12)), "Partial []"},
		"a restart":       {gap("", coverage.AgentDown, at(12), at(13)), "Partial []"},
		"still open":      {gap(coverage.Exec, coverage.CanaryMissed, at(1), time.Time{}), "Partial []"},
		"before":          {gap(coverage.Open, coverage.EventsDropped, at(1), at(9)), "Full []"},
		"after":           {gap(coverage.Open, coverage.EventsDropped, at(21), time.Time{}), "Full []"},
		"learning itself": {gap(coverage.Baseline, coverage.BaselineLearning, at(10), at(20)), "Full []"},
		"enforcement":     {unenforced, "Full []"},
		"no capabilities": {gap(coverage.Capability, coverage.KernelUnsupported, at(10), at(20)), "Full [capability]"},
		"no opens":        {gap(coverage.Open, coverage.KernelUnsupported, at(10), at(20)), "Partial [open]"},
	} {
		status := completed(Missed("n", []coverage.Gap{tc.gap}, at(10), at(20))).Status
		equal(t, name, fmt.Sprint(status.Completeness, " ", status.NotLearned), tc.want)
	}
}

func TestTheShortfallNamesACauseAndNotItsSymptom(t *testing.T) {
	gaps := []coverage.Gap{gap(coverage.Syscall, coverage.DependencyUnavailable, at(1), at(3)), gap(coverage.Open, coverage.PermissionDenied, at(1), at(3))}
	equal(t, "shortfall", Shortfall(completed(Missed("", gaps, at(1), at(3)))), "it was learned across 2 gaps, among them PermissionDenied (why)")
}

func TestAGapIsListedOnce(t *testing.T) {
	early := Missed("n", []coverage.Gap{gap(coverage.Open, coverage.CanaryMissed, at(2), time.Time{})}, at(1), time.Time{})
	late := Missed("n", []coverage.Gap{gap(coverage.Open, coverage.CanaryMissed, at(2), at(3)), gap(coverage.Exec, coverage.CanaryMissed, at(2), at(3))}, at(1), at(9))
	equal(t, "gaps", Merge(early, late).Gaps, []v1alpha1.BaselineGap{{
		Reason: coverage.CanaryMissed, Message: "why", Node: "n", Behaviors: []coverage.Behavior{coverage.Exec, coverage.Open}, Start: micro(at(2)), End: new(micro(at(3))),
	}})
}

func TestMergeLosesNothingInAnyOrder(t *testing.T) {
	seeded(t, func(t *testing.T, r *rand.Rand) {
		seen := randomOperations(r, 600)
		var shares []v1alpha1.Learned
		for i := range 3 {
			var gaps []coverage.Gap
			for range r.IntN(40) {
				gaps = append(gaps, gap(pick(r, Behaviors()...), coverage.EventsDropped, at(10+r.IntN(40)), pick(r, at(55), time.Time{})))
			}
			share := Missed(fmt.Sprint("node", i), gaps, at(i), at(57+i))
			share.Content, share.StartupSeen = learn(seen[200*i:200*(i+1)]...).Content, i == 1
			shares = append(shares, share)
		}
		merged := Merge(shares...)
		equal(t, "in another order", Merge(shares[2], shares[0], shares[1]), merged)
		equal(t, "merged again", Merge(merged, merged, shares[0]), merged)
		equal(t, "the window", fmt.Sprint(merged.Start.Second(), merged.End.Second(), merged.StartupSeen, len(merged.Gaps) <= maxGaps), "0 59 true true")

		atOnce, inTurn := index(t, merged), index(t, Merge(Merge(shares[1], shares[2]), shares[0]))
		for _, v := range seen {
			if !atOnce.Knows(v) || !inTurn.Knows(v) {
				t.Errorf("%s %q was lost", v.Behavior, v.Target)
			}
		}
	})
}

func TestNames(t *testing.T) {
	web := v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectContainer, Namespace: "shop", OwnerKind: "Deployment", OwnerName: "web", Container: "main", ImageDigest: "sha256:1"}
	tagged := web
	tagged.Image = "web:2"
	equal(t, "with another tag", Name(tagged), Name(web))

	names := map[string]bool{Name(web): true}
	for i, change := range []func(*v1alpha1.BaselineSubject){
		func(s *v1alpha1.BaselineSubject) { s.ImageDigest = "sha256:2" },
		func(s *v1alpha1.BaselineSubject) { s.OwnerKind = "StatefulSet" },
		func(s *v1alpha1.BaselineSubject) { s.Namespace, s.OwnerName = "shop-web", "" },
		func(s *v1alpha1.BaselineSubject) { s.OwnerName = strings.Repeat("a.", 120) },
		func(s *v1alpha1.BaselineSubject) { s.Container = "side" },
		func(s *v1alpha1.BaselineSubject) {
			*s = v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: "a"}
		},
		func(s *v1alpha1.BaselineSubject) {
			*s = v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: "b"}
		},
		func(s *v1alpha1.BaselineSubject) {
			*s = v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectCommand, Command: []string{"./É"}}
		},
	} {
		subject := web
		change(&subject)
		name := Name(subject)
		if !insert(names, name) {
			t.Errorf("change %d gives %s again", i, name)
		}
		equal(t, name, validation.IsDNS1123Label(name), nil)
		equal(t, "its share", validation.IsDNS1123Subdomain(ShareName(name, strings.Repeat("a.", 126)+"a")), nil)
	}
}
