package schedule

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/test/faults/checker"
)

// Void is all that the actor prints if it found nothing to harm.
const Void = "void"

// Actor runs the program test/faults/actor on a target's node, and returns its output.
type Actor func(ctx context.Context, target Target, args ...string) (string, error)

// Do returns the action that has the actor do a deed.
func (a Actor) Do(deed string) Action {
	return func(ctx context.Context, target Target) error {
		output, err := a(ctx, target, deed, target.Subject, strconv.FormatUint(uint64(target.Choice), 10))
		if err == nil && strings.TrimSpace(output) == Void {
			return ErrVoid
		}
		return err
	}
}

// Pause returns the action that stops a subject's workload, or lets it go on.
func (a Actor) Pause(paused bool) Action {
	if paused {
		return a.Do("pause")
	}
	return a.Do("resume")
}

// Then returns the action that does one and, unless that fails, the other.
func (first Action) Then(second Action) Action {
	return func(ctx context.Context, target Target) error {
		if err := first(ctx, target); err != nil {
			return err
		}
		return second(ctx, target)
	}
}

// Agent is the group of the faults that keep an agent from working.
const Agent = "agent"

// NodeKinds returns the faults that are the same on every rig.
func NodeKinds(a Actor) []Kind {
	const hold = 24 * time.Second
	silent, shows := checker.Traits{Silent: true}, checker.Traits{Shows: true}
	return []Kind{
		{Name: "agent-frozen", Group: Agent, Traits: checker.Traits{Silent: true, Shows: true}, Hold: 70 * time.Second, Inject: a.Do("freeze"), Heal: a.Do("thaw")},
		{Name: "agent-starved", Group: Agent, Traits: silent, Hold: hold, Inject: a.Do("starve"), Heal: a.Do("feed")},
		{Name: "descriptors-exhausted", Group: Agent, Traits: silent, Hold: hold, Inject: a.Do("take-descriptors"), Heal: a.Do("give-descriptors")},
		{Name: "ring-full", Group: Agent, Scope: Subject, Inject: a.Do("storm")},
		{Name: "canary-killed", Inject: a.Do("kill-canary")},
		{Name: "canary-link-detached", Inject: a.Do("detach-canary")},
		{Name: "subject-link-detached", Scope: Subject, Inject: a.Do("detach-subject")},
		{Name: "pin-deleted", Group: "pins", Inject: a.Do("delete-pin")},
		{Name: "all-pins-deleted", Group: "pins", Inject: a.Do("delete-pins")},
		{Name: "subject-entry-removed", Group: "subjects", Scope: Subject, Inject: a.Do("remove-subject")},
		{Name: "subjects-map-full", Group: "subjects", Scope: Subject, Hold: hold, Inject: a.Do("fill-subjects"), Heal: a.Do("empty-subjects")},
		{Name: "rules-removed", Inject: a.Do("remove-rules")},
		{Name: "repeats-map-full", Hold: hold, Inject: a.Do("fill-repeats"), Heal: a.Do("empty-repeats")},
		{Name: "clock-forward", Group: "clock", Hold: hold, Inject: a.Do("clock-forward"), Heal: a.Do("clock-back")},
		{Name: "clock-back", Group: "clock", Hold: hold, Inject: a.Do("clock-back"), Heal: a.Do("clock-forward")},
		{Name: "switched-off", Traits: shows, Hold: hold, Inject: a.Do("switch-off"), Heal: a.Do("switch-on")},
	}
}
