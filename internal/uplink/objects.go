package uplink

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

const (
	reports = "nodecoverages"
	leases  = "leases"
	// metadataOnly spares the API server from sending a report back.
	metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
)

// metadata makes an object the node's, so that it is deleted with it.
func (u *Uplink) metadata(ctx context.Context) (metav1.ObjectMeta, error) {
	var node corev1.Node
	if err := u.core.Get().Resource("nodes").Name(u.opts.Name).Do(ctx).Into(&node); err != nil {
		return metav1.ObjectMeta{}, fmt.Errorf("read node: %w", err)
	}
	return metav1.ObjectMeta{
		Name:            u.opts.Name,
		Labels:          map[string]string{heartbeat.NameLabel: heartbeat.Name, heartbeat.ComponentLabel: heartbeat.AgentComponent},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
	}, nil
}

// metadataOf returns the metadata of the object that a request answers with.
func metadataOf(ctx context.Context, request *rest.Request) (metav1.ObjectMeta, error) {
	var object metav1.PartialObjectMetadata
	result := request.SetHeader("Accept", metadataOnly).Do(ctx)
	encoded, _ := result.Raw()
	if err := result.Error(); err != nil { // unlike that of Raw, it has the server's words
		return object.ObjectMeta, err
	}
	err := json.Unmarshal(encoded, &object)
	return object.ObjectMeta, err
}

func (u *Uplink) reportExists(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	const fromCache = "0" // or each check would read the whole report from etcd
	_, err := metadataOf(ctx, u.reports.Get().Resource(reports).Name(u.opts.Name).Param("resourceVersion", fromCache))
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// operation is a step of a JSON patch.
type operation[T any] struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value T      `json:"value"`
}

// yielding has a busy API server refuse a request well before its deadline, and leaves the retry to the
// caller. So the Lease is not kept waiting, and a queue is not taken for a dead connection.
func yielding(request *rest.Request) *rest.Request {
	return request.Timeout(requestTimeout).MaxRetries(0)
}

func (u *Uplink) storeReport(ctx context.Context, report *v1alpha1.NodeReport) error {
	patch, err := json.Marshal([]operation[*v1alpha1.NodeReport]{{"add", "/status", report}})
	if err != nil {
		return err
	}
	meta, err := metadataOf(ctx, yielding(u.reports.Patch(types.JSONPatchType)).Resource(reports).Name(u.opts.Name).Body(patch))
	if apierrors.IsNotFound(err) {
		if meta, err = u.metadata(ctx); err == nil {
			err = yielding(u.reports.Post()).Resource(reports).Body(&v1alpha1.NodeCoverage{ObjectMeta: meta, Status: *report}).Do(ctx).Error()
		}
	}
	var generation string
	if report.Host != nil {
		generation = report.Host.Generation
	}
	if err != nil || meta.Labels[v1alpha1.HostGenerationLabel] == generation {
		return err
	}
	return u.labelReport(ctx, generation)
}

// labelReport removes the label for an empty generation, and leaves all others alone.
func (u *Uplink) labelReport(ctx context.Context, generation string) error {
	value := "null"
	if generation != "" {
		value = strconv.Quote(generation)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, v1alpha1.HostGenerationLabel, value)
	_, err := metadataOf(ctx, u.reports.Patch(types.MergePatchType).Resource(reports).Name(u.opts.Name).Body(patch))
	return err
}

// leasePatch is a merge patch, which leaves the controller's annotation alone. A nil annotation is removed.
type leasePatch struct {
	Metadata struct {
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec coordinationv1.LeaseSpec `json:"spec"`
}

func (u *Uplink) patchLease(ctx context.Context, annotations map[string]*string, spec coordinationv1.LeaseSpec) (lease coordinationv1.Lease, _ error) {
	patch := leasePatch{Spec: spec}
	patch.Metadata.Annotations = annotations
	encoded, err := json.Marshal(patch)
	if err != nil {
		return lease, err
	}
	err = u.leases.Patch(types.MergePatchType).Namespace(u.opts.Home).Resource(leases).Name(u.opts.Name).Body(encoded).Do(ctx).Into(&lease)
	return lease, err
}

// storeLease returns the revision that the controller has recorded. Behind is nil if the report is stored.
func (u *Uplink) storeLease(ctx context.Context, revision string, behind *string) (recorded heartbeat.Revision, _ error) {
	spec := coordinationv1.LeaseSpec{
		HolderIdentity: &u.opts.Agent.Run, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(heartbeat.StaleAfter / time.Second)),
	}
	lease, err := u.patchLease(ctx, map[string]*string{heartbeat.RevisionKey: &revision, heartbeat.BehindKey: behind, heartbeat.StoppedKey: nil}, spec)
	if !apierrors.IsNotFound(err) {
		return heartbeat.ParseRevision(lease.Annotations[heartbeat.RecordedKey]), err
	}
	meta, err := u.metadata(ctx)
	if err != nil {
		return recorded, err
	}
	if meta.Annotations = map[string]string{heartbeat.RevisionKey: revision}; behind != nil {
		meta.Annotations[heartbeat.BehindKey] = *behind
	}
	return recorded, u.leases.Post().Namespace(u.opts.Home).Resource(leases).Body(&coordinationv1.Lease{ObjectMeta: meta, Spec: spec}).Do(ctx).Error()
}

func (u *Uplink) markStopped(ctx context.Context) error {
	_, err := u.patchLease(ctx, map[string]*string{heartbeat.StoppedKey: &u.opts.Agent.Run}, coordinationv1.LeaseSpec{})
	return err
}
