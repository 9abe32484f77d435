// Package plugin answers the questions of kubectl-sightline. It reads through apiread, leaves every
// judgement of the present to judge and of the past to attest, and puts the result into words.
package plugin

import (
	"io"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Plugin has one method for each command. Each prints an answer and returns its verdict, or returns
// an error, which means CouldNotTell.
type Plugin struct {
	Client *apiread.Client
	// Namespace is empty for all of them.
	Namespace string
	Format    Format
	Stdout    io.Writer
	// Cluster and Version say where an attestation or a bundle came from.
	Cluster, Version string
}

// Verdict is the short answer to any command.
type Verdict string

// The verdicts.
const (
	Covered      Verdict = "Covered"
	Gap          Verdict = "Gap"
	CouldNotTell Verdict = "CouldNotTell"
)

// ExitStatus is 0, 1 or 2, in the order above.
func (v Verdict) ExitStatus() int {
	switch v {
	case Covered:
		return 0
	case Gap:
		return 1
	default:
		return 2
	}
}

func (v Verdict) label() string {
	return [...]string{"No gap", "Gap", "Could not tell"}[v.ExitStatus()]
}

func (v Verdict) colour() text.Colour {
	return [...]text.Colour{text.Green, text.Red, text.Yellow}[v.ExitStatus()]
}

// Header begins every answer. Within a version, fields are only added.
type Header struct {
	Version int     `json:"version"`
	Verdict Verdict `json:"verdict"`
	// Summary is one sentence, for people.
	Summary string `json:"summary"`
	// Time is the API server's.
	Time time.Time `json:"time"`
}

func newHeader(verdict Verdict, summary string, now time.Time) Header {
	return Header{Version: 1, Verdict: verdict, Summary: summary, Time: now.UTC().Truncate(time.Second)}
}

func (h Header) header() Header { return h }

func (Header) describe(*page) {}

// Fail gives a program that asked for JSON or YAML an answer that it can parse. Others get nothing.
func (p Plugin) Fail(cause error) error {
	if p.Format != JSON && p.Format != YAML {
		return nil
	}
	now := time.Now()
	if p.Client != nil {
		now = p.Client.Now()
	}
	_, err := p.write(newHeader(CouldNotTell, cause.Error(), now))
	return err
}

// State is a [coverage.State], or one of these.
type State string

const (
	healthy     State = "Healthy" // of a node
	pending     State = "Pending"
	finished    State = "Finished"
	notSelected State = "NotSelected"
)

// compare puts the worst first, and any fault before silence.
func (s State) compare(other State) int {
	order := []State{State(coverage.Unknown), State(coverage.Degraded), State(coverage.Blind)}
	return slices.Index(order, other) - slices.Index(order, s)
}

// Cause is a state and, unless that is good, why.
type Cause struct {
	State   State           `json:"state"`
	Reason  coverage.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
	Remedy  string          `json:"remedy,omitempty"`
	Since   time.Time       `json:"since,omitzero"`
}

// causeOf has the state otherwise if the judge found no fault.
func causeOf(fault *judge.Cause, otherwise State) Cause {
	if fault == nil {
		return Cause{State: otherwise}
	}
	return Cause{State(fault.State), fault.Reason, fault.Message, fault.Reason.Remedy(), fault.Since.UTC().Truncate(time.Second)}
}

// Controller is what its Lease says of the controller.
type Controller struct {
	Alive bool `json:"alive"`
	// Heartbeat is absent if there is no Lease.
	Heartbeat time.Time `json:"heartbeat,omitzero"`
	// silence says in a few words why it is not alive.
	silence string
}

func controllerOf(i apiread.Installation, now time.Time) Controller {
	c := Controller{Heartbeat: i.Heartbeat}
	switch {
	case i.Uninstalled != nil:
		c.silence = "Sightline was uninstalled at " + attest.Clock(i.Uninstalled.Time)
	case i.Heartbeat.IsZero():
		c.silence = "the controller has no Lease in namespace " + i.Namespace
	case !judge.Fresh(i.Heartbeat, now):
		c.silence = "the controller has been silent since " + attest.Clock(i.Heartbeat)
	default:
		c.Alive = true
	}
	return c
}

// qualify heads an answer about one subject, which the agents alone cannot give.
func (c Controller) qualify(verdict Verdict, summary string, now time.Time) Header {
	if !c.Alive {
		verdict, summary = CouldNotTell, c.silence+"; by the agents alone, "+summary
	}
	return newHeader(verdict, summary, now)
}

// causes is for [page.explain].
func (c Controller) causes() []Cause {
	if c.Alive {
		return nil
	}
	return []Cause{{Reason: coverage.ControllerDown, Message: c.silence}}
}

func (p Plugin) scope() string {
	if p.Namespace == "" {
		return "the cluster"
	}
	return "namespace " + p.Namespace
}
