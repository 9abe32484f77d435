// Package oci reads container images from archives, layout folders and containerd's content store.
// It trusts none of them: names are checked, sizes are bounded, and content must match its digest.
package oci

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/sightline-runtime/sightline/internal/text"
)

// MaxLayers is twice what Docker allows an image.
const MaxLayers = 256

// Digest is "sha256:" or "sha512:", and a sum in hex.
type Digest string

// DigestOf returns the SHA-256 digest of some bytes.
func DigestOf(content []byte) Digest { return Digest(fmt.Sprintf("sha256:%x", sha256.Sum256(content))) }

// Check fails unless the digest is well formed, and so safe in a path and in a message.
func (d Digest) Check() error {
	algorithm, sum, _ := strings.Cut(string(d), ":")
	if digits := map[string]int{"sha256": 64, "sha512": 128}[algorithm]; digits == 0 || len(sum) != digits || strings.Trim(sum, "0123456789abcdef") != "" {
		return fmt.Errorf("%q is not a SHA-256 or SHA-512 digest", text.Head(string(d), 150))
	}
	return nil
}

// Path is where a layout keeps the blob of a digest that has passed Check.
func (d Digest) Path() string { return "blobs/" + strings.Replace(string(d), ":", "/", 1) }

// Verify returns a reader that fails, in place of its end, if what it read does not have the digest.
func (d Digest) Verify(r io.Reader) io.Reader {
	if strings.HasPrefix(string(d), "sha512:") {
		return &verifier{r, sha512.New(), d}
	}
	return &verifier{r, sha256.New(), d}
}

type verifier struct {
	from io.Reader
	sum  hash.Hash
	want Digest
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	v.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && !strings.HasSuffix(string(v.want), ":"+hex.EncodeToString(v.sum.Sum(nil))) {
		err = fmt.Errorf("the content does not match its digest %s", v.want)
	}
	return n, err
}

// Descriptor points to a blob.
type Descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      Digest            `json:"digest"`
	Size        int64             `json:"size"`
	Platform    *Platform         `json:"platform,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Platform is what an image runs on.
type Platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Variant      string `json:"variant,omitempty"`
}

// ParsePlatform takes OS/ARCHITECTURE or OS/ARCHITECTURE/VARIANT.
func ParsePlatform(s string) (Platform, error) {
	parts := strings.Split(s, "/")
	if len(parts) < 2 || len(parts) > 3 || strings.Contains("/"+s+"/", "//") {
		return Platform{}, fmt.Errorf("%q is not a platform, such as linux/arm64 or linux/arm/v7", s)
	}
	parts = append(parts, "")
	return Platform{parts[0], parts[1], parts[2]}, nil
}

func (p Platform) String() string {
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
}

// suits takes a wanted platform with no variant for any, and knows that arm64 is v8 unless it says otherwise.
func (p Platform) suits(wanted Platform) bool {
	if p.Architecture == "arm64" && p.Variant == "" {
		p.Variant = "v8"
	}
	return p.OS == wanted.OS && p.Architecture == wanted.Architecture && (wanted.Variant == "" || p.Variant == wanted.Variant)
}

// Manifest is an image's manifest, or an index of them.
type Manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType,omitempty"`
	Manifests     []Descriptor `json:"manifests,omitempty"`
	Config        Descriptor   `json:"config,omitzero"`
	Layers        []Descriptor `json:"layers,omitempty"`
}

// Config is the part of an image's configuration that an SBOM needs. The environment, which may
// hold secrets, is never read.
type Config struct {
	Platform
	Config struct {
		Labels map[string]string `json:"Labels,omitempty"`
	} `json:"config"`
	RootFS struct {
		Type string `json:"type"`
		// DiffIDs are the digests of the layers once they are unpacked.
		DiffIDs []Digest `json:"diff_ids"`
	} `json:"rootfs"`
}

// Image is the image for one platform. Its digests have passed Check, and it has a diff ID for each layer.
type Image struct {
	// Name is the one that an archive gives it, if any.
	Name string `json:"name"`
	// Digest is that of its manifest.
	Digest Digest       `json:"digest"`
	Config Config       `json:"config"`
	Layers []Descriptor `json:"layers"`
}

// Check fails for an image that breaks the promise of [Image].
func (i *Image) Check() error {
	ids := i.Config.RootFS.DiffIDs
	switch {
	case len(i.Layers) > MaxLayers:
		return fmt.Errorf("it has %d layers, and the most is %d", len(i.Layers), MaxLayers)
	case len(ids) != len(i.Layers):
		return fmt.Errorf("its manifest has %d layers and its configuration %d", len(i.Layers), len(ids))
	}
	for n, layer := range i.Layers {
		for _, digest := range []Digest{layer.Digest, ids[n]} {
			if err := digest.Check(); err != nil {
				return fmt.Errorf("layer %d: %w", n, err)
			}
		}
	}
	return i.Digest.Check()
}
