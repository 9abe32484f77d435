package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/sightline-runtime/sightline/internal/lab/image"
)

func fromArchive(archive []byte, choice Choice) (*Image, error) {
	store, err := Archive(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	found, err := store.Image(choice)
	if err != nil {
		return nil, err
	}
	return found, store.Holds(found)
}

// multiArch has an index of two images and an attestation, as BuildKit writes one.
func multiArch(t *testing.T) (dir layout.Path, index Digest, images map[string]v1.Image) {
	images = map[string]v1.Image{}
	var all v1.ImageIndex = empty.Index
	for _, platform := range []v1.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}, {OS: "unknown", Architecture: "unknown"}} {
		images[platform.Architecture] = image.For(t, platform.Architecture, image.Files{"arch": platform.Architecture})
		all = mutate.AppendManifests(all, mutate.IndexAddendum{Add: images[platform.Architecture], Descriptor: v1.Descriptor{Platform: &platform}})
	}
	dir = image.Layout(t, nil)
	image.Must(t, dir.AppendIndex(all))
	digest, err := all.Digest()
	image.Must(t, err)
	return dir, Digest(digest.String()), images
}

func TestChoice(t *testing.T) {
	dir, _, images := multiArch(t)
	multi := image.Archive(t, dir)
	two := image.Archive(t, image.Layout(t, map[string]v1.Image{"a:1": images["amd64"], "b:1": image.For(t, "amd64")}))
	twice := image.Archive(t, image.Layout(t, map[string]v1.Image{"a:1": images["arm64"], "a:2": images["arm64"]}))
	amd64, arm64, riscv := Platform{"linux", "amd64", ""}, Platform{"linux", "arm64", "v8"}, Platform{"linux", "riscv64", ""}
	for name, c := range map[string]struct {
		archive      []byte
		choice       Choice
		want, refuse string
	}{
		"this machine's":             {multi, Choice{Prefer: amd64}, "amd64", ""},
		"another":                    {multi, Choice{Platform: arm64, Prefer: amd64}, "arm64", ""},
		"none for this machine":      {multi, Choice{Prefer: riscv}, "", "several images"},
		"one that is not there":      {multi, Choice{Platform: riscv}, "", "for linux/arm64"},
		"two names":                  {two, Choice{Prefer: amd64}, "", "a:1 for linux/amd64, b:1 for linux/amd64"},
		"by name":                    {two, Choice{Name: "a:1"}, "amd64", ""},
		"the only one, by two names": {twice, Choice{Prefer: amd64}, "arm64", ""},
	} {
		got, err := fromArchive(c.archive, c.choice)
		if c.refuse != "" {
			if err == nil || !strings.Contains(err.Error(), c.refuse) || strings.Contains(err.Error(), "unknown") {
				t.Errorf("%s: got %v, want %q", name, err, c.refuse)
			}
		} else if _, want := image.Manifest(t, images[c.want]); err != nil || string(got.Digest) != want {
			t.Errorf("%s: got %v, %v; want %s", name, got, err, want)
		}
	}
}

// forged is a layout that is written blob by blob, so that it can be wrong.
type forged image.Files

func (f forged) blob(content string) Descriptor {
	d := Descriptor{MediaType: ConfigType, Digest: DigestOf([]byte(content)), Size: int64(len(content))}
	f[d.Digest.Path()] = content
	return d
}

func encoded(tb testing.TB, m Manifest) string {
	content, err := json.Marshal(m)
	image.Must(tb, err)
	return string(content)
}

func (f forged) archive(tb testing.TB, top Descriptor) []byte {
	f["index.json"] = encoded(tb, Manifest{Manifests: []Descriptor{top}})
	return image.Files(f).Tar(tb)
}

func (f forged) image(tb testing.TB, ids []Digest, layers ...Descriptor) []byte {
	var config Config
	config.RootFS.DiffIDs = ids
	content, err := json.Marshal(config)
	image.Must(tb, err)
	return f.archive(tb, f.blob(encoded(tb, Manifest{Config: f.blob(string(content)), Layers: layers})))
}

func badArchives(tb testing.TB) map[string][]byte {
	f, altered := forged{}, forged{}
	layer, absent := f.blob("layer"), DigestOf(nil)
	one, top := []Digest{layer.Digest}, altered.blob("{}")
	altered[top.Digest.Path()] = "[]"
	bad := map[string][]byte{
		"not a tar archive":                 []byte(strings.Repeat("text\n", 200)),
		"it has no index.json":              nil,
		"Docker before version 25":          image.Files{"manifest.json": "[]"}.Tar(tb),
		"not an OCI image":                  image.Files{"index.json": "-> /etc/passwd"}.Tar(tb),
		"read index.json":                   image.Files{"index.json": "{"}.Tar(tb),
		"no container image":                image.Files{"index.json": "{}"}.Tar(tb),
		"cut short":                         f.image(tb, one, layer)[:1100],
		"does not match its digest":         altered.archive(tb, top),
		`"sha256:../../x" is not a SHA-256`: f.archive(tb, Descriptor{Digest: "sha256:../../x"}),
		`layer 0: "../x" is not`:            f.image(tb, []Digest{"../x"}, layer),
		"layer 0: blob " + string(absent):   f.image(tb, one, Descriptor{Digest: absent}),
		"5 bytes, and its manifest says 9":  f.image(tb, one, Descriptor{Digest: layer.Digest, Size: 9}),
		"1 layers and its configuration 0":  f.image(tb, nil, layer),
		"257 layers":                        f.image(tb, slices.Repeat(one, 257), slices.Repeat([]Descriptor{layer}, 257)...),
	}
	top = f.blob("{}")
	for range 30 { // a billion paths
		top = f.blob(encoded(tb, Manifest{Manifests: []Descriptor{top, top}}))
	}
	bad["more than 512 manifests"] = f.archive(tb, top)
	return bad
}

func TestABadArchiveSaysWhatIsWrong(t *testing.T) {
	bad := badArchives(t)
	bad["too many for a manifest"] = image.Files{"index.json": strings.Repeat(" ", maxJSON+1)}.Tar(t)
	for want, archive := range bad {
		if _, err := fromArchive(archive, Choice{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPipeInAFolderDoesNotHang(t *testing.T) {
	dir := t.TempDir()
	image.Must(t, syscall.Mkfifo(filepath.Join(dir, "index.json"), 0o600))
	if _, err := Folder(dir).Image(Choice{}); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}

func TestFindImageByAnyDigestThatAPodHas(t *testing.T) {
	dir, index, images := multiArch(t)
	manifest, want := image.Manifest(t, images["arm64"])
	find := func(digest Digest, architecture string) {
		t.Helper()
		if got, err := FindImage(string(dir), digest, Platform{"linux", architecture, ""}); err != nil || string(got.Digest) != want {
			t.Errorf("%s: got %v, %v; want %s", digest, got, err, want)
		}
	}
	for _, digest := range []Digest{index, Digest(want), Digest(manifest.Config.Digest.String())} {
		find(digest, "arm64")
	}

	// A runtime fetches only the platform that it runs, which may be an emulated one.
	_, other := image.Manifest(t, images["amd64"])
	image.Must(t, os.Remove(filepath.Join(string(dir), Digest(other).Path())))
	find(index, "amd64")
	if _, err := FindImage(string(dir), Digest(other), Platform{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v for an image that is gone", err)
	}
}

func TestParsePlatform(t *testing.T) {
	for s, valid := range map[string]bool{"linux/arm64": true, "linux/arm/v7": true, "arm64": false, "linux/": false, "/arm": false, "a/b/c/d": false} {
		if p, err := ParsePlatform(s); (err == nil) != valid || valid && p.String() != s {
			t.Errorf("%q: got %v, %v", s, p, err)
		}
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(image.Archive(f, image.Layout(f, map[string]v1.Image{"a": image.New(f, image.Files{"a": "b"})})))
	for _, archive := range badArchives(f) {
		f.Add(archive)
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		if found, err := fromArchive(archive, Choice{}); err == nil && found.Check() != nil {
			t.Errorf("a bad image was returned: %v", found.Check())
		}
	})
}
