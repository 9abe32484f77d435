package plugin

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/selection"
)

// Exception is one that selects the pod.
type Exception struct {
	Policy   string    `json:"policy"`
	Name     string    `json:"name"`
	Behavior string    `json:"behavior"`
	Values   []string  `json:"values"`
	Reason   string    `json:"reason"`
	Expires  time.Time `json:"expires"`
	Lapsed   bool      `json:"lapsed"`
	// NodeHits counts the operations that it has excused on the pod's node since the agent started.
	// It is nil if that agent has no fresh report on the policy.
	NodeHits *int64 `json:"nodeHits,omitempty"`
}

func (w *Why) addExceptions(pod *corev1.Pod, snapshot judge.Snapshot, verdict *judge.Verdict) {
	var namespace map[string]string
	for i := range snapshot.Namespaces {
		if snapshot.Namespaces[i].Name == pod.Namespace {
			namespace = snapshot.Namespaces[i].Labels
		}
	}
	for _, policy := range verdict.Policies {
		if policy.Rule || !slices.Contains(w.Policies, policy.Name) {
			continue
		}
		object := &snapshot.Policies[slices.IndexFunc(snapshot.Policies, func(rp v1alpha1.RuntimePolicy) bool { return rp.UID == policy.UID })]
		if policy.Invalid != nil {
			w.Warnings = append(w.Warnings, "policy "+policy.Name+": an earlier generation is in force, whose exceptions cannot be shown")
			continue
		}
		report := reportOn(object, pod.Spec.NodeName, verdict)
		for _, e := range object.Spec.Exceptions {
			// Neither fails for a policy that compiles.
			selector, err := selection.OfException(e)
			expires, _ := e.Expiry()
			if err == nil && selector.Matches(pod.Labels, namespace) {
				w.Exceptions = append(w.Exceptions, Exception{
					Policy: policy.Name, Name: e.Name, Behavior: e.Behavior, Values: e.Values, Reason: e.Reason,
					Expires: expires.UTC(), Lapsed: !expires.After(snapshot.Now), NodeHits: hitsOf(report, e.Name),
				})
			}
		}
	}
}

// reportOn returns what a node has freshly said of a policy, or nil.
func reportOn(object *v1alpha1.RuntimePolicy, node string, verdict *judge.Verdict) *v1alpha1.PolicyReport {
	for _, n := range verdict.Nodes {
		if n.Name != node || n.Silence != nil || n.Report == nil {
			continue
		}
		if i := slices.IndexFunc(n.Report.Policies, func(r v1alpha1.PolicyReport) bool { return r.UID == object.UID }); i >= 0 {
			return &n.Report.Policies[i]
		}
	}
	return nil
}

func hitsOf(report *v1alpha1.PolicyReport, exception string) *int64 {
	if report == nil {
		return nil
	}
	for _, e := range report.Exceptions {
		if e.Name == exception {
			return &e.Hits
		}
	}
	return new(int64)
}

func (p *page) exceptions(exceptions []Exception) {
	const maxValues = 3
	if len(exceptions) > 0 {
		p.line("\nIts exceptions:")
	}
	var rows [][]cell
	for _, e := range exceptions {
		var values []string
		for i, value := range e.Values {
			if i == maxValues && !p.wide {
				values = append(values, "and "+strconv.Itoa(len(e.Values)-i)+" more")
				break
			}
			values = append(values, safe(value))
		}
		expires, hits := attest.Clock(e.Expires), ""
		if e.Lapsed {
			expires += " (lapsed)"
		}
		if e.NodeHits != nil {
			hits = strconv.FormatInt(*e.NodeHits, 10)
		}
		rows = append(rows, []cell{
			plain(e.Policy + "/" + e.Name), plain(e.Behavior), {text: strings.Join(values, ", ")}, plain(expires), plain(hits), plain(e.Reason),
		})
	}
	p.shortTable("EXCEPTION BEHAVIOR VALUES EXPIRES NODE-HITS REASON", rows)
}
