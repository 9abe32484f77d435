# Each alert by itself, firing and quiet, with its text: promtool test rules alerts/rules_test.yaml
# stories_test.go has whole incidents, through a Collector and in several clusters.
rule_files: [rules.yaml]
evaluation_interval: 30s
tests:
  - name: a source is down from 2m to 8m
    interval: 30s
    input_series:
      - &agent
        series: sightline_heartbeat_timestamp_seconds{instance="a", k8s_node_name="node1", sightline_component="agent"}
        values: 0+30x99
      - series: sightline_source_available{instance="a", k8s_node_name="node1", source="dnsquery"}
        values: 1x3 0x11 1x20
    alert_rule_test:
      - {eval_time: 3m30s, alertname: SightlineSourceDown} # not for long enough
      - eval_time: 7m
        alertname: SightlineSourceDown
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1, source: dnsquery}
            exp_annotations:
              summary: A source of events is down
              description: dnsquery on node1 has been down since 1970-01-01 00:02:00 +0000 UTC. What it watches goes unreported, and may go unrefused.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/source-down.md
      - {eval_time: 11m, alertname: SightlineSourceDown} # mended

  - name: a source of sightline run is down
    interval: 30s
    input_series:
      - series: sightline_heartbeat_timestamp_seconds{instance="a", k8s_node_name="node1", sightline_component="run"}
        values: 0+30x20
      - series: sightline_source_available{instance="a", k8s_node_name="node1", source="dnsquery"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 5m, alertname: SightlineSourceDown} # one command is not the node

  - name: a source is down at every third scrape
    interval: 30s
    input_series:
      - *agent
      - series: sightline_source_available{instance="a", k8s_node_name="node1", source="dnsquery"}
        values: 1 1 0 1 1 0 1 1 0 1 1 0 1x40
    alert_rule_test:
      - {eval_time: 5m30s, alertname: SightlineSourceFlapping} # three recoveries
      - eval_time: 6m
        alertname: SightlineSourceFlapping
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1, source: dnsquery}
            exp_annotations:
              summary: A source of events keeps failing and recovering
              description: dnsquery on node1 has failed and recovered 4 times in the last 15m. Each time is a gap.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/source-flapping.md
      - {eval_time: 6m, alertname: SightlineSourceDown} # never for long
      - {eval_time: 20m, alertname: SightlineSourceFlapping} # steady again

  - name: one attach fails at 2m, and a gap stays open from 10m
    interval: 30s
    input_series:
      - *agent
      - series: sightline_attach_failures_total{instance="a", k8s_node_name="node1", behavior="open", reason="AttachFailed"}
        values: 0x3 1x30
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="CapacityExceeded"}
        values: 0x19 1x14
    alert_rule_test:
      - {eval_time: 5m, alertname: SightlineAttachFailures} # its retry worked
      - eval_time: 13m
        alertname: SightlineAttachFailures
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1, reason: CapacityExceeded}
            exp_annotations:
              summary: Workloads cannot be armed
              description: Links or rules could not be put in place on node1 (CapacityExceeded), since 1970-01-01 00:10:00 +0000 UTC. The workloads concerned run without their policies.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/attach-failures.md
      - {eval_time: 16m, alertname: SightlineGapOpen} # that reason has its own alert

  - name: attaches keep being refused
    interval: 30s
    input_series:
      - *agent
      - series: sightline_attach_failures_total{instance="a", k8s_node_name="node1", behavior="open", reason="PermissionDenied"}
        values: 0+3x20
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="PermissionDenied"}
        values: 1x20
    alert_rule_test:
      - eval_time: 8m
        alertname: SightlineAttachFailures
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1, reason: PermissionDenied}
            exp_annotations:
              summary: Workloads cannot be armed
              description: Links or rules could not be put in place on node1 (PermissionDenied), again and again for 3m or more. The workloads concerned run without their policies.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/attach-failures.md
      - {eval_time: 8m, alertname: SightlineGapOpen} # the same trouble

  - name: a sandboxed pod starts at 2m, beside one whose baseline is being learned
    interval: 30s
    input_series:
      - *agent
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="SandboxedRuntime"}
        values: 0x3 1x20
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="BaselineLearning"}
        values: 1x24
    alert_rule_test:
      - {eval_time: 6m30s, alertname: SightlineGapOpen} # not for long enough
      - eval_time: 7m
        alertname: SightlineGapOpen
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1, reason: SandboxedRuntime}
            exp_annotations:
              summary: A gap in coverage does not close
              description: node1 has had an open SandboxedRuntime gap since 1970-01-01 00:02:00 +0000 UTC, though its sources work.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/gap-open.md

  - name: events were dropped before Prometheus started, and again at 10m
    interval: 30s
    input_series:
      - *agent
      - series: sightline_events_dropped_total{instance="a", k8s_node_name="node1", source="exec-trace", reason="RingFull"}
        values: 500x19 540x20
    alert_rule_test:
      - {eval_time: 9m, alertname: SightlineEventsDropped} # old drops
      - eval_time: 12m
        alertname: SightlineEventsDropped
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, source: exec-trace, reason: RingFull}
            exp_annotations:
              summary: The details of events are being lost
              description: exec-trace on node1 has dropped about 40 events in the last 5m (RingFull). They were counted, but are in no finding.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/events-dropped.md
      - {eval_time: 18m, alertname: SightlineEventsDropped} # no more since

  - name: a map grows from 90% to 95% at 12m
    interval: 30s
    input_series:
      - *agent
      - series: sightline_map_entries{instance="a", k8s_node_name="node1", map="subjects"}
        values: 900x23 950x30
      - series: sightline_map_capacity{instance="a", k8s_node_name="node1", map="subjects"}
        values: 1000x54
    alert_rule_test:
      - {eval_time: 11m, alertname: SightlineMapNearlyFull} # at the threshold
      - eval_time: 22m
        alertname: SightlineMapNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, map: subjects}
            exp_annotations:
              summary: A kernel map is nearly full
              description: subjects on node1 is 95% full, and has been nearly full for 10m or more. What does not fit will not be covered.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/map-nearly-full.md

  - name: the controller's spans fail from 10m, and an agent's sink drops once
    interval: 30s
    input_series:
      - *agent
      - &controller
        series: sightline_heartbeat_timestamp_seconds{instance="c", sightline_component="controller"}
        values: 0+30x99
      - series: sightline_sink_available{instance="c", sightline_component="controller", sink="telemetry-spans"}
        values: 1x19 0x20
      - series: sightline_sink_dropped_total{instance="a", k8s_node_name="node1", sightline_component="agent", sink="stdout"}
        values: 0x3 9x36
    alert_rule_test:
      - {eval_time: 7m, alertname: SightlineExportFailing} # one burst
      - eval_time: 15m
        alertname: SightlineExportFailing
        exp_alerts:
          - exp_labels: {severity: warning, sightline_component: controller, sink: telemetry-spans}
            exp_annotations:
              summary: Findings or telemetry do not reach a destination
              description: The sink telemetry-spans of the controller has been failing since 1970-01-01 00:10:00 +0000 UTC.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/export-failing.md

  - name: a sink works, but cannot keep up
    interval: 30s
    input_series:
      - *agent
      - series: sightline_sink_dropped_total{instance="a", k8s_node_name="node1", sightline_component="agent", sink="stdout"}
        values: 0+5x20
    alert_rule_test:
      - eval_time: 6m
        alertname: SightlineExportFailing
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, sightline_component: agent, sink: stdout}
            exp_annotations:
              summary: Findings or telemetry do not reach a destination
              description: The sink stdout of the agent on node1 has been dropping for 5m or more.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/export-failing.md

  - name: a node reports last at 2m, and is ReportStale from 3m to 8m
    interval: 30s
    input_series:
      - &leader
        series: sightline_controller_last_pass_timestamp_seconds{instance="c"}
        values: 0+30x99
      - series: sightline_node_last_report_timestamp_seconds{instance="c", k8s_node_name="node1"}
        values: 0+30x4 120x10 480+30x10
      - series: sightline_node_silent{instance="c", k8s_node_name="node1", reason="ReportStale"}
        values: 0x5 1x9 0x10
    alert_rule_test:
      - {eval_time: 5m30s, alertname: SightlineReportStale} # not for long enough
      - eval_time: 6m
        alertname: SightlineReportStale
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1}
            exp_annotations:
              summary: An agent has stopped reporting
              description: node1 has not reported since 1970-01-01 00:02:00 +0000 UTC, so its coverage is Unknown. Check whether Sightline was stopped, starved of CPU or, on a node, cut off from the API server.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/report-stale.md
      - {eval_time: 11m, alertname: SightlineReportStale} # it is back

  - name: a node reports last at 2m, and is AgentDown from 3m to 8m
    interval: 30s
    input_series:
      - *leader
      - series: sightline_node_last_report_timestamp_seconds{instance="c", k8s_node_name="node1"}
        values: 0+30x4 120x10 480+30x10
      - series: sightline_node_silent{instance="c", k8s_node_name="node1", reason="AgentDown"}
        values: 0x5 1x9 0x10
    alert_rule_test:
      - {eval_time: 5m30s, alertname: SightlineAgentDown} # not for long enough
      - eval_time: 6m
        alertname: SightlineAgentDown
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1}
            exp_annotations:
              summary: An agent has exited and is not back
              description: node1 has not reported since 1970-01-01 00:02:00 +0000 UTC, so its coverage is Unknown. Read the agent's previous log and exit status, and raise its memory limit if it was killed.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/agent-down.md
      - {eval_time: 11m, alertname: SightlineAgentDown} # it is back

  - name: a node joins, and its agent never starts
    interval: 30s
    input_series:
      - *leader
      - series: sightline_node_silent{instance="c", k8s_node_name="node1", reason="AgentMissing"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 4m, alertname: SightlineAgentMissing} # it may be pulling the image
      - eval_time: 6m
        alertname: SightlineAgentMissing
        exp_alerts:
          - exp_labels: {severity: critical, k8s_node_name: node1}
            exp_annotations:
              summary: A node that needs an agent has none
              description: node1 has not reported to this controller, so its coverage is Unknown. Check the DaemonSet's node selector and tolerations, and why its pod is not running there.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/agent-missing.md

  - name: a collector goes on serving the controller's last pass, of 3m
    interval: 30s
    input_series:
      - *agent
      - series: sightline_controller_last_pass_timestamp_seconds{instance="c"}
        values: 0+30x6 180x10
    alert_rule_test:
      - {eval_time: 5m, alertname: SightlineControllerAbsent} # another may take over
      - eval_time: 7m
        alertname: SightlineControllerAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No controller is judging the agents
              description: No controller has finished a pass since 1970-01-01 00:03:00 +0000 UTC, though other telemetry arrives. Policy status is frozen, and a silent agent would go unnoticed.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/controller-absent.md
      - {eval_time: 8m, alertname: SightlinePipelineSilent} # the agent is heard

  - name: no controller has ever been seen
    interval: 30s
    input_series:
      - *agent
    alert_rule_test:
      - eval_time: 3m
        alertname: SightlineControllerAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No controller is judging the agents
              description: No controller has finished a pass in the last day, though other telemetry arrives. Policy status is frozen, and a silent agent would go unnoticed.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/controller-absent.md

  - name: nothing arrives after 3m
    interval: 30s
    input_series:
      - series: sightline_heartbeat_timestamp_seconds{instance="a", k8s_node_name="node1", sightline_component="agent"}
        values: 0+30x6 stale
      - series: sightline_controller_last_pass_timestamp_seconds{instance="c"}
        values: 0+30x6 stale
    alert_rule_test:
      - {eval_time: 6m, alertname: SightlinePipelineSilent} # not for long enough
      - eval_time: 8m
        alertname: SightlinePipelineSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No telemetry arrives from Sightline
              description: Nothing has been heard from any agent or controller since 1970-01-01 00:03:00 +0000 UTC. No other Sightline alert can fire.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/pipeline-silent.md
      - {eval_time: 8m, alertname: SightlineControllerAbsent} # nobody can say

  - name: nothing has ever arrived
    interval: 30s
    input_series:
      - series: up{job="other"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 2m, alertname: SightlinePipelineSilent} # Prometheus has just started
      - eval_time: 3m
        alertname: SightlinePipelineSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No telemetry arrives from Sightline
              description: Nothing has been heard from any agent or controller in the last day. No other Sightline alert can fire.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/pipeline-silent.md

  - name: a working agent's telemetry stops at 12m
    interval: 30s
    input_series:
      - *controller
      - *leader
      - series: sightline_node_expected{instance="c", k8s_node_name="node1"}
        values: 1x60
      - series: sightline_heartbeat_timestamp_seconds{instance="a", k8s_node_name="node1", sightline_component="agent"}
        values: 0+30x24 stale
    alert_rule_test:
      - {eval_time: 12m, alertname: SightlineNodeTelemetrySilent} # it arrives
      - eval_time: 24m
        alertname: SightlineNodeTelemetrySilent
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1}
            exp_annotations:
              summary: No telemetry arrives from a working agent
              description: The agent on node1 reports to the controller, but none of its telemetry has arrived since 1970-01-01 00:12:00 +0000 UTC. Alerts about its sources cannot fire.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/node-telemetry-silent.md

  - name: a policy is Unknown from 2m
    interval: 30s
    input_series:
      - *controller
      - *leader
      - series: sightline_policy_ready{instance="c", policy="payments"}
        values: 1x3 -1x40
      - series: sightline_policy_ready{instance="c", policy="audit"}
        values: 1x44
    alert_rule_test:
      - {eval_time: 16m, alertname: SightlinePolicyNotReady} # not for long enough
      - eval_time: 17m
        alertname: SightlinePolicyNotReady
        exp_alerts:
          - exp_labels: {severity: warning, policy: payments}
            exp_annotations:
              summary: A policy is not Ready
              description: Ready has been Unknown for the policy payments for 15m or more, and no page explains it.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/policy-not-ready.md

  - name: half of the time is lost until 20m
    interval: 30s
    input_series:
      - *controller
      - *leader
      - series: sightline_coverage_expected_seconds_total{instance="c", workload_namespace="shop", behavior="open"}
        values: 0+30x99
      - series: sightline_coverage_covered_seconds_total{instance="c", workload_namespace="shop", behavior="open"}
        values: 0+15x40 630+30x58
    alert_rule_test:
      - {eval_time: 10m, alertname: SightlineBudgetBurn} # too little of the budget so far
      - eval_time: 18m
        alertname: SightlineBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Gaps are spending the coverage budget
              description: Lately 50% of the expected time has not been covered, and no other page explains it. The loss over the last 1h or 6h is far more than an objective of 0.995 allows.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/budget-burn.md
      - {eval_time: 30m, alertname: SightlineBudgetBurn} # the short window is clean

  - name: for hours one cluster loses 6%, too little for the fast burn, and another 2%
    interval: 30s
    input_series:
      - series: sightline_controller_last_pass_timestamp_seconds{cluster="east", instance="c"}
        values: 0+30x500
      - series: sightline_coverage_expected_seconds_total{instance="c", cluster="east", workload_namespace="shop", behavior="open"}
        values: 0+3000x500
      - series: sightline_coverage_covered_seconds_total{instance="c", cluster="east", workload_namespace="shop", behavior="open"}
        values: 0+2820x500
      - series: sightline_controller_last_pass_timestamp_seconds{cluster="west", instance="c"}
        values: 0+30x500
      - series: sightline_coverage_expected_seconds_total{instance="c", cluster="west", workload_namespace="shop", behavior="open"}
        values: 0+3000x500
      - series: sightline_coverage_covered_seconds_total{instance="c", cluster="west", workload_namespace="shop", behavior="open"}
        values: 0+2940x500
    alert_rule_test:
      - {eval_time: 2h30m, alertname: SightlineBudgetBurn} # too little of the budget so far
      - eval_time: 3h15m
        alertname: SightlineBudgetBurn
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east}
            exp_annotations:
              summary: Gaps are spending the coverage budget
              description: Lately 6% of the expected time has not been covered, and no other page explains it. The loss over the last 1h or 6h is far more than an objective of 0.995 allows.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/budget-burn.md

  - name: a rule fails from 2m, while others wait for a baseline or have a Partial one
    interval: 30s
    input_series:
      - *controller
      - *leader
      - series: sightline_rule_state{instance="c", rule="shells"}
        values: 4x3 1x40
      - series: sightline_rule_state{instance="c", rule="learning"}
        values: 2x44
      - series: sightline_rule_state{instance="c", rule="partial"}
        values: 3x44
    alert_rule_test:
      - {eval_time: 16m, alertname: SightlineRuleNotReady} # not for long enough
      - eval_time: 17m
        alertname: SightlineRuleNotReady
        exp_alerts:
          - exp_labels: {severity: warning, rule: shells}
            exp_annotations:
              summary: A detection rule cannot run
              description: The rule shells has been failing for 15m or more, and no page explains it.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/rule-not-ready.md

  - name: two pods learn one after the other, and a third pod and the host never finish
    interval: 30s
    input_series:
      - series: sightline_heartbeat_timestamp_seconds{instance="a", k8s_node_name="node1", sightline_component="agent"}
        values: 0+30x740
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", workload_namespace="shop", workload_pod="first", reason="BaselineLearning"}
        values: 1x400 stale
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", workload_namespace="shop", workload_pod="second", reason="BaselineLearning"}
        values: _x380 1x360
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", workload_namespace="shop", workload_pod="stuck", reason="BaselineLearning"}
        values: 1x740
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", reason="BaselineLearning"}
        values: 1x740
    alert_rule_test:
      - {eval_time: 5h59m, alertname: SightlineLearningStuck} # not for long enough
      - eval_time: 6h2m
        alertname: SightlineLearningStuck
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, workload_namespace: shop, workload_pod: stuck}
            exp_annotations:
              summary: A baseline does not complete
              description: The pod shop/stuck on node1 has waited 6h or more for its baseline. The rules that require one do not run there.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/learning-stuck.md
          - exp_labels: {severity: warning, k8s_node_name: node1}
            exp_annotations:
              summary: A baseline does not complete
              description: The host node1 has waited 6h or more for its baseline. The rules that require one do not run there.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/learning-stuck.md

  - name: baselines are learned until 20m, and three come out Partial
    interval: 30s
    input_series:
      - *agent
      - *controller
      - *leader
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="BaselineLearning"}
        values: 5x39 0x59
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="BaselinePartial"}
        values: 0x39 3x39 0x19
      - series: sightline_coverage_expected_seconds_total{instance="c", workload_namespace="shop", behavior="open"}
        values: 0+30x99
      - series: sightline_coverage_covered_seconds_total{instance="c", workload_namespace="shop", behavior="open"}
        values: 0+30x99
      - series: sightline_coverage_expected_seconds_total{instance="c", workload_namespace="shop", behavior="baseline"}
        values: 0+30x99
      - series: sightline_coverage_covered_seconds_total{instance="c", workload_namespace="shop", behavior="baseline"}
        values: 0x99
    alert_rule_test:
      - {eval_time: 19m, alertname: SightlineGapOpen} # learning is blind by design
      - {eval_time: 19m, alertname: SightlineBudgetBurn} # and outside the objective
      - {eval_time: 34m, alertname: SightlineBaselinePartial} # not for long enough
      - eval_time: 36m
        alertname: SightlineBaselinePartial
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Rules go by a Partial baseline
              description: The baseline of 3 containers or hosts was learned across a gap. Their rules may report what is normal.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/baseline-partial.md
      - {eval_time: 44m, alertname: SightlineBaselinePartial} # learned again

  - name: clamd is down from 2m to 20m, and an attach fails meanwhile
    interval: 30s
    input_series:
      - *agent
      - &engine
        series: sightline_source_available{instance="a", k8s_node_name="node1", source="dnsquery"}
        values: 1x99
      - series: sightline_source_available{instance="a", k8s_node_name="node1", source="malware-scan"}
        values: 1x3 0x35 1x59
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="ScannerUnavailable"}
        values: 0x3 2x35 0x59
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", behavior="malware", reason="ScannerUnavailable"}
        values: _x4 2x35 stale
      - series: sightline_sensor_items_total{instance="a", k8s_node_name="node1", source="malware-scan", outcome="skipped"}
        values: 0x3 1+1x35 36x59
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="AttachFailed"}
        values: 0x19 1x19 0x59
    alert_rule_test:
      - {eval_time: 6m30s, alertname: SightlineSensorDown} # it may still be loading
      - eval_time: 19m
        alertname: SightlineSensorDown
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, source: malware-scan}
            exp_annotations:
              summary: A sensor is down
              description: malware-scan on node1 has been down since 1970-01-01 00:02:00 +0000 UTC. What it watches goes unreported.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/sensor-down.md
      - {eval_time: 19m, alertname: SightlineSourceDown}
      - {eval_time: 19m, alertname: SightlineGapOpen}
      - {eval_time: 19m, alertname: SightlineSensorGap}
      - {eval_time: 19m, alertname: SightlineScansSkipped}
      - {eval_time: 25m, alertname: SightlineSensorDown} # mended
      - {eval_time: 25m, alertname: SightlineScansSkipped}
    promql_expr_test:
      - expr: count(ALERTS{alertname="SightlineAttachFailures", alertstate="firing"}) # a sensor excuses nothing
        eval_time: 19m
        exp_samples: [{labels: "{}", value: 1}]

  - name: a sensor is down at every third scrape
    interval: 30s
    input_series:
      - *agent
      - *engine
      - series: sightline_source_available{instance="a", k8s_node_name="node1", source="image-scan"}
        values: 1 1 0 1 1 0 1 1 0 1 1 0 1x40
    alert_rule_test:
      - {eval_time: 12m, alertname: SightlineSourceFlapping}
      - eval_time: 12m
        alertname: SightlineSensorDown
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, source: image-scan}
            exp_annotations:
              summary: A sensor is down
              description: image-scan on node1 has failed and recovered 4 times or more in the last 15m. What it watches goes unreported.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/sensor-down.md

  - name: a folder is missing until 20m, a file is too large at 5m, and a policy's pod loses what a sensor's has from 30m
    interval: 30s
    input_series:
      - *agent
      - *engine
      - series: sightline_source_available{instance="a", k8s_node_name="node1", source="file-integrity"}
        values: 1x99
      - series: sightline_source_available{instance="a", k8s_node_name="node1", source="malware-scan"}
        values: 1x99
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="FolderMissing"}
        values: 1x39 0x59
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", behavior="integrity", reason="FolderMissing"}
        values: 1x49 stale # as a Collector serves it
      - series: sightline_sensor_items_total{instance="a", k8s_node_name="node1", source="malware-scan", outcome="skipped"}
        values: 0x9 1x89
      - series: sightline_sensor_items_total{instance="a", k8s_node_name="node1", source="malware-scan", outcome="clean"}
        values: 0+5x99
      - series: sightline_gaps_open{instance="a", k8s_node_name="node1", reason="SandboxedRuntime"}
        values: 0x39 1x19 2x39
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", behavior="malware", reason="SandboxedRuntime"}
        values: _x40 1x59
      - series: sightline_workload_gap{instance="a", k8s_node_name="node1", behavior="open", reason="SandboxedRuntime"}
        values: _x60 1x39
    alert_rule_test:
      - {eval_time: 4m, alertname: SightlineScansSkipped}
      - eval_time: 16m
        alertname: SightlineScansSkipped
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, source: malware-scan}
            exp_annotations:
              summary: Files or images go unscanned
              description: malware-scan on node1 has skipped, or failed to scan, about 1 files or images in the last 15m.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/scans-skipped.md
      - {eval_time: 23m, alertname: SightlineScansSkipped}
      - {eval_time: 14m, alertname: SightlineSensorGap} # not for long enough
      - eval_time: 17m
        alertname: SightlineSensorGap
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: node1, behavior: integrity, reason: FolderMissing}
            exp_annotations:
              summary: A sensor works, but has a gap that does not close
              description: The sensor for integrity on node1 has had a FolderMissing gap for 15m or more, now in 1 containers or hosts.
              runbook_url: https://github.com/sightline-runtime/sightline/blob/main/docs/runbooks/sensor-gap.md
      - {eval_time: 23m, alertname: SightlineSensorGap} # mended
      - {eval_time: 29m, alertname: SightlineGapOpen} # only a sensor is blind
      - {eval_time: 45m, alertname: SightlineSensorGap} # the page says it
    promql_expr_test:
      - expr: count(ALERTS{alertname="SightlineGapOpen", alertstate="firing", reason="SandboxedRuntime"})
        eval_time: 45m
        exp_samples: [{labels: "{}", value: 1}]

  - name: sensors neither dilute the objective nor spend its budget
    interval: 30s
    input_series:
      - *controller
      - *leader
      - series: sightline_coverage_expected_seconds_total{instance="c", workload_namespace="shop", behavior="open"}
        values: 0+30x20
      - series: sightline_coverage_covered_seconds_total{instance="c", workload_namespace="shop", behavior="open"}
        values: 0+15x20
      - series: sightline_coverage_expected_seconds_total{instance="c", workload_namespace="blog", behavior="flow"}
        values: 0+3000x20
      - series: sightline_coverage_covered_seconds_total{instance="c", workload_namespace="blog", behavior="flow"}
        values: 0+2700x20
    promql_expr_test:
      - expr: cluster:sightline_coverage_lost:rate / cluster:sightline_coverage_expected:rate
        eval_time: 8m
        exp_samples: [{labels: "{}", value: 0.5}]
