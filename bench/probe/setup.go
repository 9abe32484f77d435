package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/sightline-runtime/sightline/bench/internal/scene"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/report"
)

const (
	policyFile = "/srv/policies.yaml"
	reportFile = "/srv/report.json"
	peerName   = "peer"
)

// setup is an agent and what it is told: "peer", or BACKEND:POLICIES with perhaps :monitor or :names.
type setup struct {
	agent, backend string
	policies       int
	monitor, names bool
}

func parseSetup(agent, text string) (s setup, err error) {
	fields := append(strings.SplitN(text, ":", 3), "", "")
	s = setup{agent: agent, backend: fields[0], monitor: fields[2] == "monitor", names: fields[2] == "names"}
	if text == peerName {
		return s, nil
	}
	if s.policies, err = strconv.Atoi(fields[1]); err != nil || s.policies < 1 || fields[2] != "" && !s.monitor && !s.names {
		return s, fmt.Errorf("the setup %q is not BACKEND:POLICIES, with perhaps :monitor or :names", text)
	}
	return s, nil
}

func (s setup) String() string {
	if s.backend == peerName {
		return peerName
	}
	name := fmt.Sprintf("%s, %d policies", s.backend, s.policies)
	switch {
	case s.monitor:
		name += ", monitor"
	case s.names:
		name += ", DNS rule"
	case s.backend == "tracepoint":
		name += ", fanotify"
	}
	return strings.Replace(name, " 1 policies", " 1 policy", 1)
}

// outcome is what came of a task in a subject.
type outcome struct {
	result
	// lost is how many of the opens that should have been reported were not.
	lost int
}

// run has a subject do a task, and calls meanwhile with the agent's pid while both are still there. It fails
// unless the policies were in force before and after, since a blind agent is a cheap one.
func (s setup) run(ctx context.Context, task string, meanwhile func(agent int) error) (o outcome, err error) {
	if s.backend == peerName {
		o, err = runUnderPeer(ctx, task, meanwhile)
	} else {
		o, err = s.runUnderSightline(ctx, task, meanwhile)
	}
	if err != nil {
		return o, fmt.Errorf("%v: %w", s, err)
	}
	return o, nil
}

func (s setup) runUnderSightline(ctx context.Context, task string, meanwhile func(agent int) error) (o outcome, _ error) {
	mode, violations := "enforce", []string{refuseOpen, refuseExec, refuseConnect}
	if s.monitor {
		mode, violations = "monitor", []string{tryOpen, tryExec, tryConnect}
	}
	if s.names {
		violations = append(violations, tryQuestion)
	}
	self, err := os.Executable()
	if err := errors.Join(err, os.WriteFile(policyFile, []byte(scene.Policies(s.policies, mode, s.names)), 0o600)); err != nil {
		return o, err
	}
	args := []string{"run", "--backend", s.backend, "--policy", policyFile, "--report", reportFile, "--", self, "subject", task}
	cmd := exec.CommandContext(ctx, s.agent, append(args, violations...)...)
	if o.result, err = attend(cmd, func() error { return meanwhile(cmd.Process.Pid) }); err != nil {
		return o, err
	}

	encoded, err := os.ReadFile(reportFile)
	if err != nil {
		return o, err
	}
	var r report.Report
	if err := json.Unmarshal(encoded, &r); err != nil {
		return o, err
	}
	want := uint64(o.Reported + 2*len(violations))
	if r.Events.Observed != want || len(r.Coverage.Behaviors) == 0 || r.Coverage.Behaviors[0].Backend != s.backend {
		return o, fmt.Errorf("want %d events observed by %s; got %+v and %+v", want, s.backend, r.Events, r.Coverage)
	}
	if o.lost = int(want - r.Events.Delivered); (o.lost > 0 || r.Coverage.State != coverage.Covered) && task != stormTask {
		return o, fmt.Errorf("want no event lost and no gap; got %+v and %+v", r.Events, r.Coverage)
	}
	return o, nil
}

// attend runs a subject, and calls meanwhile between its result and its end.
func attend(cmd *exec.Cmd, meanwhile func() error) (r result, _ error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	release, inErr := cmd.StdinPipe()
	results, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return r, err
	}
	if err := cmd.Start(); err != nil {
		return r, err
	}
	err := json.NewDecoder(results).Decode(&r)
	if err == nil {
		err = meanwhile()
	}
	release.Close()
	if err := errors.Join(err, cmd.Wait()); err != nil {
		const shown = 2000
		return r, fmt.Errorf("%w\n%s", err, stderr.String()[max(0, stderr.Len()-shown):])
	}
	return r, nil
}
