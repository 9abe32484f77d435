package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/sightline-runtime/sightline/internal/lab"
)

const repository = "../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fakePrograms makes a bin folder in which each program holds its own path.
func fakePrograms(t *testing.T) string {
	bin := t.TempDir()
	for _, path := range []string{
		"linux_amd64/sightline", "linux_amd64/sightline-controller", "linux_amd64/kubectl-sightline",
		"linux_arm64/sightline", "linux_arm64/sightline-controller", "linux_arm64/kubectl-sightline",
		"darwin_arm64/kubectl-sightline", "windows_amd64/kubectl-sightline.exe",
	} {
		file := filepath.Join(bin, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(path), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return bin
}

func pack(t *testing.T, bin string, args ...string) (out string) {
	t.Helper()
	out = t.TempDir()
	if err := run(append([]string{"-source", repository, "-bin", bin, "-out", out}, args...), io.Discard); err != nil {
		t.Fatal(err)
	}
	return out
}

func command(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), must(lab.Tool(program)), args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

// file is a regular file of an archive.
type file struct {
	Mode    int64
	Content string
}

func untar(r io.Reader) map[string]file {
	files := map[string]file{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		if must(header, err).Typeflag == tar.TypeReg {
			files[header.Name] = file{header.Mode, string(must(io.ReadAll(archive)))}
		}
	}
}

func unpack(path string) map[string]file {
	content := bytes.NewReader(must(os.ReadFile(path)))
	if filepath.Ext(path) != ".zip" {
		return untar(must(gzip.NewReader(content)))
	}
	files := map[string]file{}
	for _, f := range must(zip.NewReader(content, content.Size())).File {
		files[f.Name] = file{int64(f.Mode()), string(must(io.ReadAll(must(f.Open()))))}
	}
	return files
}

func licence() file { return source("LICENSE") }

func source(name string) file {
	return file{0o644, string(must(os.ReadFile(filepath.Join(repository, name))))}
}

// openImages checks an OCI archive's digests, and returns its one name and its images by platform.
func openImages(t *testing.T, archive string) (string, map[string]v1.Image) {
	t.Helper()
	dir := t.TempDir()
	command(t, dir, "tar", "-xf", archive)
	index := must(ocilayout.ImageIndexFromPath(dir))
	if err := validate.Index(index); err != nil {
		t.Fatal(err)
	}
	top := must(index.IndexManifest()).Manifests
	if len(top) != 1 {
		t.Fatalf("the archive names %d things, want 1", len(top))
	}
	if top[0].MediaType.IsIndex() {
		index = must(index.ImageIndex(top[0].Digest))
	}
	images := map[string]v1.Image{}
	for _, m := range must(index.IndexManifest()).Manifests {
		images[m.Platform.OS+"_"+m.Platform.Architecture] = must(index.Image(m.Digest))
	}
	return top[0].Annotations["io.containerd.image.name"], images
}

func checkImages(t *testing.T, images map[string]v1.Image, platforms ...string) {
	t.Helper()
	if len(images) != len(platforms) {
		t.Fatalf("the images are %v, want %v", images, platforms)
	}
	for _, p := range platforms {
		want := map[string]file{
			"LICENSE":                            licence(),
			"etc/ssl/certs/ca-certificates.crt":  {0o644, string(roots())},
			"usr/local/bin/sightline":            {0o755, p + "/sightline"},
			"usr/local/bin/sightline-controller": {0o755, p + "/sightline-controller"},
		}
		if diff := cmp.Diff(want, untar(mutate.Extract(images[p]))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", p, diff)
		}
		config := must(images[p].ConfigFile())
		if config.OS+"_"+config.Architecture != p || config.Config.User != "65532:65532" {
			t.Errorf("%s has the configuration %+v", p, config)
		}
	}
}

func TestTheRootsCanBeRead(t *testing.T) {
	count := 0
	for block, rest := pem.Decode(roots()); block != nil; block, rest = pem.Decode(rest) {
		if count++; !must(x509.ParseCertificate(block.Bytes)).IsCA {
			t.Errorf("certificate %d is no authority's", count)
		}
	}
	if count < 50 {
		t.Errorf("there are only %d", count)
	}
}

func TestTheImageHasTheNameThatTheChartRuns(t *testing.T) {
	archive := filepath.Join(pack(t, fakePrograms(t), "image", "linux_amd64"), "sightline.tar")
	imported, images := openImages(t, archive)
	checkImages(t, images, "linux_amd64")

	var asked string
	for line := range strings.Lines(command(t, repository, "helm", "template", "charts/sightline")) {
		if image, ok := strings.CutPrefix(strings.TrimSpace(line), `image: "`); ok {
			asked = strings.TrimSuffix(image, `"`)
			// This is how containerd resolves what the kubelet asks for.
			if resolved := must(reference.ParseDockerRef(asked)); resolved.String() != imported {
				t.Errorf("a pod runs %s, but the archive is imported as %s", resolved, imported)
			}
		}
	}
	if asked == "" || strings.HasSuffix(imported, ":latest") {
		t.Fatalf("pods run %q, and the archive is imported as %q", asked, imported)
	}

	saved := must(tarball.ImageFromPath(archive, new(must(name.NewTag(asked)))))
	if got, want := must(saved.ConfigName()), must(images["linux_amd64"].ConfigName()); got != want {
		t.Errorf("read in Docker's format the image is %s, want %s", got, want)
	}
}

func TestTheImageCanBeRenamed(t *testing.T) {
	const want = "registry.example:5000/security/sightline:test"
	out := pack(t, fakePrograms(t), "-image", want, "image", "linux_arm64")
	got, images := openImages(t, filepath.Join(out, "sightline.tar"))
	checkImages(t, images, "linux_arm64")
	if got != want {
		t.Errorf("the name is %s, want %s", got, want)
	}
}

func TestRelease(t *testing.T) {
	args := []string{"release", "linux_amd64", "linux_arm64", "darwin_arm64", "windows_amd64"}
	out := pack(t, fakePrograms(t), args...)
	c := must(readChart(repository))
	prefix := filepath.Join(out, "sightline_"+c.AppVersion+"_")

	if checked := command(t, out, "sha256sum", "--check", "checksums.txt"); strings.Count(checked, ": OK") != len(must(os.ReadDir(out)))-1 {
		t.Errorf("not every file has a checksum:\n%s", checked)
	}
	_, images := openImages(t, prefix+"image.tar")
	checkImages(t, images, "linux_amd64", "linux_arm64")

	for archive, programs := range map[string][]string{
		"linux_arm64.tar.gz":  {"sightline", "sightline-controller", "kubectl-sightline"},
		"darwin_arm64.tar.gz": {"kubectl-sightline"},
		"windows_amd64.zip":   {"kubectl-sightline.exe"},
	} {
		target, _, _ := strings.Cut(archive, ".")
		want := map[string]file{"LICENSE": licence()}
		if strings.HasPrefix(target, "linux") {
			want["sightline.service"], want["host-rules.yaml"] = source("packaging/sightline.service"), source("charts/sightline/rules/host.yaml")
		}
		for _, program := range programs {
			want[program] = file{0o755, target + "/" + program}
		}
		if diff := cmp.Diff(want, unpack(prefix+archive)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", archive, diff)
		}
	}

	if command(t, out, "helm", "template", c.fileName()) != command(t, repository, "helm", "template", "charts/sightline") {
		t.Error("the packaged chart renders differently from its source")
	}

	time.Sleep(2 * time.Second) // a zip file's clock ticks no faster
	again := pack(t, fakePrograms(t), args...)
	if diff := cmp.Diff(command(t, out, "cat", "checksums.txt"), command(t, again, "cat", "checksums.txt")); diff != "" {
		t.Errorf("a second release differs (-first +second):\n%s", diff)
	}
}

func TestAFailureLeavesNoFile(t *testing.T) {
	for args, want := range map[string]string{
		"":                                    "usage",
		"publish":                             "usage",
		"image":                               "needs a Linux platform",
		"image amd64":                         "want OS_ARCH",
		"image darwin_arm64":                  "only on Linux",
		"image linux_riscv64":                 "linux_riscv64/sightline: no such file",
		"-image sightline image linux_amd64":  "want a tag",
		"-image Sight:line image linux_amd64": "must be lowercase",
		"-image sightline:1@sha256:" + strings.Repeat("0", 64) + " image linux_amd64": "no digest",
	} {
		out := t.TempDir()
		err := run(append([]string{"-source", repository, "-bin", fakePrograms(t), "-out", out}, strings.Fields(args)...), io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("dist %s gives %v, want %q", args, err, want)
		}
		if left := must(os.ReadDir(out)); len(left) > 0 {
			t.Errorf("dist %s leaves %v", args, left)
		}
	}
}
