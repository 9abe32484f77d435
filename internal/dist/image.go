package main

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// writeImage writes an OCI archive of one image, or of an index if there are several platforms.
func (p packer) writeImage(w io.Writer, version string, platforms []platform) error {
	if len(platforms) == 0 {
		return errors.New("an image needs a Linux platform")
	}
	archive, err := newLayout(p.image)
	if err != nil {
		return err
	}
	for _, target := range platforms {
		image, err := p.buildImage(version, target)
		if err != nil {
			return fmt.Errorf("image for %s: %w", target, err)
		}
		if err := archive.add(image); err != nil {
			return err
		}
	}
	return archive.write(w)
}

// roots returns Mozilla's root certificates, by which the programs verify receivers and what policies
// fetch. A file cannot say that a root is trusted only in part, so such a one is left out.
func roots() (content []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			content = append(content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return content
}

// buildImage has no base: the programs are static, and need no file but the roots and the account's token.
func (p packer) buildImage(version string, target platform) (v1.Image, error) {
	if target.os != "linux" {
		return nil, errors.New("the agent runs only on Linux")
	}
	const folder = "usr/local/bin/"
	entries := []entry{
		{"etc/", programMode, nil}, {"etc/ssl/", programMode, nil}, {"etc/ssl/certs/", programMode, nil},
		{"etc/ssl/certs/ca-certificates.crt", dataMode, roots()},
		{"usr/", programMode, nil}, {"usr/local/", programMode, nil}, {folder, programMode, nil},
	}
	for _, name := range []string{"sightline", "sightline-controller"} {
		program, err := readEntry(folder+name, programMode, p.bin, target.String(), name)
		if err != nil {
			return nil, err
		}
		entries = append(entries, program)
	}
	licence, err := readEntry("LICENSE", dataMode, p.source, "LICENSE")
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	if err := writeTar(&files, append(entries, licence)); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}

	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           target.os,
		Architecture: target.arch,
		Created:      v1.Time{Time: stamp()},
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + folder + "sightline"},
			Env:        []string{"PATH=/usr/local/bin"},
			User:       "65532:65532", // the chart makes only the agent root
			Labels: map[string]string{
				"org.opencontainers.image.title":    "Sightline",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: stamp()}, CreatedBy: "make image"}})
}
