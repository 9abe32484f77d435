// Package identity gives a host its generation: a name that lasts for as long as the machine, and
// its Node, are the same ones.
package identity

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/apiread"
)

const (
	lookupTimeout = 10 * time.Second
	firstPause    = 250 * time.Millisecond
	longestPause  = 10 * time.Second
)

// Generation identifies a host. The machine-id cannot be worked out from it.
type Generation struct {
	// ID is 32 hexadecimal digits.
	ID string
	// ClusterUID is that of the namespace kube-system. Both UIDs are empty for a standalone host.
	ClusterUID string
	NodeUID    types.UID
}

// Options says where to look.
type Options struct {
	// MachineID is the file that holds it.
	MachineID string
	// Config is nil for a standalone host. With it, Node is this node's name.
	Config *rest.Config
	Node   string
	// Pending is given an IdentityPending cause after each attempt that fails.
	Pending func(coverage.Cause)
}

// Resolve tries until it has the generation. It fails only when the context ends.
func Resolve(ctx context.Context, opts Options) (Generation, error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: longestPause}
	for {
		generation, err := attempt(ctx, opts)
		if err == nil {
			return generation, nil
		}
		if ctx.Err() == nil {
			opts.Pending(coverage.Cause{Reason: coverage.IdentityPending, Message: err.Error()})
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return Generation{}, fmt.Errorf("wait for the host's identity: %w", context.Cause(ctx))
		}
	}
}

// attempt looks everything up afresh, so that a generation is never made of parts from different times.
func attempt(ctx context.Context, opts Options) (Generation, error) {
	machine, err := readMachineID(opts.MachineID)
	if err != nil {
		return Generation{}, err
	}
	if opts.Config == nil {
		return machine.generation("", ""), nil
	}

	config := rest.CopyConfig(opts.Config)
	config.Timeout = lookupTimeout
	client, err := apiread.New(config)
	if err != nil {
		return Generation{}, err
	}
	system, err := find[corev1.Namespace](ctx, client, "namespaces", "kube-system")
	if err != nil {
		return Generation{}, fmt.Errorf("read the cluster's UID: %w", err)
	}
	node, err := find[corev1.Node](ctx, client, "nodes", opts.Node)
	if err != nil {
		return Generation{}, fmt.Errorf("read the Node's UID: %w", err)
	}
	switch reported := node.Status.NodeInfo.MachineID; {
	case reported == "":
		return Generation{}, fmt.Errorf("node %s reports no machine-id to check %s against", opts.Node, opts.MachineID)
	case !machine.is(reported):
		return Generation{}, fmt.Errorf("%s is not the machine-id that node %s reports", opts.MachineID, opts.Node)
	}
	return machine.generation(string(system.UID), node.UID), nil
}

// find reads one object by listing it, which is all that an agent's role allows.
func find[T any](ctx context.Context, client *apiread.Client, resource, name string) (*T, error) {
	found, err := apiread.List[T](ctx, client, apiread.Query{APIVersion: "v1", Resource: resource, Fields: "metadata.name=" + name})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("there is no %s among the %s", name, resource)
	}
	return &found[0], nil
}

// generation uses the machine-id as a key, as machine-id(5) asks of whatever is derived from it.
// Any change to this gives every host a new generation.
func (m machineID) generation(cluster string, node types.UID) Generation {
	mac := hmac.New(sha256.New, m[:])
	fmt.Fprintf(mac, "sightline.dev/host-generation\x00%s\x00%s", cluster, node)
	return Generation{ID: hex.EncodeToString(mac.Sum(nil)[:16]), ClusterUID: cluster, NodeUID: node}
}
