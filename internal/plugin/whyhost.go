package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/judge"
)

// WhyHost is the answer to `why --host`.
type WhyHost struct {
	Header
	Host
	Controller Controller `json:"controller"`
	// Rules and Sensors name those that select the host.
	Rules        []string      `json:"rules"`
	Sensors      []string      `json:"sensors,omitempty"`
	Expectations []Expectation `json:"expectations"`
	// Gaps holds those on record that the host had, or may have had.
	Gaps     []attest.Entry `json:"gaps"`
	Warnings []string       `json:"warnings,omitempty"`
}

// WhyHost explains the host of one node.
func (p Plugin) WhyHost(ctx context.Context, name string) (Verdict, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return CouldNotTell, fmt.Errorf("%q is not the name of a node", name)
	}
	installation, err := p.Client.Installation(ctx)
	if err != nil {
		return CouldNotTell, err
	}
	w := WhyHost{Controller: controllerOf(installation, p.Client.Now()), Rules: []string{}, Expectations: []Expectation{}, Gaps: []attest.Entry{}}
	snapshot, err := p.Client.Inventory(installation, apiread.Scope{Namespace: installation.Namespace, Node: name}).Snapshot(ctx)
	if err != nil {
		return CouldNotTell, err
	}
	if len(snapshot.Nodes) == 0 {
		return CouldNotTell, fmt.Errorf("there is no node %s; for one that is gone, see kubectl sightline gaps", name)
	}
	history, err := p.Client.History(ctx, installation, "")
	if err != nil {
		return CouldNotTell, err
	}
	verdict := judge.Cluster(snapshot)
	node := verdict.Nodes[0]
	if w.Host = hostOf(node); node.Host != nil {
		w.addRules(node.Host, verdict)
	}
	for _, gap := range history.Entries("", snapshot.Nodes[0].CreationTimestamp.Time) {
		if gap.Host && gap.Node == name || gap.Node == "" && w.State != notSelected {
			w.Gaps = append(w.Gaps, gap)
		}
	}
	w.Header = w.conclude(snapshot.Now)
	return p.write(&w)
}

func (w *WhyHost) addRules(host *judge.HostVerdict, verdict *judge.Verdict) {
	for _, rule := range verdict.Policies {
		if slices.Contains(host.Rules, rule.Policy) {
			w.Rules, w.Warnings = append(w.Rules, rule.Name), append(w.Warnings, warningsOf(rule)...)
		}
	}
	w.Sensors = sensorsAmong(host.Rules)
	for _, behavior := range host.Observed {
		cause := causeOf(host.Fault(behavior, coverage.Observation), State(coverage.Covered))
		w.Expectations = append(w.Expectations, Expectation{behavior, coverage.Observation, cause})
	}
}

func (w *WhyHost) conclude(now time.Time) Header {
	verdict, summary := Gap, "host "+w.Node+" "
	switch w.State {
	case State(coverage.Covered):
		verdict, summary = Covered, summary+"is covered"
	case notSelected:
		summary += "is not watched: no rule that compiles selects it"
		w.Remedy = "Apply a DetectionRule whose scope is Host, and set the chart's `host.enabled`."
	case State(coverage.Unknown):
		verdict, summary = CouldNotTell, summary+"has no fresh evidence of coverage"
	default:
		summary += "is " + string(w.State)
	}
	return w.Controller.qualify(verdict, summary, now)
}

func (w *WhyHost) describe(p *page) {
	p.line("  generation  %s", plain(w.Generation).text)
	p.line("  baseline    %s", plain(w.Baseline).text)
	p.line("  rules       %s", plain(strings.Join(w.Rules, ", ")).text)
	if len(w.Sensors) > 0 {
		p.line("  sensors     %s", strings.Join(w.Sensors, ", "))
	}
	if w.State == notSelected {
		p.line("  remedy      %s", w.Remedy)
	}
	causes := w.Controller.causes()
	var rows [][]cell
	for _, e := range w.Expectations {
		causes = append(causes, e.Cause)
		rows = append(rows, []cell{plain(e.Behavior), e.State.cell(), p.ago(e.Since), plain(e.Reason), plain(e.Message)})
	}
	p.table("BEHAVIOR STATE SINCE REASON | MESSAGE", rows)
	p.explain(causes)
	p.recentGaps(w.Gaps)
	p.notes(w.Warnings)
}
