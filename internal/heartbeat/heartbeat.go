// Package heartbeat declares what Sightline's Leases say. Agents and the controller write them in
// the namespace that Sightline is installed in, and whoever reads a report checks them first.
package heartbeat

import (
	"strconv"
	"strings"
	"time"
)

const (
	// Interval is how often a Lease is renewed.
	Interval = 10 * time.Second
	// StaleAfter is how long a Lease vouches for its holder.
	StaleAfter = 40 * time.Second
)

// An agent's Lease has the name of its node. These two are the controller's.
const (
	// Controller is renewed after a finished pass, so it vouches for status and history.
	Controller = "controller.sightline.dev"
	// Election is for choosing the leader, and vouches for nothing.
	Election = "leader.sightline.dev"
)

// The labels of Sightline's own pods and Leases.
const (
	NameLabel      = "app.kubernetes.io/name"
	Name           = "sightline"
	ComponentLabel = "app.kubernetes.io/component"
	AgentComponent = "agent"
)

// The annotations of an agent's Lease.
const (
	// RevisionKey holds the [Revision] of the agent's ledger at the renewal. A report of an earlier
	// revision, or of another run, has fallen behind. One of a later revision has not.
	RevisionKey = "sightline.dev/revision"
	// BehindKey is there while the agent cannot store that revision. It holds, as a Go duration, how long
	// before this renewal the last one was whose revision was stored.
	BehindKey = "sightline.dev/behind"
	// StoppedKey holds the run of an agent that has shut down. The next run removes it.
	StoppedKey = "sightline.dev/stopped"
	// RecordedKey is the controller's. It holds the [Revision] of the last report whose closed gaps
	// are all in the history, after which the agent may forget them.
	RecordedKey = "sightline.dev/recorded"
)

// Revision identifies one version of a node's report.
type Revision struct {
	Run    string
	Number int64
}

// String returns the revision as an annotation holds it.
func (r Revision) String() string { return r.Run + "/" + strconv.FormatInt(r.Number, 10) }

// ParseRevision reads an annotation. For anything else it returns the zero Revision, which is of no run.
func ParseRevision(annotation string) Revision {
	run, digits, _ := strings.Cut(annotation, "/")
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || run == "" {
		return Revision{}
	}
	return Revision{run, number}
}

// Includes reports whether r is other, or a later revision of the same run.
func (r Revision) Includes(other Revision) bool {
	return r.Run != "" && r.Run == other.Run && r.Number >= other.Number
}
