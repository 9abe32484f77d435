//go:build apiserver || soak

package scale

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/internal/uplink"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const (
	// round is how often an engine proves its sources.
	round = 5 * time.Second
	// failingSource is the one that an outage takes. Every policy depends on it.
	failingSource = coverage.OpenExecObserve
)

// fleet is the agents of a cluster.
type fleet struct {
	agents []*agent
	stop   func()
	// received counts the bytes that the API server has sent them, and lost the times that one gave up on it.
	received, lost atomic.Int64
}

// agent stands where the tracker and the kernel do, under a real uplink and over a real backlog.
// Whatever a policy selects is covered at once, except in an outage.
type agent struct {
	name          string
	fleet         *fleet
	wake, changed chan struct{}

	mu   sync.Mutex
	read func() workload.Cluster
	// outage is when the source failed, or zero, and open holds its gaps.
	outage   time.Time
	open     []coverage.Gap
	backlog  backlog.Backlog
	snapshot *workload.Snapshot
}

// startAgents gives each its own connection, and the token of its pod. Like a rollout, it has only so many starting at once.
func (c *cluster) startAgents() {
	ctx, cancel := context.WithCancel(c.Context())
	var running sync.WaitGroup
	c.fleet.stop = func() {
		cancel()
		running.Wait()
	}
	c.Cleanup(c.fleet.stop)

	starting := make(chan struct{}, 8)
	admit := func() {
		select {
		case starting <- struct{}{}:
		case <-time.After(patience):
			c.Fatal("timed out waiting for an agent's first report")
		}
	}
	for _, pod := range c.agentPods {
		admit()
		config, err := c.server.AsPod(ctx, pod)
		c.must(err)
		config.QPS, config.Dial = 0, c.fleet.dial
		a := &agent{name: pod.Spec.NodeName, fleet: &c.fleet, wake: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
		started := sync.OnceFunc(func() { <-starting })
		link, err := uplink.New(uplink.Options{
			Config: config, Name: a.name, Home: home, Node: a, Log: slog.New(slog.DiscardHandler),
			Agent: v1alpha1.AgentInfo{Run: string(pod.UID[:12]), Started: metav1.Now(), Version: "simulated", Kernel: "6.12.0"},
			Reported: func(_ time.Time, err error) {
				if err == nil {
					started()
				}
			},
		})
		c.must(err)
		c.fleet.agents = append(c.fleet.agents, a)
		running.Go(func() { a.run(ctx) })
		running.Go(func() { link.Run(ctx) })
	}
	for range cap(starting) {
		admit()
	}
}

func (f *fleet) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return countedConn{conn, &f.received}, nil
}

type countedConn struct {
	net.Conn
	received *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// change is followed by a new report.
func (a *agent) change(apply func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	apply()
	signal(a.wake)
}

func (a *agent) ClusterChanged(read func() workload.Cluster) { a.change(func() { a.read = read }) }
func (a *agent) APILost(time.Time, error)                    { a.fleet.lost.Add(1) }
func (a *agent) Recorded(gaps []coverage.Gap)                { a.change(func() { a.backlog.Recorded(gaps) }) }
func (a *agent) Changed() <-chan struct{}                    { return a.changed }

func (a *agent) Snapshot() *workload.Snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.snapshot
}

func (a *agent) fail() { a.change(func() { a.outage = time.Now() }) }

func (a *agent) mend() {
	a.change(func() {
		now := time.Now()
		for i := range a.open {
			a.open[i].End = now
		}
		a.backlog.Add(a.open...)
		a.outage, a.open = time.Time{}, nil
	})
}

func (a *agent) run(ctx context.Context) {
	rounds := time.NewTicker(round)
	defer rounds.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.wake:
			a.pass()
		case <-rounds.C:
			a.mu.Lock()
			if a.snapshot != nil {
				a.snapshot = new(*a.snapshot)
				a.snapshot.Progress = time.Now()
			}
			a.mu.Unlock()
		}
		signal(a.changed)
	}
}

func (a *agent) pass() {
	a.mu.Lock()
	read := a.read
	a.mu.Unlock()
	view := read() // it takes the lock under which ClusterChanged is called
	slices.SortFunc(view.Policies, func(a, b *v1alpha1.RuntimePolicy) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(view.Pods, func(a, b workload.Pod) int { return cmp.Compare(a.Name, b.Name) })
	report := v1alpha1.NodeReport{State: coverage.Covered, Discovery: v1alpha1.DiscoveryNRI}
	for _, p := range view.Policies {
		report.Policies = append(report.Policies, v1alpha1.PolicyReport{Name: p.Name, UID: p.UID, Generation: p.Generation, InForce: p.Generation})
	}
	selected := selectedPods(view)

	a.mu.Lock()
	defer a.mu.Unlock()
	// It is as long as a verifier's log, and differs from node to node.
	cause := coverage.Cause{Reason: coverage.InitFailed, Message: "load programs on " + a.name + ": " + strings.Repeat("R1 invalid mem access 'scalar'; ", 60)}
	for _, name := range []coverage.Source{coverage.OpenExecObserve, coverage.ExecTrace, coverage.EgressObserve, coverage.DNSQuery} {
		source := v1alpha1.SourceReport{Name: name, State: coverage.Covered}
		if name == failingSource && !a.outage.IsZero() {
			report.State, report.Reason = cause.Reason.State(), cause.Reason
			source.State, source.Reason, source.Message, source.Since = report.State, cause.Reason, cause.Message, new(metav1.NewTime(a.outage))
		}
		report.Sources = append(report.Sources, source)
	}
	a.open = nil
	for _, pod := range view.Pods {
		if names := selected[pod.Name]; names != nil {
			entry := v1alpha1.PodReport{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Policies: names}
			for _, c := range pod.Containers {
				entry.Containers = append(entry.Containers, a.cover(workload.Subject{Namespace: pod.Namespace, Pod: pod.Name, Container: c.Name, ID: c.ID}, cause))
			}
			report.Pods = append(report.Pods, entry)
		}
	}
	if report.PodSummary = fmt.Sprintf("%d/%[1]d", len(report.Pods)); a.open != nil {
		report.PodSummary = fmt.Sprintf("0/%d", len(report.Pods))
	}
	a.snapshot = &workload.Snapshot{Report: report, Progress: time.Now(), Complete: true}
	a.snapshot.Report.Gaps, a.snapshot.Closed = backlog.Report(a.backlog.Pending(a.open))
}

// selectedPods gives the policies of each pod that has any, by its name.
func selectedPods(view workload.Cluster) map[string][]string {
	selected := map[string][]string{}
	for _, p := range view.Policies {
		selector, _ := selection.New(&p.Spec) // the test's policies are valid
		for _, pod := range view.Pods {
			namespace, _ := view.Namespace(pod.Namespace)
			if selector.Matches(pod.Labels, namespace) && !selection.Excluded(home, pod.Namespace, pod.Labels) {
				selected[pod.Name] = append(selected[pod.Name], p.Name)
			}
		}
	}
	return selected
}

// cover reports a container, and opens its gaps in an outage. Every policy enforces the same behaviors.
func (a *agent) cover(subject workload.Subject, cause coverage.Cause) v1alpha1.ContainerReport {
	report := v1alpha1.ContainerReport{Name: subject.Container, ID: selection.ShortID(subject.ID)}
	for _, behavior := range []coverage.Behavior{coverage.Exec, coverage.Network, coverage.Open} {
		if a.outage.IsZero() || behavior.Source() != failingSource {
			report.Observed, report.Enforced = append(report.Observed, behavior), append(report.Enforced, behavior)
			continue
		}
		for _, kind := range []coverage.Kind{coverage.Observation, coverage.Enforcement} {
			a.open = append(a.open, coverage.Gap{Key: coverage.Key{Subject: subject.String(), Behavior: behavior, Kind: kind}, Cause: cause, Start: a.outage})
		}
	}
	return report
}
