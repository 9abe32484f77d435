package watch

import (
	"net/netip"
	"time"

	"github.com/sightline-runtime/sightline/internal/finding"
)

// Meter is given what a subject sends and receives: at each round, and when it or the engine ends.
type Meter interface {
	// Count must not block. No packet is in two calls.
	Count([]Usage)
}

// Route tells a process's flows apart.
type Route struct {
	Direction finding.Direction
	Transport string
	// Peer has the server's port, which is the subject's own for an inbound flow.
	Peer netip.AddrPort
	// Domain is the name that the subject had last been given Peer's address for when the flow began.
	Domain string
}

// Usage is what went by one route between two packets.
type Usage struct {
	Route
	// Process owns the sockets. It is never nil, but zero if none is known, and must not be changed.
	Process     *finding.Process
	First, Last time.Time
	finding.Volume
}
