package engine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/canary"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/watch"
)

// metering is what the engine keeps while network-flows is attached.
type metering struct {
	// taken is when the counts were last taken, and canary has the canary's since its probe began.
	taken  time.Time
	canary []bpf.Count
	// processes outlasts the kernel's memory of those that own an idle socket. It is by image.
	processes *simplelru.LRU[uint64, *finding.Process]
}

func newMetering() *metering {
	processes, _ := simplelru.NewLRU[uint64, *finding.Process](rememberedProcesses, nil) // fails only for a size below 1
	return &metering{taken: time.Now(), processes: processes}
}

// takeCounts gives each subject's meter what the kernel has counted, and the ledger what it has not.
// Those that are leaving have just been disarmed.
func (e *Engine) takeCounts(leaving ...*Subject) error {
	m := e.metering
	if m == nil {
		return nil
	}
	subjects := slices.DeleteFunc(slices.Concat(e.everySubject(), leaving), func(s *Subject) bool { return s.armed == nil })
	armed := make([]*bpf.Subject, len(subjects))
	for i, s := range subjects {
		armed[i] = s.armed
	}
	since := m.taken
	m.taken = time.Now()
	taken, err := e.kernel.TakeCounts(armed...)
	booted := time.Now().Add(-host.Uptime())

	for _, s := range subjects {
		counts, key := taken[s.armed], s.key(coverage.Flow, coverage.Observation)
		if s.isCanary {
			m.canary = append(m.canary, counts.Flows...)
		}
		meter := s.rules.meter()
		if meter == nil {
			continue
		}
		if err != nil {
			e.opts.Ledger.Record(key, coverage.CauseOf(fmt.Errorf("collect flows: %w", err), coverage.ReaderFailed), since, time.Time{})
		}
		if counts.Lost > 0 {
			e.opts.Ledger.Count(coverage.NetworkFlows, coverage.Events{Observed: counts.Lost, Dropped: map[coverage.DropReason]uint64{coverage.RingFull: counts.Lost}})
			e.opts.Ledger.Record(key, coverage.Cause{
				Reason:  coverage.CapacityExceeded,
				Message: fmt.Sprintf("the kernel had no room to count %d packets; a subject may have %d flows in a round", counts.Lost, bpf.CountBudget),
			}, since, time.Time{})
		}
		usage := make([]watch.Usage, len(counts.Flows))
		for i, count := range counts.Flows {
			usage[i] = m.usageOf(count, booted)
		}
		if len(usage) > 0 {
			meter.Count(usage)
		}
	}
	return err
}

func (m *metering) usageOf(c bpf.Count, booted time.Time) watch.Usage {
	process, ok := m.processes.Get(c.Process.Image)
	if !ok {
		if process = newProcess(c.Process); c.Process.Described {
			m.processes.Add(c.Process.Image, process)
		}
	}
	direction := finding.Outbound
	if c.Inbound {
		direction = finding.Inbound
	}
	return watch.Usage{
		Route:   watch.Route{Direction: direction, Transport: transportName(c.Protocol), Peer: c.Peer, Domain: c.Domain},
		Process: process, First: booted.Add(c.First), Last: booted.Add(c.Last),
		Volume: finding.Volume{
			Connections: c.Connections, BytesSent: c.BytesSent, BytesReceived: c.BytesReceived,
			PacketsSent: c.PacketsSent, PacketsReceived: c.PacketsReceived,
		},
	}
}

func transportName(protocol uint8) string {
	switch protocol {
	case unix.IPPROTO_TCP:
		return "tcp"
	case unix.IPPROTO_UDP:
		return "udp"
	case unix.IPPROTO_SCTP:
		return "sctp"
	case unix.IPPROTO_ICMP:
		return "icmp"
	case unix.IPPROTO_ICMPV6:
		return "icmpv6"
	default:
		return strconv.Itoa(int(protocol))
	}
}

// meter returns the one that is to be given the subject's flows, or nil.
func (r *ruleset) meter() watch.Meter {
	for _, w := range r.watches.Watches {
		if w.Meter != nil {
			return w.Meter
		}
	}
	return nil
}

// probeTraffic also takes everyone's counts, so a good canary vouches for what has been handed on.
func (a *attachment) probeTraffic(ctx context.Context, bird *canary.Canary) error {
	e, server := a.engine, netip.MustParseAddrPort("127.0.0.1:5302")
	e.mu.Lock()
	e.metering.canary = nil
	e.mu.Unlock()

	began := host.Uptime()
	_, err := perform(ctx, bird, []check{{op: canary.Operation{Verb: canary.Accept, Peer: server}}, {op: canary.Operation{Verb: canary.Receive, Peer: server}}})

	e.mu.Lock()
	defer e.mu.Unlock()
	if takeErr := e.takeCounts(); err == nil && takeErr != nil {
		err = fmt.Errorf("%w: %w", supervisor.ErrInconclusive, takeErr)
	}
	if err != nil {
		return err
	}
	for _, protocol := range []uint8{unix.IPPROTO_TCP, unix.IPPROTO_UDP} {
		for _, inbound := range []bool{false, true} {
			if !slices.ContainsFunc(e.metering.canary, func(c bpf.Count) bool {
				return c.Peer == server && c.Protocol == protocol && c.Inbound == inbound && c.Last >= began && c.Process.Image != 0
			}) {
				return errors.New("the canary's " + transportName(protocol) + " flow was not counted, though the programs are attached")
			}
		}
	}
	a.proved.Store(true)
	return nil
}
