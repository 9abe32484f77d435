package cluster

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sightline-runtime/sightline/internal/lab"
)

// LoadTools gives every node an image like [Busybox] that also has some of the lab's tools in /bin, and
// their libraries. An import hashes each byte several times, which takes an emulated node minutes for
// these, so they are added to the layer once it is unpacked. The image's digest does not cover them.
func (c *Cluster) LoadTools(ctx context.Context, reference string, tools ...string) error {
	files, err := packTools(ctx, tools)
	if err != nil {
		return fmt.Errorf("pack %s: %w", reference, err)
	}
	// It gives the layer a digest of its own, and tells which snapshot that became.
	mark := fmt.Sprintf("/etc/tools-%x", sha256.Sum256(files))
	image, err := BusyboxImage(ctx, reference, map[string]string{mark: os.DevNull})
	if err != nil {
		return err
	}
	return c.eachNode(func(node Node) error {
		if err := node.LoadImage(ctx, image); err != nil {
			return err
		}
		// A cluster that stays up may be running them.
		enter := "mark=$(ls /var/lib/containerd/*.overlayfs/snapshots/*/fs" + mark + "); cd ${mark%/etc/*}; "
		if filled, err := node.Run(ctx, nil, enter+"cat $mark"); err != nil || filled != "" {
			return err
		}
		_, err := node.Run(ctx, bytes.NewReader(files), enter+"tar -x; cat >/dev/null; echo filled >$mark")
		return err
	})
}

func packTools(ctx context.Context, tools []string) ([]byte, error) {
	var archive bytes.Buffer
	out, packed := tar.NewWriter(&archive), map[string]bool{}
	add := func(path, source string) error {
		if packed[path] {
			return nil
		}
		packed[path] = true
		content, readErr := os.ReadFile(source)
		headerErr := out.WriteHeader(&tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755, Size: int64(len(content))})
		_, err := out.Write(content)
		return errors.Join(readErr, headerErr, err)
	}
	var errs []error
	for _, tool := range tools {
		program, err := lab.Tool(tool)
		if err != nil {
			return nil, err
		}
		libraries, err := lab.SharedObjects(ctx, program)
		errs = append(errs, err, add("/bin/"+tool, program))
		for _, library := range libraries {
			errs = append(errs, add(library, library))
		}
	}
	err := errors.Join(append(errs, out.Close())...)
	return archive.Bytes(), err
}
