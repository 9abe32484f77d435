package flows

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/watch"
)

const (
	// subjectFlows is the most that one subject has in an interval. Once the node holds nodeFlows, each
	// may still have reservedFlows, so that a noisy subject loses only its own.
	subjectFlows, nodeFlows, reservedFlows = 4096, 16384, 64
)

// table sums a subject's flows over an interval. Sensor.mu guards it.
type table struct {
	sensor  *Sensor
	subject string
	flows   map[key]*flow
	oldest  time.Time
	// released is set once no interval will end for it.
	released bool
}

// key has the command and not the process, so that a probe that is run every second is one flow.
type key struct {
	watch.Route
	command uint64
}

// flow has the process that was seen first.
type flow struct {
	watch.Usage
	table  *table
	lookup *lookup
	closed time.Time
}

// Count implements watch.Meter.
func (t *table) Count(usage []watch.Usage) {
	s := t.sensor
	s.mu.Lock()
	defer s.mu.Unlock()

	var lostSince time.Time
	for _, u := range usage {
		if !t.add(u) {
			s.account(u.Volume, false)
			lostSince = instant.First(lostSince, u.First)
		}
	}
	if !lostSince.IsZero() {
		s.setting.Ledger.Record(sensor.Key(t.subject, coverage.Flow), coverage.Cause{
			Reason:  coverage.CapacityExceeded,
			Message: fmt.Sprintf("there was no room for more flows: a subject may have %d in an interval, and the node %d", subjectFlows, nodeFlows),
		}, lostSince, time.Time{})
	}
	if t.released {
		t.flush()
	}
}

func (t *table) add(u watch.Usage) bool {
	s := t.sensor
	k := key{u.Route, commandOf(s.seed, u.Process)}
	f := t.flows[k]
	switch {
	case f != nil:
		f.Add(u.Volume)
		f.First, f.Last = instant.Earliest(f.First, u.First), instant.Latest(f.Last, u.Last)
	case len(t.flows) >= subjectFlows, s.held >= nodeFlows && len(t.flows) >= reservedFlows, s.held >= 2*nodeFlows:
		return false
	default:
		if t.flows == nil {
			t.flows = map[key]*flow{}
		}
		f = &flow{Usage: u, table: t}
		t.flows[k] = f
		s.held++
	}
	t.oldest = instant.First(t.oldest, u.First)
	f.ask() // now, since a peer's pod may be gone by the end of the interval
	return true
}

func commandOf(seed maphash.Seed, p *finding.Process) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	fmt.Fprint(&h, p.UID, "\x00", p.Comm, "\x00", p.Path)
	for _, arg := range p.Args {
		fmt.Fprint(&h, "\x00", arg)
	}
	return h.Sum64()
}

// close ends the interval.
func (t *table) close() {
	flows := slices.SortedFunc(maps.Values(t.flows), func(a, b *flow) int { return a.First.Compare(b.First) })
	now := time.Now()
	for _, f := range flows {
		f.closed = now
		f.ask()
	}
	t.sensor.due, t.flows, t.oldest = append(t.sensor.due, flows...), nil, time.Time{}
}

func (t *table) flush() {
	t.close()
	t.sensor.reportIf(func(f *flow) bool { return f.table == t })
}

func (t *table) release() {
	t.released = true
	delete(t.sensor.tables, t.subject)
	t.flush()
}

// ask keeps the first name that a flow gets, whatever becomes of its peer's address.
func (f *flow) ask() {
	if !f.lookup.pending() && f.lookup.result().Name == "" {
		f.lookup = f.table.sensor.names.ask(question{f.Peer.Addr(), f.Domain != ""})
	}
}

func (f *flow) violation() finding.Violation {
	name := f.lookup.result()
	if f.Domain != "" {
		name.Name, name.NameSource = f.Domain, finding.FromDNS
	}
	address, service := f.Peer.Addr().String(), f.Transport
	if f.Peer.Port() != 0 {
		service = fmt.Sprint(f.Transport, "/", f.Peer.Port())
	}
	peer := address
	if name.Name != "" {
		peer = name.Name + " (" + address + ")"
	}

	v := finding.Violation{Subject: f.table.subject, Behavior: coverage.Flow, Target: service, Time: f.Last, Process: f.Process}
	towards := "from"
	if f.Direction == finding.Outbound {
		towards, v.Target, v.Flow.Domain = "to", address, f.Domain
		if f.Peer.Port() != 0 {
			v.Target, v.Flow.Peer = f.Peer.String(), f.Peer
		}
	}
	name.Name, name.NameError = text.Exact(name.Name), text.Exact(name.NameError)
	v.Reading = &finding.Reading{
		Severity: v1alpha1.SeverityInfo, First: f.First,
		Message: fmt.Sprintf("%s %s %s %s: %s sent %d bytes and received %d",
			f.Direction, service, towards, peer, cmp.Or(f.Process.Comm, "an unknown process"), f.BytesSent, f.BytesReceived),
		Particulars: finding.Particulars{Traffic: &finding.Traffic{
			Direction: f.Direction, Transport: f.Transport, Address: address, Port: f.Peer.Port(), PeerName: name, Volume: f.Volume,
		}},
	}
	return v
}
