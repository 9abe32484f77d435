package plugin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/text"
)

// SBOMs is the answer of the command of that name.
type SBOMs struct {
	Header
	SBOMs []SBOM `json:"sboms"`
}

// SBOM is the state of an image's scan, with its summary.
type SBOM struct {
	Name         string             `json:"name"`
	Image        string             `json:"image"`
	Digest       string             `json:"digest"`
	Architecture string             `json:"architecture"`
	Phase        v1alpha1.SBOMPhase `json:"phase"`
	Message      string             `json:"message,omitempty"`
	Node         string             `json:"node"`
	Created      time.Time          `json:"created"`
	v1alpha1.SBOMSummary
}

// SBOMs lists those of the cluster, or of the images that a namespace's pods run. The verdict is Covered
// if there are some, and all are Completed.
func (p Plugin) SBOMs(ctx context.Context) (Verdict, error) {
	running := map[string]bool{}
	if p.Namespace != "" {
		_, err := apiread.Each(ctx, p.Client, apiread.Query{APIVersion: "v1", Resource: "pods", Namespace: p.Namespace}, func(pod *corev1.Pod) bool {
			for _, status := range statusesOf(pod) {
				running[bareDigest(status.ImageID)] = true
			}
			return true
		})
		if err != nil {
			return CouldNotTell, err
		}
	}
	a, phases := &SBOMs{SBOMs: []SBOM{}}, map[v1alpha1.SBOMPhase]int{}
	_, err := apiread.Each(ctx, p.Client, apiread.Own("imagesboms"), func(o *v1alpha1.ImageSBOM) bool {
		if s := o.Status; p.Namespace == "" || running[o.Spec.Digest] {
			phases[s.Phase]++
			a.SBOMs = append(a.SBOMs, SBOM{o.Name, imageName(o), o.Spec.Digest, o.Spec.Architecture, s.Phase, s.Message, s.Node, o.CreationTimestamp.UTC(), s.SBOMSummary})
		}
		return true
	})
	if err != nil {
		return CouldNotTell, err
	}
	order := []v1alpha1.SBOMPhase{v1alpha1.SBOMFailed, v1alpha1.SBOMTooLarge, v1alpha1.SBOMScanning, v1alpha1.SBOMCompleted}
	slices.SortStableFunc(a.SBOMs, func(x, y SBOM) int {
		if x.Phase != y.Phase {
			return slices.Index(order, x.Phase) - slices.Index(order, y.Phase)
		}
		return strings.Compare(x.Image, y.Image)
	})

	a.Header = newHeader(Covered, fmt.Sprintf("%d of %d SBOMs in %s are Completed.", phases[v1alpha1.SBOMCompleted], len(a.SBOMs), p.scope()), p.Client.Now())
	switch {
	case len(a.SBOMs) == 0:
		a.Verdict, a.Summary = CouldNotTell, "There is no SBOM in "+p.scope()+". "+howToScan
	case phases[v1alpha1.SBOMFailed]+phases[v1alpha1.SBOMTooLarge] > 0:
		a.Verdict = Gap
	case phases[v1alpha1.SBOMScanning] > 0:
		a.Verdict = CouldNotTell
	}
	return p.write(a)
}

func (a *SBOMs) describe(p *page) {
	var rows [][]cell
	for _, s := range a.SBOMs {
		digest, packages := s.Digest, ""
		if !p.wide {
			digest = text.Head(digest, len("sha256:")+12)
		}
		if s.Phase == v1alpha1.SBOMCompleted {
			packages = strconv.Itoa(int(s.Packages))
		}
		rows = append(rows, []cell{
			plain(s.Image), plain(digest), plain(s.Architecture), plain(s.Phase), plain(packages), plain(s.OS), p.ago(s.Created), plain(s.Node), plain(s.Scanner),
		})
	}
	p.shortTable("IMAGE DIGEST ARCH PHASE PACKAGES OS CREATED | NODE SCANNER", rows)
	for i, s := range a.SBOMs {
		if s.Message != "" && (p.wide || i < maxRows) {
			p.line("\n%s is %s on node %s: %s", safe(s.Image), s.Phase, safe(s.Node), safe(s.Message))
		}
	}
}
