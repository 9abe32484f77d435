// Package syft has Syft list the packages of an image: at once for a command, or behind a socket for
// an agent. Syft is a program of its own, which sees nothing but a checked copy of the image.
package syft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sbom"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Find returns the path of Syft, given a path or a name on PATH.
func Find(program string) (string, error) {
	found, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("find Syft: %w\nInstall it from https://github.com/anchore/syft, or with `brew install syft`, or name it with --syft", err)
	}
	return filepath.Abs(found)
}

// Scanner runs Syft.
type Scanner struct {
	// Program is as Find gives it.
	Program string
	// Scratch is a folder with room for an unpacked image twice over.
	Scratch string
}

// Request says what to scan.
type Request struct {
	// Image is nil if there is no manifest to be had.
	Image *oci.Image `json:"image,omitempty"`
	// Repacked is set if the layers were made from unpacked folders, so that they have not the manifest's digests.
	Repacked bool `json:"repacked,omitempty"`
	// MaxSize is the most bytes of all layers, unpacked.
	MaxSize int64 `json:"maxSize"`
}

// Layers gives an image's layers to a function in turn, base layer first. Each is a tar stream, which may be compressed.
type Layers func(each func(io.Reader) error) error

// Stored returns the layers of an image in a store.
func Stored(store oci.Store, image *oci.Image) Layers {
	return func(each func(io.Reader) error) error {
		for i, layer := range image.Layers {
			content, err := store.Open(layer)
			if err != nil {
				return fmt.Errorf("layer %d: %w", i, err)
			}
			if err := errors.Join(each(content), content.Close()); err != nil {
				return err
			}
		}
		return nil
	}
}

// Scan leaves nothing in the scratch folder. Its error wraps [sbom.ErrTooLarge] if that is the trouble.
func (s Scanner) Scan(ctx context.Context, request Request, layers Layers) (_ *sbom.Document, _ v1alpha1.SBOMSummary, err error) {
	dir, err := os.MkdirTemp(s.Scratch, scratchPrefix)
	if err != nil {
		return nil, v1alpha1.SBOMSummary{}, fmt.Errorf("make a scratch folder: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	size, err := stage(ctx, filepath.Join(dir, "image"), request, layers)
	if err == nil {
		err = s.run(ctx, dir)
	}
	if err != nil {
		return nil, v1alpha1.SBOMSummary{}, cmp.Or(context.Cause(ctx), err)
	}
	document, summary, err := readOutput(dir)
	if summary.Size = size; request.Image != nil {
		for _, layer := range request.Image.Layers {
			summary.Layers = append(summary.Layers, v1alpha1.ImageLayer{Digest: string(layer.Digest), Size: layer.Size})
		}
	}
	return document, summary, err
}

const scratchPrefix = "sightline-sbom-"

// settings turns off all that would reach the network or run another program. Since Syft is given this file
// and an environment of its own, nothing of the user's can turn it on again. A component for every file would
// make a document several times as large.
const settings = `check-for-app-update: false
enrich: []
golang: {search-remote-licenses: false, use-packages-lib: false}
java: {use-network: false}
javascript: {search-remote-licenses: false}
python: {search-remote-licenses: false}
file: {metadata: {selection: none}}
`

func (s Scanner) run(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "syft.yaml"), []byte(settings), 0o600)
	}
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, s.Program, "scan", "oci-dir:image", "--config=syft.yaml",
		"--output=cyclonedx-json="+cycloneDXFile, "--output=syft-json="+nativeFile)
	cmd.Dir, cmd.Env = dir, []string{"SYFT_CHECK_FOR_APP_UPDATE=false", "HOME=" + dir, "TMPDIR=" + dir}
	for _, name := range []string{"PATH", "GOMEMLIMIT", "GOMAXPROCS"} {
		if value, set := os.LookupEnv(name); set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	var complaint tail
	cmd.Stderr, cmd.WaitDelay = &complaint, time.Second
	if err = cmd.Run(); err == nil {
		return nil
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGKILL {
			return errors.New("run Syft: it was killed, most likely for want of memory")
		}
	}
	if said := strings.Join(strings.Fields(string(complaint)), " "); said != "" {
		return fmt.Errorf("run Syft: %w: %s", err, text.Safe(said))
	}
	return fmt.Errorf("run Syft: %w", err)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 600
	*t = append(*t, p[max(0, len(p)-keep):]...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}
