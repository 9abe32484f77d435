package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/sbom"
)

// SBOMOptions names a pod's container, or else an image.
type SBOMOptions struct {
	Pod, Container string
	// Image is a digest, the name of an ImageSBOM, or an image as a pod named it.
	Image string
	// Packages asks for a list, and not the document.
	Packages bool
	Stderr   io.Writer
}

// SBOM prints an image's CycloneDX document. The verdict is Gap if the image is TooLarge, or its scan has Failed.
func (p Plugin) SBOM(ctx context.Context, opts SBOMOptions) (Verdict, error) {
	if !opts.Packages && p.Format != Text && p.Format != JSON {
		return CouldNotTell, fmt.Errorf("an SBOM is JSON; -o %s goes with --packages", p.Format)
	}
	object, err := p.findSBOM(ctx, opts)
	if err != nil {
		return CouldNotTell, err
	}
	switch status, name := object.Status, safe(imageName(object)); {
	case status.Phase == v1alpha1.SBOMScanning:
		return CouldNotTell, fmt.Errorf("image %s is being scanned on node %s", name, safe(status.Node))
	case status.Document == nil:
		fmt.Fprintf(opts.Stderr, "Image %s has no SBOM. %s on node %s: %s\n", name, status.Phase, safe(status.Node), safe(status.Message))
		return Gap, nil
	}
	document, err := p.readDocument(ctx, *object.Status.Document)
	if err != nil {
		return CouldNotTell, fmt.Errorf("ImageSBOM %s: %w", object.Name, err)
	}
	names, baselines, err := p.baselinesOfImage(ctx, object.Spec.Digest)
	if err != nil {
		return CouldNotTell, err
	}
	if opts.Packages {
		return p.write(p.packages(object, document, names, baselines))
	}
	out, err := document.Render(sbom.Image{Name: imageName(object), Digest: object.Spec.Digest, Layers: object.Status.Layers}, baselines)
	if err == nil {
		_, err = p.Stdout.Write(out)
	}
	if err != nil {
		return CouldNotTell, fmt.Errorf("write result: %w", err)
	}
	return Covered, nil
}

func imageName(object *v1alpha1.ImageSBOM) string {
	return cmp.Or(object.Spec.Image, object.Spec.Digest)
}

const howToScan = "Images are scanned once they run, if the chart has sensors.sbom.enabled."

func (p Plugin) findSBOM(ctx context.Context, opts SBOMOptions) (*v1alpha1.ImageSBOM, error) {
	query, wanted, node := apiread.Own("imagesboms"), opts.Image, ""
	if opts.Pod != "" {
		pod, err := p.getPod(ctx, opts.Pod)
		if err != nil {
			return nil, err
		}
		if wanted, err = digestOf(pod, opts.Container); err != nil {
			return nil, err
		}
		query.Fields, node = "spec.digest="+wanted, pod.Spec.NodeName
	}
	var found []*v1alpha1.ImageSBOM
	_, err := apiread.Each(ctx, p.Client, query, func(o *v1alpha1.ImageSBOM) bool {
		if wanted == o.Name || wanted == o.Spec.Image || bareDigest(wanted) == o.Spec.Digest {
			found = append(found, o)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	if node != "" {
		// Without its node a pod still has an answer, if only one architecture has run the image.
		n, err := apiread.Get[corev1.Node](ctx, p.Client, apiread.Query{APIVersion: "v1", Resource: "nodes"}, node)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		found = slices.DeleteFunc(found, func(o *v1alpha1.ImageSBOM) bool { return n != nil && !runsOn(o, n.Status.NodeInfo.Architecture) })
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("there is no SBOM of %s. %s", safe(wanted), howToScan)
	case 1:
		return found[0], nil
	}
	var names []string
	for _, o := range found[:min(len(found), maxRows)] {
		names = append(names, o.Name)
	}
	return nil, fmt.Errorf("%s has %d SBOMs; choose with --image among %s", safe(wanted), len(found), strings.Join(names, ", "))
}

func runsOn(o *v1alpha1.ImageSBOM, architecture string) bool {
	return architecture == "" || architecture == o.Spec.Architecture
}

// bareDigest takes a digest, or a status's imageID.
func bareDigest(id string) string {
	return id[max(strings.LastIndexByte(id, '@'), strings.LastIndexByte(id, '/'))+1:]
}

func statusesOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
}

func digestOf(pod *corev1.Pod, container string) (string, error) {
	if container == "" && len(pod.Spec.Containers) == 1 {
		container = pod.Spec.Containers[0].Name
	}
	var started []string
	for _, status := range statusesOf(pod) {
		if status.ImageID == "" {
			continue
		}
		if status.Name == container {
			return bareDigest(status.ImageID), nil
		}
		started = append(started, status.Name)
	}
	if len(started) == 0 {
		return "", errors.New("no container of pod " + pod.Name + " has started")
	}
	return "", fmt.Errorf("choose with -c among the containers of pod %s that have started: %s", pod.Name, strings.Join(started, ", "))
}

func (p Plugin) readDocument(ctx context.Context, described v1alpha1.SBOMDocument) (*sbom.Document, error) {
	var packed []byte
	for n := range int(described.Parts) {
		part, err := apiread.Get[v1alpha1.SBOMPart](ctx, p.Client, apiread.Own("sbomparts"), described.PartName(n))
		if apierrors.IsNotFound(err) {
			return nil, errors.New("a part of its document is gone; delete it to have the image scanned again")
		} else if err != nil {
			return nil, err
		}
		packed = append(packed, part.Spec.Data...)
	}
	return sbom.Unpack(packed, described)
}

// baselinesOfImage returns the Completed ones of every workload that runs an image.
func (p Plugin) baselinesOfImage(ctx context.Context, digest string) (names []string, indexes []*baseline.Index, _ error) {
	query := apiread.Own("baselines")
	query.Fields, names = "spec.imageDigest="+digest+",status.phase="+string(v1alpha1.PhaseCompleted), []string{}
	var invalid error
	_, err := apiread.Each(ctx, p.Client, query, func(b *v1alpha1.Baseline) bool {
		index, err := baseline.NewIndex(b)
		if err != nil {
			invalid = fmt.Errorf("baseline %s: %w", b.Name, err)
		}
		names, indexes = append(names, b.Name), append(indexes, index)
		return err == nil
	})
	return names, indexes, cmp.Or(err, invalid)
}

// Packages is the answer of sbom --packages.
type Packages struct {
	Header
	Image  string `json:"image"`
	Digest string `json:"digest"`
	// Baselines names those that InUse goes by.
	Baselines []string  `json:"baselines"`
	Packages  []Package `json:"packages"`
}

// Package is one of an image's.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Type    string `json:"type"`
	// InUse is absent if the baselines cannot tell.
	InUse *bool `json:"inUse,omitempty"`
}

func (p Plugin) packages(object *v1alpha1.ImageSBOM, document *sbom.Document, names []string, baselines []*baseline.Index) *Packages {
	a, used := &Packages{Image: imageName(object), Digest: object.Spec.Digest, Baselines: names, Packages: []Package{}}, 0
	for _, found := range document.Packages {
		row := Package{Name: found.Name, Version: found.Version, Type: found.Type}
		inUse, known := found.InUse(baselines)
		if known {
			row.InUse = &inUse
		}
		if a.Packages = append(a.Packages, row); inUse {
			used++
		}
	}
	use := fmt.Sprintf("In use by %s: %d.", count(len(names), "Completed baseline"), used)
	if len(names) == 0 {
		use = "It has no Completed baseline to tell which are in use."
	}
	a.Header = newHeader(Covered, fmt.Sprintf("Image %s has %s. %s", a.Image, count(len(a.Packages), "package"), use), p.Client.Now())
	return a
}

func (a *Packages) describe(p *page) {
	var rows [][]cell
	for _, found := range a.Packages {
		use := ""
		if found.InUse != nil {
			use = map[bool]string{true: "yes", false: "no"}[*found.InUse]
		}
		rows = append(rows, []cell{plain(found.Name), plain(found.Version), plain(found.Type), plain(use)})
	}
	p.table("PACKAGE VERSION TYPE IN-USE", rows)
}
