package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sightline-runtime/sightline/internal/serve"
)

// stuckAfter is how long the agent may go without finishing a round before a restart is worth a try.
const stuckAfter = 90 * time.Second

// Live returns an error if the last round was finished too long ago.
func Live(progress time.Time) error {
	if idle := time.Since(progress); idle >= stuckAfter {
		return fmt.Errorf("no round has been finished for %v", idle.Round(time.Second))
	}
	return nil
}

// serve answers whether the agent works, not whether it sees: a blind one must stay up to say so.
func (a *agent) serve(ctx context.Context) (stop func() error, _ error) {
	began := time.Now()
	live := func() error {
		progress := began
		if snapshot := a.tracker.Snapshot(); snapshot != nil && snapshot.Progress.After(began) {
			progress = snapshot.Progress
		}
		return Live(progress)
	}
	ready := func() error {
		if snapshot := a.tracker.Snapshot(); snapshot == nil || !snapshot.Complete {
			return errors.New("waiting for the first round, the API server or the container runtime")
		}
		return nil
	}
	return serve.Daemon{Live: live, Ready: ready, Metrics: a.telemetry.Handler(), Log: a.Log}.Start(ctx, a.Addresses)
}
