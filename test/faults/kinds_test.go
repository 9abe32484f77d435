//go:build kernel && cluster && soak

package faults

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
)

// kinds returns the faults of a cluster. Those that need the API server are of its group.
func (s *site) kinds() []schedule.Kind {
	const api, hold = "api", time.Minute
	do, silent := schedule.Actor(s.act).Do, checker.Traits{Silent: true}
	script := func(script string) schedule.Action {
		return func(ctx context.Context, target schedule.Target) error {
			_, err := s.shell(ctx, target, script)
			return err
		}
	}
	kubectl := func(command string) schedule.Action {
		return func(ctx context.Context, target schedule.Target) error {
			return s.run(ctx, "", "kubectl", strings.Fields(strings.ReplaceAll(command, "NODE", target.Node))...)
		}
	}
	const deletePods = "delete pods --namespace " + home + " --selector app.kubernetes.io/component="
	controller := func(action schedule.Action) schedule.Action {
		return func(ctx context.Context, _ schedule.Target) error { return action(ctx, s.subjects[0]) }
	}
	return slices.Concat(schedule.NodeKinds(s.act), s.receiver.Kinds(), []schedule.Kind{
		{Name: "agent-killed", Group: schedule.Agent, Traits: silent, Inject: do("kill")},
		{Name: "agent-out-of-memory", Group: schedule.Agent, Traits: silent, Inject: do("exhaust-memory")},
		{Name: "agent-replaced", Alone: true, Traits: silent, Inject: kubectl(deletePods + "agent --field-selector spec.nodeName=NODE")},
		{Name: "runtime-restarted", Inject: script("kill -KILL $(pidof containerd)")},
		{
			// The runtime waits 20 s for the agent, and then starts the container without it.
			Name: "nri-timed-out", Alone: true, Traits: silent, Hold: hold,
			Inject: do("freeze").Then(do("crash")).Then(script("sleep 30")), Heal: do("thaw"),
		},
		{
			Name: "api-server-down", Group: api, Scope: schedule.Cluster, Traits: checker.Traits{Shows: true}, Hold: hold,
			Inject: func(context.Context, schedule.Target) error { return s.Stop() },
			Heal:   func(ctx context.Context, _ schedule.Target) error { return s.Restart(ctx) },
		},
		{Name: "api-server-slow", Group: api, Scope: schedule.Cluster, Inject: s.stutter},
		{
			Name: "node-cut-off", Group: api, Traits: checker.Traits{Silent: true, Shows: true}, Hold: 90 * time.Second,
			Inject: script("ip route add 10.96.0.1/32 dev lo"), Heal: script("ip route del 10.96.0.1/32"),
		},
		{
			Name: "controller-killed", Group: api, Scope: schedule.Cluster, Traits: silent, Hold: 15 * time.Second,
			Inject: controller(script("kill -KILL $(pidof sightline-controller)")), Heal: s.awaitLeader,
		},
		{Name: "leader-changed", Group: api, Scope: schedule.Cluster, Inject: kubectl(deletePods + "controller")},
		{
			Name: "node-rebooted", Alone: true, Traits: silent, Hold: 20 * time.Second,
			Inject: func(ctx context.Context, target schedule.Target) error { return s.node(target).PowerOff(ctx) },
			Heal:   s.powerOn,
		},
		{
			// A kubelet registers its node only when it starts.
			Name: "node-recreated", Alone: true, Traits: silent, Hold: hold,
			Inject: kubectl("delete node NODE"), Heal: script("kill $(pidof kubelet)"),
		},
	})
}

// stutter has the API server answer only once in four seconds, for half a minute.
func (s *site) stutter(ctx context.Context, _ schedule.Target) error {
	for range 8 {
		err := s.Stall(true)
		instant.Sleep(ctx, 3500*time.Millisecond)
		if err := errors.Join(err, s.Stall(false)); err != nil {
			return err
		}
		instant.Sleep(ctx, 500*time.Millisecond)
	}
	return nil
}

// awaitLeader returns once a controller is renewing the election's Lease, which that of a dead one keeps it from for a while.
func (s *site) awaitLeader(ctx context.Context, _ schedule.Target) error {
	for began := time.Now(); ; {
		leases, err := list[struct{ Spec struct{ RenewTime time.Time } }](ctx, s,
			"/apis/coordination.k8s.io/v1/namespaces/"+home+"/leases?fieldSelector=metadata.name=leader.sightline.dev")
		if len(leases) > 0 && leases[0].Spec.RenewTime.After(began) {
			return nil
		}
		if time.Since(began) > patience || !instant.Sleep(ctx, time.Second) {
			return errors.Join(errors.New("no controller has become the leader"), err)
		}
	}
}

// powerOn returns once the node runs its workloads again.
func (s *site) powerOn(ctx context.Context, target schedule.Target) error {
	if err := s.node(target).PowerOn(); err != nil {
		return err
	}
	for began := time.Now(); ; {
		_, err := s.shell(ctx, target, "pidof actor")
		if err == nil || time.Since(began) > patience || !instant.Sleep(ctx, time.Second) {
			return err
		}
	}
}
