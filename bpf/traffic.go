package bpf

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"
)

// CountBudget is how many counts a subject can have between two calls of [Kernel.TakeCounts].
const CountBudget = int(cLimitCOUNT_BUDGET)

// Count is what one process exchanged with one peer.
type Count struct {
	// Peer has the server's port, which is the subject's own if the peer began the flow.
	Peer    netip.AddrPort
	Inbound bool
	// Protocol is the IP protocol's number.
	Protocol uint8
	// Domain is the name that the subject had last been given Peer's address for when the flow began.
	Domain string
	// Process is zero if none is known. One that is not Described has been forgotten since it was.
	Process Process
	// First and Last are the times of packets, on CLOCK_BOOTTIME.
	First, Last time.Duration

	Connections, PacketsSent, PacketsReceived, BytesSent, BytesReceived uint64
}

// Counts is what the Traffic hooks have counted for a subject.
type Counts struct {
	Flows []Count
	// Lost is how many packets there was no room to count.
	Lost uint64
}

// TakeCounts returns what has been counted for some subjects since the last call, and discards the rest.
// Each packet is in the result of one call. A subject may have been disarmed, if none has been armed since.
// After an error, what is missing is either lost or left for a later call.
func (k *Kernel) TakeCounts(subjects ...*Subject) (map[*Subject]Counts, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	turn := k.optional["turn"]
	if turn == nil {
		return nil, nil
	}
	idle := k.half
	if err := turn.Put(uint32(cTurningTURN_HALF), uint64(1-idle)); err != nil {
		return nil, fmt.Errorf("turn to the other counts: %w", err)
	}
	k.half = 1 - idle
	if err := k.wait(); err != nil {
		return nil, err
	}

	flows, err := k.takeHalf(idle)
	errs := []error{err, turn.Put(uint32(cTurningTURN_USED)+uint32(idle), uint64(0))}
	taken := map[*Subject]Counts{}
	for _, s := range subjects {
		var meter cMeter
		index := 2*s.entry.Slot + uint32(idle)
		if errs = append(errs, k.optional["meters"].Lookup(index, &meter)); meter != (cMeter{}) {
			errs = append(errs, k.optional["meters"].Put(index, cMeter{}))
		}
		taken[s] = Counts{flows[s.entry.Cgroup], meter.Lost}
	}
	return taken, errors.Join(errs...)
}

// takeHalf empties a half that no program writes to, and returns its counts by cgroup.
func (k *Kernel) takeHalf(half uint8) (map[uint64][]Count, error) {
	var (
		keys  []cCountKey
		errs  []error
		flows = map[uint64][]Count{}
		seen  = map[uint64]Process{}
	)
	err := each(k.optional["counts"], func(key cCountKey, c cCount) {
		if key.Half != half {
			return
		}
		keys = append(keys, key)
		peer, err := key.Peer.decode()
		if err != nil {
			errs = append(errs, err)
			return
		}
		process, ok := seen[key.Image]
		if !ok && key.Image != 0 {
			process = k.profile(key.Image, c.Owner)
			seen[key.Image] = process
		}
		flows[key.Cgroup] = append(flows[key.Cgroup], Count{
			Peer: peer, Inbound: key.Inbound != 0, Protocol: key.Protocol, Domain: k.label(key), Process: process,
			First: time.Duration(c.First), Last: time.Duration(max(c.First, c.Last)), Connections: c.Connections,
			PacketsSent: c.Packets[0], PacketsReceived: c.Packets[1], BytesSent: c.Bytes[0], BytesReceived: c.Bytes[1],
		})
	})
	if len(keys) > 0 {
		if _, err := k.optional["counts"].BatchDelete(keys, &ebpf.BatchOptions{}); err != nil {
			return nil, fmt.Errorf("clear the counts: %w", err) // or they would be given twice
		}
	}
	return flows, errors.Join(append(errs, err)...)
}

// profile describes an owner as fully as the kernel still can.
func (k *Kernel) profile(image uint64, owner cOwner) Process {
	process := Process{Image: image, PID: owner.Pid, UID: owner.Uid, Comm: comm(owner.Comm)}
	sample := make([]byte, k.optional["profiles"].ValueSize())
	if k.optional["profiles"].Lookup(image, sample) != nil {
		return process
	}
	var r cRecord
	copy(bytesOf(&r), sample)
	if event, err := decode(sample[:min(r.size(), len(sample))]); err == nil {
		described := event.Process
		process.Described, process.Program, process.Parents = true, described.Program, described.Parents
		process.Args, process.ArgsCut = described.Args, described.ArgsCut
	}
	return process
}

// label returns a count's name, unless it has none or the kernel has forgotten it.
func (k *Kernel) label(key cCountKey) string {
	var name cName
	if key.Name == 0 || k.optional["labels"].Lookup(&cLabelKey{Cgroup: key.Cgroup, Name: key.Name}, &name) != nil {
		return ""
	}
	return name.decode()
}
