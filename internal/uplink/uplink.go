// Package uplink is an agent's side of the API server: it watches what concerns the node, and
// writes the node's report, Lease and shares of baselines.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/workload"
)

const (
	firstBackoff   = 500 * time.Millisecond
	maxBackoff     = 5 * time.Second
	requestTimeout = 8 * time.Second
)

// Node is what the uplink serves.
type Node interface {
	// ClusterChanged says that the watches are current, and have something new.
	ClusterChanged(read func() workload.Cluster)
	// APILost says that they are not, until the next ClusterChanged.
	APILost(since time.Time, err error)
	// Snapshot returns the node's latest state, or nil. Changed has a value whenever there may be a new one.
	Snapshot() *workload.Snapshot
	Changed() <-chan struct{}
	// Recorded takes the closed gaps of a snapshot, once they are in the controller's history.
	Recorded([]coverage.Gap)
}

// Options configures an Uplink.
type Options struct {
	Config *rest.Config
	// Name is the node's, and Home is the namespace that holds the Leases.
	Name, Home string
	Agent      v1alpha1.AgentInfo
	Node       Node
	// Reported, if set, is told of each attempt to write the report.
	Reported func(began time.Time, err error)
	Log      *slog.Logger
}

// Uplink never gives up on the API server.
type Uplink struct {
	opts                         Options
	core, nodes, leases, reports rest.Interface
	// learning has a rate limit of its own, so that no share holds a report up.
	learning rest.Interface
	// specs has none: it makes one request at a time, and a policy waits for each.
	specs rest.Interface
	// outlines reads metadata alone.
	outlines metadata.Interface

	// heard is when the last request that succeeded was made.
	heard atomic.Pointer[time.Time]
	// unreachable takes the error of writes that keep failing for want of an answer. A watch on a dead
	// connection looks just like a quiet one.
	unreachable chan error
}

// New makes no request.
func New(opts Options) (*Uplink, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), nodev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if opts.Config = rest.CopyConfig(opts.Config); opts.Config.Dial == nil {
		opts.Config.Dial = (&net.Dialer{Timeout: requestTimeout, Control: limitSilence}).DialContext
	}
	httpClient, err := rest.HTTPClientFor(opts.Config)
	if err != nil {
		return nil, fmt.Errorf("set up the API client: %w", err)
	}

	u := &Uplink{opts: opts, unreachable: make(chan error, 1)}
	u.heard.Store(new(time.Now()))
	for client, version := range map[*rest.Interface]schema.GroupVersion{
		&u.core: corev1.SchemeGroupVersion, &u.nodes: nodev1.SchemeGroupVersion,
		&u.leases: coordinationv1.SchemeGroupVersion, &u.reports: v1alpha1.GroupVersion(), &u.learning: v1alpha1.GroupVersion(),
		&u.specs: v1alpha1.GroupVersion(),
	} {
		config := rest.CopyConfig(opts.Config)
		config.GroupVersion, config.APIPath = &version, "/apis"
		config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		if version.Group == "" {
			config.APIPath, config.AcceptContentTypes = "/api", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
		}
		if client == &u.specs {
			config.QPS = -1
		}
		if *client, err = rest.RESTClientForConfigAndClient(config, httpClient); err != nil {
			return nil, fmt.Errorf("set up the API client: %w", err)
		}
	}
	if u.outlines, err = metadata.NewForConfigAndClient(opts.Config, httpClient); err != nil {
		return nil, fmt.Errorf("set up the API client: %w", err)
	}
	return u, nil
}

// limitSilence has the kernel give up on a connection whose packets go unacknowledged. TCP would send them again
// at ever longer intervals, so that the agent stayed out of touch for long after a partition had ended.
func limitSilence(_, _ string, conn syscall.RawConn) (err error) {
	const patience = 5 * time.Second
	controlErr := conn.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(patience.Milliseconds()))
	})
	return errors.Join(controlErr, err)
}

// Run watches and reports until the context ends. Then it says in the Lease and the report that the agent has
// stopped, if it can within a second or two.
func (u *Uplink) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { u.watch(ctx) })
	newReporter(u).run(ctx)
}

// backoff spaces out retries. Its jitter keeps a fleet from coming back all at once.
type backoff struct{ interval time.Duration }

func (b *backoff) next() time.Duration {
	b.interval = min(max(2*b.interval, firstBackoff), maxBackoff)
	return b.interval/2 + rand.N(b.interval/2)
}
