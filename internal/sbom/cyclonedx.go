package sbom

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Image is what a document is of.
type Image struct {
	Name, Digest string
	Layers       []v1alpha1.ImageLayer
}

// object keeps the members that are not changed as Syft wrote them, whatever its version.
type object map[string]json.RawMessage

type property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// editor keeps the first error of a series of changes.
type editor struct{ err error }

func member[T any](e *editor, o object, name string) (value T) {
	if raw := o[name]; raw != nil && e.err == nil {
		e.err = json.Unmarshal(raw, &value)
	}
	return value
}

func set[T any](e *editor, o object, name string, value T) {
	if o == nil && e.err == nil {
		e.err = errors.New("an object is missing")
	}
	if e.err == nil {
		o[name], e.err = encode(value, "")
	}
}

func encode[T any](value T, indent string) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return out.Bytes(), err
}

func (e *editor) add(component object, properties ...property) {
	if len(properties) > 0 {
		set(e, component, "properties", append(member[[]property](e, component, "properties"), properties...))
	}
}

// Render returns CycloneDX JSON that names the image and its layers, and marks the packages that
// the baselines show to be in use. It is safe to print.
func (d *Document) Render(image Image, baselines []*baseline.Index) ([]byte, error) {
	var bom object
	e := &editor{err: json.Unmarshal(d.CycloneDX, &bom)}

	subject := object{}
	set(e, subject, "bom-ref", image.Digest)
	set(e, subject, "type", "container")
	set(e, subject, "name", image.Name)
	set(e, subject, "version", image.Digest)
	var layers []property
	for i, layer := range image.Layers {
		prefix := "sightline:layer:" + strconv.Itoa(i)
		layers = append(layers, property{prefix + ":digest", layer.Digest}, property{prefix + ":size", strconv.FormatInt(layer.Size, 10)})
	}
	e.add(subject, layers...)
	metadata := member[object](e, bom, "metadata")
	set(e, metadata, "component", subject)
	set(e, bom, "metadata", metadata)

	uses := map[string]bool{}
	for _, p := range d.Packages {
		if inUse, known := p.InUse(baselines); known {
			uses[p.ID] = inUse
		}
	}
	components := append([]object{}, member[[]object](e, bom, "components")...)
	for _, component := range components {
		id := member[string](e, component, "bom-ref")
		if _, qualifier, found := strings.Cut(id, "package-id="); found {
			id = qualifier[:strings.IndexAny(qualifier+"&", "&#")]
		}
		if inUse, known := uses[id]; known {
			e.add(component, property{"sightline:inUse", strconv.FormatBool(inUse)})
		}
	}
	set(e, bom, "components", components)
	if e.err != nil {
		return nil, fmt.Errorf("read the CycloneDX document: %w", e.err)
	}
	out, err := encode(bom, "  ")
	return text.JSON(out), err
}
