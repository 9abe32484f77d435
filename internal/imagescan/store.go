package imagescan

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sbom"
	"github.com/sightline-runtime/sightline/internal/syft"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	imageSBOMs, sbomParts = "imagesboms", "sbomparts"
	requestTimeout        = 15 * time.Second

	// A claim lasts for claimTime after each renewal. Clocks that differ by more can cost a second scan,
	// but not a wrong result: every write is conditional.
	claimTime, renewEvery = 2 * time.Minute, 30 * time.Second
	// The wait after a failure is four times the last, within these.
	firstRetry, maxRetry = time.Minute, 12 * time.Hour
	touchEvery           = 4 * time.Hour
)

var errClaimLost = errors.New("another node has taken the scan over, or its ImageSBOM was deleted")

// store is one node's view of the cluster's SBOMs.
type store struct {
	api     rest.Interface
	node    string
	maxSize int64
}

// newStore has a rate limit of its own, so that no SBOM holds up the node's report.
func newStore(config *rest.Config, node string, maxSize int64) (store, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return store{}, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath, config.Timeout = new(v1alpha1.GroupVersion()), "/apis", requestTimeout
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return store{}, fmt.Errorf("set up the API client: %w", err)
	}
	return store{api, node, maxSize}, nil
}

// get returns nil if there is none.
func (s store) get(ctx context.Context, digest oci.Digest) (*v1alpha1.ImageSBOM, error) {
	object := &v1alpha1.ImageSBOM{}
	err := s.api.Get().Resource(imageSBOMs).Name(v1alpha1.ImageSBOMName(string(digest), goruntime.GOARCH)).Do(ctx).Into(object)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read its ImageSBOM: %w", err)
	}
	return object, nil
}

// put creates an object, or replaces the very version that was read.
func (s store) put(ctx context.Context, object *v1alpha1.ImageSBOM) error {
	request := s.api.Post().Resource(imageSBOMs)
	if object.ResourceVersion != "" {
		request = s.api.Put().Resource(imageSBOMs).Name(object.Name)
	}
	if err := request.Body(object).Do(ctx).Into(object); err != nil {
		return fmt.Errorf("write its ImageSBOM: %w", err)
	}
	return nil
}

// touch keeps the controller from deleting an object. The first node to find it stale does so for all.
func (s store) touch(ctx context.Context, object *v1alpha1.ImageSBOM) error {
	if time.Since(object.Spec.LastUsed.Time) < touchEvery {
		return nil
	}
	object.Spec.LastUsed = metav1.Now()
	if err := s.put(ctx, object); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

// retryTime is when this node may try again, or zero for never. After a failure of its own it lets others go first.
func (s store) retryTime(object *v1alpha1.ImageSBOM) time.Time {
	switch status := object.Status; {
	case status.RetryAfter == nil:
		return time.Time{}
	case status.Phase == v1alpha1.SBOMFailed && status.Node == s.node:
		return status.RetryAfter.Add(maxBackoff)
	default:
		return status.RetryAfter.Time
	}
}

func (s store) claimable(object *v1alpha1.ImageSBOM, now time.Time) bool {
	switch {
	case object == nil:
		return true
	case object.Status.Phase == v1alpha1.SBOMCompleted:
		return false
	case object.Status.Phase == v1alpha1.SBOMTooLarge:
		return s.maxSize > object.Status.MaxSize
	default:
		// A time that no agent would have set comes from a wrong clock, and must not hold for ever.
		retry := s.retryTime(object)
		return !now.Before(retry) || retry.Sub(now) > 2*maxRetry
	}
}

// claim is this node's right to scan an image.
type claim struct {
	store
	object *v1alpha1.ImageSBOM
}

// claim returns nil if the image needs no scan, or another node has it.
func (s store) claim(ctx context.Context, digest oci.Digest, name string) (*claim, error) {
	object, err := s.get(ctx, digest)
	if err != nil || !s.claimable(object, time.Now()) {
		return nil, err
	}
	if object == nil {
		object = &v1alpha1.ImageSBOM{
			ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ImageSBOMName(string(digest), goruntime.GOARCH)},
			Spec:       v1alpha1.ImageSBOMSpec{Digest: string(digest), Architecture: goruntime.GOARCH, Image: text.Head(text.Exact(name), 512)},
		}
	}
	object.Spec.LastUsed = metav1.Now()
	object.Status = v1alpha1.ImageSBOMStatus{
		Phase: v1alpha1.SBOMScanning, Node: s.node, Attempts: object.Status.Attempts + 1, RetryAfter: after(claimTime), MaxSize: s.maxSize,
	}
	if err := s.put(ctx, object); apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &claim{s, object}, nil
}

func after(d time.Duration) *metav1.Time { return &metav1.Time{Time: time.Now().Add(d)} }

// amend reads before it writes, since the answer to an earlier write may have been lost.
func (c *claim) amend(ctx context.Context, change func(*v1alpha1.ImageSBOMStatus)) (*v1alpha1.ImageSBOM, error) {
	object, err := c.get(ctx, oci.Digest(c.object.Spec.Digest))
	switch {
	case err != nil:
		return nil, err
	case object == nil || object.UID != c.object.UID || object.Status.Attempts != c.object.Status.Attempts:
		return nil, errClaimLost
	case object.Status.Phase != v1alpha1.SBOMScanning:
		return object, nil
	}
	change(&object.Status)
	if err := c.put(ctx, object); err != nil {
		return nil, err
	}
	return object, nil
}

// keep renews the claim until the context ends or the claim is lost. A renewal that fails for another
// reason is left to the next: finish finds out whether that mattered.
func (c *claim) keep(ctx context.Context, every time.Duration) error {
	for instant.Sleep(ctx, every) {
		if _, err := c.amend(ctx, func(s *v1alpha1.ImageSBOMStatus) { s.RetryAfter = after(claimTime) }); errors.Is(err, errClaimLost) {
			return err
		}
	}
	return nil
}

// finish stores a result, or else why there is none. If the context has ended, the claim is left to lapse.
func (c *claim) finish(ctx context.Context, result *syft.Result, cause error) (object *v1alpha1.ImageSBOM, err error) {
	if cause == nil {
		if cause = persist(ctx, func() error {
			object, err = c.complete(ctx, result)
			return err
		}); cause == nil {
			return object, nil
		}
	}
	if errors.Is(cause, errClaimLost) {
		return nil, cause
	}
	err = persist(ctx, func() error {
		object, err = c.amend(ctx, func(s *v1alpha1.ImageSBOMStatus) {
			s.Phase, s.Message, s.RetryAfter = v1alpha1.SBOMTooLarge, text.Head(text.Exact(cause.Error()), 1024), nil
			if !errors.Is(cause, sbom.ErrTooLarge) {
				s.Phase, s.RetryAfter = v1alpha1.SBOMFailed, after(min(firstRetry<<(2*min(max(s.Attempts-1, 0), 5)), maxRetry))
			}
		})
		return err
	})
	return object, err
}

// persist outlasts a restart of the API server, so that a scan is not wasted.
func persist(ctx context.Context, write func() error) error {
	for pause := time.Second; ; pause *= 2 {
		err := write()
		if err == nil || errors.Is(err, errClaimLost) || apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || pause > maxBackoff || !instant.Sleep(ctx, pause) {
			return err
		}
	}
}

// complete writes the parts first, so that whoever sees Completed can read them.
func (c *claim) complete(ctx context.Context, result *syft.Result) (*v1alpha1.ImageSBOM, error) {
	document := sbom.Describe(result.Packed)
	owner := metav1.OwnerReference{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.ImageSBOMKind, Name: c.object.Name, UID: c.object.UID}
	for n, data := range slices.Collect(slices.Chunk(result.Packed, sbom.PartSize)) {
		err := c.api.Post().Resource(sbomParts).Body(&v1alpha1.SBOMPart{
			ObjectMeta: metav1.ObjectMeta{Name: document.PartName(n), OwnerReferences: []metav1.OwnerReference{owner}},
			Spec:       v1alpha1.SBOMPartSpec{Node: c.node, Data: data},
		}).Do(ctx).Error()
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, fmt.Errorf("write an SBOMPart: %w", err)
		}
	}
	return c.amend(ctx, func(s *v1alpha1.ImageSBOMStatus) {
		s.Phase, s.RetryAfter, s.SBOMSummary, s.Document = v1alpha1.SBOMCompleted, nil, result.Summary, &document
	})
}
