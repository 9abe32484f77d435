package main

import (
	"fmt"
	"strings"
)

const introduction = `# Alerts

~alerts/rules.yaml~ has the recording rules and alerts, and ~alerts/alertmanager.yaml~ the grouping and
inhibition. They need Prometheus 2.42 or later. The chart makes a PrometheusRule of the same rules: see
[Monitoring](monitoring.md). Without it:

~~~yaml
# prometheus.yml
rule_files: [rules.yaml]
scrape_configs:
  - job_name: sightline
    scrape_interval: 30s # at most a third of freshness
    honor_labels: true   # required if the target is a Collector
    static_configs:
      - targets: ["COLLECTOR_OR_POD:PORT"]
~~~

A ~critical~ alert is meant to page, and a ~warning~ to open a ticket. The description says what is wrong
and since when, and the name below links to the runbook. The settings are the chart's, under
~alerts.KEY~, where each alert also has ~enabled~ and ~labels~.

| Alert | Severity | Fires when | Key | Settings |
| --- | --- | --- | --- | --- |
`

const explanation = `
[Chart values](values.md) explains each. An agent that runs without a controller needs
~SightlineControllerAbsent~ switched off. The metrics of ~sightline run~ raise no alert.

## One cause, one page

The expressions leave out what another alert explains, so this holds without Alertmanager.

| Cause | Alert | Not also |
| --- | --- | --- |
| Nothing arrives | ~PipelineSilent~ | any other |
| The controller or the API server is down | ~ControllerAbsent~ | silent nodes, or a ~DiscoveryLost~ gap |
| An agent is frozen, cut off, dead or missing | ~ReportStale~, ~AgentDown~ or ~AgentMissing~ | its sources, attaches, gaps or drops |
| A source is down | ~SourceDown~ | flapping, attaches, gaps or drops on that node, until they have left their windows |
| A [sensor](sensors.md) is down, or has a gap | ~SensorDown~, ~SensorGap~ or ~ScansSkipped~ | any critical alert; nor does it hold one back |
| Any critical alert but the burn rate | that one | ~PolicyNotReady~ or ~RuleNotReady~; ~BudgetBurn~, until the loss has left its short window |
| An idle node, a change of leader, a baseline being learned | none | |
| A scale-down or an upgrade | none, if each node is deleted or its agent back within 3 minutes | |

~alertmanager.yaml~ sends one notification for each cluster and alert, however many nodes it names. The
three alerts about silent nodes share one. It also mutes a symptom that was firing before its cause.
Its receiver has no integration: add yours. To use an Alertmanager that you have, append the file's
~inhibit_rules~ to yours, and add its ~route~ as a child of yours with ~matchers: ['alertname=~"Sightline.+"']~.

The coverage counters have no node, so a page about one node holds back the burn rate of its whole
cluster, even if it is silenced. That ends once it has fired for a day.

## The objective

The coverage ratio is the covered share of the time for which selected pods should have been covered.
The controller counts both from its own inventory, so a dead agent lowers it. ~SightlineBudgetBurn~ fires
when a long window and a short one both lose more than a factor times what the objective allows. At the
defaults, that is 7.2% of an hour or 3% of six hours. Time with no controller is lost time, which the next
one counts a minute after it starts. Time for which Prometheus has no data counts as no loss there, and
has an alert of its own. The behavior ~baseline~ is outside the objective, since every new image has to
wait for one: ~SightlineLearningStuck~ and ~SightlineBaselinePartial~ watch it instead. So are the
sensors' behaviors, which cover every pod and would dilute the loss of those that policies select.

## Whose word counts

A Collector goes on serving a dead process's last values for five minutes. So a series counts only
while the heartbeat with the same ~job~ and ~instance~ has changed within ~freshness~. No clock is compared
with another, so a node's may be wrong. Of a node's agents the one heard last counts, and of the
controllers the one that finished a pass last, so nothing is counted twice when both routes are scraped.

With several clusters in one Prometheus, give each one's series a ~cluster~ label. A cluster that is
retired raises ~SightlinePipelineSilent~ for a day, and is then forgotten. One that has never been heard
is noticed only if no other is. Nothing here can tell you that Prometheus itself is down.

| Recorded series | Meaning |
| --- | --- |
`

const maintenance = `
## Changing the rules

Edit the Go in ~alerts/~ and run ~go generate ./alerts ./dashboards~. It fails if a rule names a series,
label or reason that the catalogues lack. ~go test ./alerts~ runs ~rules_test.yaml~ in promtool, plays whole
incidents through both routes, and counts the pages that a real Alertmanager sends.
`

func page() string {
	code := strings.NewReplacer("=~", "=~", "~", "`").Replace
	var page strings.Builder
	page.WriteString("<!-- " + generated + " -->\n\n" + code(introduction))
	for _, a := range alerts() {
		fmt.Fprintf(&page, "| [`%s`](runbooks/%s) | %s | %s | `%s` | %s |\n",
			a.name, a.runbook(), a.severity, a.summary, a.key(), describe(a.settings))
	}
	fmt.Fprintf(&page, "\nAll share %s.", describe(sharedSettings()))
	page.WriteString(code(explanation))
	for _, r := range records() {
		fmt.Fprintf(&page, "| `%s` | %s |\n", r.name, r.help)
	}
	page.WriteString(code(maintenance))
	return page.String()
}

func describe(settings []setting) string {
	var described []string
	for _, s := range settings {
		described = append(described, "`"+s.name+": "+s.preset+"`")
	}
	return strings.Join(described, ", ")
}
