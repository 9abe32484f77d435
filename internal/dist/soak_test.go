//go:build soak

package main

import (
	"debug/buildinfo"
	"debug/elf"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// checkProgram wants a program that was built for a platform, and that needs no loader on Linux.
func checkProgram(t *testing.T, target, name string, f file) {
	settings := map[string]string{}
	for _, s := range must(buildinfo.Read(strings.NewReader(f.Content))).Settings {
		settings[s.Key] = s.Value
	}
	if settings["GOOS"]+"_"+settings["GOARCH"] != target || settings["-trimpath"] != "true" {
		t.Errorf("%s for %s was built with %v", name, target, settings)
	}
	if settings["GOOS"] == "linux" && must(elf.NewFile(strings.NewReader(f.Content))).Section(".interp") != nil {
		t.Errorf("%s for %s is not static", name, target)
	}
}

// Compiling Kubernetes' libraries for four more platforms takes many minutes.
func TestSoakMakeDist(t *testing.T) {
	bin, out := t.TempDir(), t.TempDir()
	command(t, repository, "make", "dist", "BIN="+bin, "DIST="+out, "VERSION=v9.9.9-test")
	command(t, out, "sha256sum", "--check", "checksums.txt")
	prefix := filepath.Join(out, "sightline_"+must(readChart(repository)).AppVersion+"_")

	for archive, programs := range map[string]int{
		"linux_amd64.tar.gz": 3, "linux_arm64.tar.gz": 3, "darwin_amd64.tar.gz": 1, "darwin_arm64.tar.gz": 1, "windows_amd64.zip": 1,
	} {
		target, _, _ := strings.Cut(archive, ".")
		files := unpack(prefix + archive)
		for _, data := range []string{"LICENSE", "sightline.service", "host-rules.yaml"} {
			delete(files, data)
		}
		if len(files) != programs {
			t.Errorf("%s has %d programs, want %d", archive, len(files), programs)
		}
		for name, f := range files {
			checkProgram(t, target, name, f)
			if !strings.Contains(f.Content, "v9.9.9-test") {
				t.Errorf("%s for %s does not know its version", name, target)
			}
		}
	}

	_, images := openImages(t, prefix+"image.tar")
	for _, target := range []string{"linux_amd64", "linux_arm64"} {
		files := untar(mutate.Extract(images[target]))
		for _, name := range []string{"usr/local/bin/sightline", "usr/local/bin/sightline-controller"} {
			checkProgram(t, target, name, files[name])
		}
	}

	again := t.TempDir()
	command(t, repository, "make", "dist", "BIN="+t.TempDir(), "DIST="+again, "VERSION=v9.9.9-test")
	command(t, again, "sha256sum", "--check", filepath.Join(out, "checksums.txt"))
}
