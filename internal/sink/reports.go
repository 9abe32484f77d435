package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// reportPace is the least time between batches, since each rewrites whole objects.
const reportPace = time.Second

// reports keeps one OpenReports Report for each node in each namespace that has findings. It never
// touches the CRD, nor a Report that it did not make.
type reports struct {
	client *rest.RESTClient
	// home takes the findings that have no namespace, or whose namespace is gone.
	home string
	last time.Time
}

func newReports(s Spec, setting Setting) (_ *reports, err error) {
	config, home := setting.API, setting.Namespace
	if s.Kubeconfig != "" {
		loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: s.Kubeconfig}, &clientcmd.ConfigOverrides{})
		if config, err = loader.ClientConfig(); err == nil {
			home, _, err = loader.Namespace()
		}
		if err != nil {
			return nil, fmt.Errorf("kubeconfig: %w", err)
		}
	} else if config == nil {
		return nil, errors.New("kubeconfig: it is needed outside a cluster")
	}

	scheme := runtime.NewScheme()
	if err := errors.Join(openreports.Install(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath, config.QPS, config.Burst = &openreports.SchemeGroupVersion, "/apis", 50, 100
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("set up the API client: %w", err)
	}
	return &reports{client: client, home: cmp.Or(s.Namespace, home)}, nil
}

func (r *reports) Check() error { return nil }

func (r *reports) Close() {}

func (r *reports) Send(ctx context.Context, records []*finding.Record) error {
	select {
	case <-time.After(time.Until(r.last.Add(reportPace))):
		r.last = time.Now()
	case <-ctx.Done():
		return ctx.Err()
	}
	byNamespace := map[string][]*finding.Record{}
	for _, record := range records {
		namespace := cmp.Or(record.Namespace, r.home)
		byNamespace[namespace] = append(byNamespace[namespace], record)
	}

	var failed error
	var rejected bus.RejectedError
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		err := r.write(ctx, namespace, byNamespace[namespace])
		if namespace != r.home && closedTo(err) {
			err = r.write(ctx, r.home, byNamespace[namespace])
		}
		if seconds, throttled := apierrors.SuggestsClientDelay(err); throttled {
			return bus.ThrottledError{Err: err, After: time.Duration(seconds) * time.Second}
		}
		if apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
			rejected.Err, rejected.Count = err, rejected.Count+len(byNamespace[namespace])
		} else {
			failed = cmp.Or(failed, err)
		}
	}
	if failed == nil && rejected.Count > 0 {
		return rejected
	}
	return failed
}

var errNotOurs = errors.New("another tool made it")

// closedTo reports whether a namespace will not have the Report, which must not hold up all others.
func closedTo(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || errors.Is(err, errNotOurs)
}

func (r *reports) write(ctx context.Context, namespace string, records []*finding.Record) error {
	node := records[0].Node
	name, report := reportName(node), &openreports.Report{}
	do := func(request *rest.Request) error {
		return steady(request.Namespace(namespace).Resource("reports").MaxRetries(0).Do(ctx).Into(report))
	}

	err := do(r.client.Get().Name(name))
	switch {
	case apierrors.IsNotFound(err):
		report = newReport(name, r.owners(ctx, node))
		merge(report, records)
		err = do(r.client.Post().Body(report))
	case err != nil:
	case report.Labels[managedBy] != source:
		err = errNotOurs
	case merge(report, records):
		err = do(r.client.Put().Name(name).Body(report))
	}

	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && status.Status().Details != nil && status.Status().Details.Kind != "namespaces" {
		return fmt.Errorf("the cluster lacks the CRD reports.openreports.io: %w", err)
	}
	if err != nil {
		return fmt.Errorf("write the Report %s/%s: %w", namespace, name, err)
	}
	return nil
}

// owners has a Report go when its node does. A machine that is no node owns nothing.
func (r *reports) owners(ctx context.Context, name string) []metav1.OwnerReference {
	var node corev1.Node
	if r.client.Get().AbsPath("/api/v1").Resource("nodes").Name(name).MaxRetries(0).Do(ctx).Into(&node) != nil {
		return nil
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
}
