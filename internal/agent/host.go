package agent

import (
	"context"
	"errors"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/identity"
)

// errRegenerated ends the agent, since one run has one generation. The kubelet starts the next.
var errRegenerated = errors.New("the host has a new generation, since its Node was made again or its machine-id has changed: the agent must restart")

// identifyHost finds the host's generation, and checks it again whenever the Node gives cause to.
// The host's findings wait while it is not certain.
func (a *agent) identifyHost(ctx context.Context) error {
	if !a.Host {
		return nil
	}
	pending := func(cause coverage.Cause) {
		a.tracker.HostPending(cause)
		select {
		case <-a.tracker.NodeChanged(): // the next lookup has a later Node
		default:
		}
	}
	var first identity.Generation
	for {
		generation, err := identity.Resolve(ctx, identity.Options{MachineID: a.MachineID, Config: a.Config, Node: a.Node, Pending: pending})
		switch {
		case err != nil:
			return nil //nolint:nilerr // the agent is stopping
		case first.ID != "" && generation != first:
			return errRegenerated
		}
		first = generation
		a.Log.Info("the host is identified", "generation", generation.ID)
		a.clusterUID.Store(&generation.ClusterUID)
		a.tracker.HostIdentified(generation.ID)
		a.gate.Open()

		for doubted := false; !doubted; {
			select {
			case node := <-a.tracker.NodeChanged():
				doubted = !generation.Of(node.UID, node.MachineID)
			case <-ctx.Done():
				return nil
			}
		}
		a.gate.Close()
		a.tracker.HostPending(coverage.Cause{Reason: coverage.IdentityPending, Message: "the Node's UID or machine-id has changed"})
	}
}
