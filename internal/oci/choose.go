package oci

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/internal/text"
)

// maxManifests is the most that one search reads.
const maxManifests = 512

// Choice picks one of several images.
type Choice struct {
	// Name and Platform must match, if they are set.
	Name     string
	Platform Platform
	// Prefer decides among the platforms that are left.
	Prefer Platform
}

// search walks a tree of indexes.
type search struct {
	Store
	left   int
	images []*Image
	// missing is the first blob that was not there. An index often names platforms that were never fetched.
	missing error
}

func (s Store) choose(tops []Descriptor, choice Choice) (*Image, error) {
	walk := search{Store: s, left: maxManifests}
	for _, top := range tops {
		name := cmp.Or(top.Annotations["io.containerd.image.name"], top.Annotations["org.opencontainers.image.ref.name"])
		if err := walk.visit(top, name); err != nil {
			return nil, err
		}
	}
	if len(walk.images) == 0 {
		return nil, cmp.Or(walk.missing, errors.New("it holds no container image"))
	}

	images := slices.DeleteFunc(slices.Clone(walk.images), func(i *Image) bool {
		named := choice.Name == "" || choice.Name == i.Name || choice.Name == string(i.Digest)
		return !named || choice.Platform != Platform{} && !i.Config.suits(choice.Platform)
	})
	if len(images) == 0 {
		return nil, fmt.Errorf("it has no such image, only %s", list(walk.images))
	}
	if preferred := slices.DeleteFunc(slices.Clone(images), func(i *Image) bool { return !i.Config.suits(choice.Prefer) }); len(preferred) > 0 {
		images = preferred
	}
	if slices.ContainsFunc(images, func(i *Image) bool { return i.Digest != images[0].Digest }) {
		return nil, fmt.Errorf("%w: %s", ErrSeveral, list(images))
	}
	return images[0], nil
}

// ErrSeveral means that a [Choice] fits more than one image.
var ErrSeveral = errors.New("it holds several images")

func list(images []*Image) string {
	const most = 10
	var names []string
	for _, image := range images[:min(len(images), most)] {
		names = append(names, text.Safe(text.Head(cmp.Or(image.Name, string(image.Digest))+" for "+image.Config.String(), 300)))
	}
	if len(images) > most {
		names = append(names, fmt.Sprintf("and %d more", len(images)-most))
	}
	return strings.Join(names, ", ")
}

func (s *search) visit(d Descriptor, name string) error {
	if s.left--; s.left < 0 {
		return fmt.Errorf("it has more than %d manifests", maxManifests)
	}
	if d.Platform != nil && d.Platform.OS == "unknown" {
		return nil // BuildKit's attestations
	}
	manifest, err := load[Manifest](s.Store, d.Digest)
	if err != nil {
		return s.tolerate(err)
	}
	for _, below := range manifest.Manifests {
		if err := s.visit(below, name); err != nil {
			return err
		}
	}
	if kind := manifest.Config.MediaType; kind != ConfigType && kind != "application/vnd.docker.container.image.v1+json" {
		return nil // an index, a signature or another artifact
	}
	image, err := s.image(d.Digest, manifest)
	if err != nil {
		return s.tolerate(err)
	}
	if image.Name = name; d.Platform != nil {
		image.Config.Platform = *d.Platform
	}
	s.images = append(s.images, image)
	return nil
}

// ConfigType is the media type of a [Config].
const ConfigType = "application/vnd.oci.image.config.v1+json"

func (s *search) tolerate(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.missing = cmp.Or(s.missing, err)
	return nil
}

func (s Store) image(digest Digest, manifest *Manifest) (*Image, error) {
	config, err := load[Config](s, manifest.Config.Digest)
	if err != nil {
		return nil, err
	}
	image := &Image{Digest: digest, Config: *config}
	for _, layer := range manifest.Layers {
		image.Layers = append(image.Layers, Descriptor{Digest: layer.Digest, Size: layer.Size})
	}
	if err := image.Check(); err != nil {
		return nil, fmt.Errorf("image %s: %w", digest, err)
	}
	return image, nil
}
