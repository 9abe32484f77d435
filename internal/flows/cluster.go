package flows

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/internal/finding"
)

const clusterQPS, clusterBurst = 10, 20

// cluster finds the object that has an address. It asks for one address at a time: a watch on every pod
// from every node would cost the API server the product of the two.
type cluster struct{ client metadata.Interface }

func newCluster(config *rest.Config) (*cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.RateLimiter = clusterQPS, clusterBurst, nil
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("set up the API client: %w", err)
	}
	return &cluster{client}, nil
}

// find returns a zero name if no object has the address. It first tries the pod that had it, which
// the API server finds by its key and not by a search.
func (c *cluster) find(ctx context.Context, address netip.Addr, earlier finding.PeerName) (finding.PeerName, error) {
	// A pod in the node's network has no address of its own, and one that has ended has given its own back.
	living := "status.podIP=" + address.String() + ",spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed"
	if earlier.Pod != "" {
		if name, err := c.search(ctx, finding.FromPod, earlier.Namespace, living+",metadata.name="+earlier.Pod); name.Name != "" || err != nil {
			return name, err
		}
	}
	// Before Kubernetes 1.31 a Service cannot be selected by its address.
	if name, err := c.search(ctx, finding.FromService, "", "spec.clusterIP="+address.String()); name.Name != "" || err != nil && !apierrors.IsBadRequest(err) {
		return name, err
	}
	return c.search(ctx, finding.FromPod, "", living)
}

// search returns the newest object that a field selector matches, as the API server's cache has them.
func (c *cluster) search(ctx context.Context, kind finding.NameSource, namespace, selector string) (finding.PeerName, error) {
	resource := corev1.SchemeGroupVersion.WithResource(string(kind) + "s")
	list, err := c.client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector, ResourceVersion: "0"})
	if err != nil {
		return finding.PeerName{}, fmt.Errorf("list %s: %w", resource.Resource, err)
	}
	if len(list.Items) == 0 {
		return finding.PeerName{}, nil
	}
	newest := slices.MaxFunc(list.Items, func(a, b metav1.PartialObjectMetadata) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	name := finding.PeerName{Name: newest.Namespace + "/" + newest.Name, NameSource: kind, Namespace: newest.Namespace, Pod: newest.Name}
	if kind == finding.FromService {
		name.Pod, name.Service = "", newest.Name
	}
	return name, nil
}
