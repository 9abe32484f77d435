package plugin

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

func (s *Status) describe(p *page) {
	some := func(n int32, what string) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf(", %d %s", n, what)
	}
	nodes, pods := s.Counts.Nodes, s.Counts.Pods
	if s.Namespace != "" {
		p.line("  namespace   %s", s.Namespace)
	}
	if s.Controller.Alive {
		p.line("  controller  alive")
	} else {
		p.line("  controller  %s: what follows is from the agents alone, and no gap is being recorded", p.paint.Paint(text.Yellow, "down"))
	}
	p.line("  nodes       %s healthy%s", nodes.Summary, some(nodes.Failing, "failing")+some(nodes.Unknown, "unknown")+some(nodes.Unreached, "beyond the DaemonSet's reach"))
	p.line("  pods        %s covered%s", pods.Summary, some(pods.Failing, "failing")+some(pods.Unknown, "unknown")+some(pods.Pending, "pending")+some(pods.Excluded, "excluded"))

	causes := s.Controller.causes()
	p.policies("POLICY MODE", s.Policies)
	p.policies("RULE SCOPE", s.Rules)
	p.policies("SENSOR SCOPE", s.Sensors)

	var rows [][]cell
	for _, n := range s.Nodes {
		causes = append(causes, n.Cause)
		rows = append(rows, []cell{
			plain(n.Name), n.State.cell(), plain(n.Pods.Summary), plain(n.Backend), plain(n.Discovery), plain(n.Reason), p.ago(n.Since),
			plain(n.Version), plain(n.Kernel), plain(n.Message),
		})
	}
	p.shortTable("NODE STATE PODS BACKEND DISCOVERY REASON SINCE | VERSION KERNEL MESSAGE", rows)

	rows = nil
	for _, h := range s.Hosts {
		causes = append(causes, h.Cause)
		rows = append(rows, []cell{plain(h.Node), h.State.cell(), plain(h.Baseline), plain(h.Reason), p.ago(h.Since), plain(h.Generation), plain(h.Message)})
	}
	p.shortTable("HOST STATE BASELINE REASON SINCE | GENERATION MESSAGE", rows)

	rows = nil
	for _, pod := range s.UncoveredPods {
		causes = append(causes, pod.Cause)
		rows = append(rows, []cell{plain(pod.Namespace + "/" + pod.Name), plain(pod.Node), pod.State.cell(), plain(pod.Reason), p.ago(pod.Since), plain(pod.Message)})
	}
	p.shortTable("POD NODE STATE REASON SINCE | MESSAGE", rows)
	p.explain(causes)
	p.notes(s.notes())
}

func (p *page) policies(headings string, policies []Policy) {
	var rows [][]cell
	for _, policy := range policies {
		ready := plain(policy.Ready)
		ready.colour = policy.state().cell().colour
		rows = append(rows, []cell{
			plain(policy.Name), plain(cmp.Or(string(policy.Mode), string(policy.Scope))), ready,
			plain(policy.Nodes.Summary), plain(policy.Pods.Summary), plain(policy.Reason), plain(policy.Message),
		})
	}
	p.shortTable(headings+" READY NODES PODS REASON | MESSAGE", rows)
}

// notes gives what the tables and the causes do not.
func (s *Status) notes() []string {
	var notes []string
	for _, policy := range slices.Concat(s.Policies, s.Rules, s.Sensors) {
		name := policy.noun + " " + policy.Name
		// Other troubles are some node's, and are explained with it.
		if policy.Ready != metav1.ConditionTrue && !slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.explains(policy) }) {
			notes = append(notes, name+": "+policy.Message)
		}
		for _, warning := range policy.Warnings {
			notes = append(notes, name+": "+warning)
		}
	}
	for _, node := range s.Nodes {
		for _, warning := range node.Warnings {
			notes = append(notes, "node "+node.Name+": "+warning)
		}
	}
	return notes
}

func (n Node) explains(policy Policy) bool {
	unavailable := policy.Reason == v1alpha1.ReasonEnforcementUnavailable || policy.Reason == v1alpha1.ReasonObservationUnavailable
	return n.Reason != "" && (unavailable || n.Reason == coverage.Reason(policy.Reason))
}
