// Package sbom holds the document that a scan gives: how it is stored, which of its packages a
// baseline shows to be in use, and its CycloneDX form.
package sbom

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
)

const (
	// PartSize is the most bytes of an SBOMPart.
	PartSize = 512 << 10
	// MaxPacked is the most bytes of a stored document.
	MaxPacked = 8 * PartSize
	// maxUnpacked keeps a part that was made to expand from exhausting its reader.
	maxUnpacked = 256 << 20
)

// ErrTooLarge is in the error for an image, or a document, that is beyond a bound.
var ErrTooLarge = errors.New("too large")

// Document is the whole result of a scan. Its JSON, compressed, is [v1alpha1.SBOMFormat].
type Document struct {
	// CycloneDX is as Syft wrote it.
	CycloneDX json.RawMessage `json:"cycloneDX"`
	Packages  []Package       `json:"packages"`
}

// Package is one component of the document.
type Package struct {
	// ID is Syft's, which is in the component's bom-ref.
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version"`
	Type    string `json:"type"`
	// Files holds the resolved paths whose use is a use of the package.
	Files []string `json:"files,omitempty"`
}

// InUse reports whether some baseline ran or opened one of the package's files. That none did is known only
// if none can have missed it: each is Full, and has both opens and execs.
func (p Package) InUse(baselines []*baseline.Index) (inUse, known bool) {
	known = len(baselines) > 0 && len(p.Files) > 0
	for _, b := range baselines {
		if slices.ContainsFunc(p.Files, func(file string) bool { return b.Ran(file) || b.Opened(file) }) {
			return true, true
		}
		known = known && b.Cause().Reason == "" && b.Learned(coverage.Open) && b.Learned(coverage.Exec)
	}
	return false, known
}

// Pack returns the document as it is stored.
func (d *Document) Pack() ([]byte, error) {
	encoded, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, err = out.Write(encoded)
	if err = errors.Join(err, out.Close()); err == nil && (packed.Len() > MaxPacked || len(encoded) > maxUnpacked) {
		return nil, fmt.Errorf("%w: its SBOM of %d packages does not fit in the %d MiB that a cluster stores; `sightline sbom` has no such bound",
			ErrTooLarge, len(d.Packages), MaxPacked>>20)
	}
	return packed.Bytes(), err
}

// Describe returns what an ImageSBOM says of a packed document.
func Describe(packed []byte) v1alpha1.SBOMDocument {
	return v1alpha1.SBOMDocument{
		Format: v1alpha1.SBOMFormat, SHA256: fmt.Sprintf("%x", sha256.Sum256(packed)), Parts: int32((len(packed) + PartSize - 1) / PartSize),
	}
}

// Unpack undoes Pack, if the parts add up to what is described.
func Unpack(packed []byte, described v1alpha1.SBOMDocument) (*Document, error) {
	if described.Format != v1alpha1.SBOMFormat {
		return nil, fmt.Errorf("the document has format %d, and this version reads format %d", described.Format, v1alpha1.SBOMFormat)
	}
	if Describe(packed) != described {
		return nil, errors.New("the document's parts do not match its checksum")
	}
	var d Document
	in, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(in, maxUnpacked)).Decode(&d)
	}
	if err != nil {
		return nil, fmt.Errorf("read the document: %w", err)
	}
	return &d, nil
}
