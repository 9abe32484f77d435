package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/standalone"
	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
	"github.com/sightline-runtime/sightline/test/faults/witness"
)

// rig is this guest.
type rig struct {
	receiver *witness.Receiver
	agent    *agent
	read     int // how much of the workload's record has been collected
}

// Status reads what `sightline agent status` prints, which would take most of the guest's time to start.
func (r *rig) Status(ctx context.Context) (gaps []checker.Gap, _ error) {
	status, err := standalone.ReadStatus(ctx, state)
	if err != nil {
		return nil, err
	}
	for _, g := range status.Gaps {
		gap := witness.Gap{
			Node: node, Reason: string(g.Reason), Message: g.Message, Start: g.Start.UTC(), Host: g.Host,
			Unobserved: names(g.Unobserved), Unenforced: names(g.Unenforced),
		}
		if g.End != nil {
			gap.End = g.End.UTC()
		}
		gaps = append(gaps, gap.Split()...)
	}
	if status.State != coverage.Covered {
		return gaps, fmt.Errorf("%s (%s: %s)", status.State, status.Reason, status.Message)
	}
	return gaps, nil
}

func names(behaviors []coverage.Behavior) (names []string) {
	for _, behavior := range behaviors {
		names = append(names, string(behavior))
	}
	return names
}

func (r *rig) Pause(ctx context.Context, paused bool) error {
	return schedule.Actor(act).Pause(paused)(ctx, schedule.Target{Subject: witness.Host})
}

func (r *rig) Accounts(ctx context.Context) ([]checker.Account, error) {
	account, err := r.receiver.Account(ctx, &http.Client{Timeout: patience}, node, metrics)
	account.Run = strconv.Itoa(r.agent.runs)
	return []checker.Account{account}, err
}

func (r *rig) Collect(context.Context) ([]checker.Operation, []checker.Finding, error) {
	record, err := os.ReadFile(filepath.Join(witness.Folder, witness.Host, witness.Record))
	if err != nil {
		return nil, nil, err
	}
	operations, err := witness.Operations(string(record[r.read:]))
	r.read = len(record)
	return operations, r.receiver.Take(), err
}

// awaitBaseline waits until the host is learned, after which only violations are counted as events.
func awaitBaseline(ctx context.Context) error {
	for began := time.Now(); ; instant.Sleep(ctx, time.Second) {
		status, err := standalone.ReadStatus(ctx, state)
		if err == nil && status.State == coverage.Covered && status.Baseline != nil && status.Baseline.Phase == v1alpha1.PhaseCompleted {
			return nil
		}
		if time.Since(began) > patience {
			return errors.Join(fmt.Errorf("the agent does not come up: %+v", status), err)
		}
	}
}

func (r *rig) kinds() []schedule.Kind {
	do := schedule.Actor(act).Do
	start := func(through ...string) schedule.Action {
		return func(context.Context, schedule.Target) error { return r.agent.start(through...) }
	}
	stop := func(signal syscall.Signal) schedule.Action {
		return func(context.Context, schedule.Target) error { return r.agent.stop(signal) }
	}
	kill, terminate := stop(syscall.SIGKILL), stop(syscall.SIGTERM)
	// down is a fault after which the agent stays away for a while.
	down := func(name string, forgets bool, inject schedule.Action) schedule.Kind {
		traits := checker.Traits{Silent: true, Shows: true, Forgets: forgets}
		return schedule.Kind{Name: name, Group: schedule.Agent, Traits: traits, Hold: 16 * time.Second, Inject: inject, Heal: start()}
	}
	return slices.Concat(schedule.NodeKinds(act), r.receiver.Kinds(), []schedule.Kind{
		{Name: "disk-full", Hold: 24 * time.Second, Inject: do("fill-disk"), Heal: do("empty-disk")},
		down("agent-killed", false, kill),
		down("agent-stopped", false, terminate),
		down("agent-out-of-memory", false, do("exhaust-memory").Then(kill)),
		down("agent-crash-loop", false, kill.Then(r.crashLoop)),
		down("agent-upgraded", false, terminate.Then(do("earlier-layout"))),
		down("agent-rolled-back", true, terminate.Then(do("later-layout")).Then(do("later-journal"))),
		down("journal-truncated", true, kill.Then(do("truncate-journal"))),
		{
			Name: "privileges-removed", Group: schedule.Agent, Traits: checker.Traits{Shows: true}, Hold: 24 * time.Second,
			Inject: terminate.Then(start("actor", "unprivileged")), Heal: terminate.Then(start()),
		},
	})
}

// crashLoop kills three agents in a row, each at some point of its start or of its taking over.
func (r *rig) crashLoop(ctx context.Context, target schedule.Target) error {
	for i := range 3 {
		if err := r.agent.start(); err != nil {
			return err
		}
		instant.Sleep(ctx, time.Duration(uint8(target.Choice>>(8*i)))*16*time.Millisecond)
		if err := r.agent.stop(syscall.SIGKILL); err != nil {
			return err
		}
	}
	return nil
}
