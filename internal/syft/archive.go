package syft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sbom"
)

// Archive is an image to scan offline.
type Archive struct {
	// File is a tar file, which may be compressed or a pipe, or a layout folder.
	File    *os.File
	Choice  oci.Choice
	MaxSize int64
	// Baselines say which packages are in use.
	Baselines []*baseline.Index
}

// ScanArchive returns CycloneDX JSON.
func (s Scanner) ScanArchive(ctx context.Context, a Archive) ([]byte, error) {
	info, err := a.File.Stat()
	if err != nil {
		return nil, err
	}
	store := oci.Folder(a.File.Name())
	if !info.IsDir() {
		file, size := a.File, info.Size()
		start := make([]byte, 4)
		if _, err := file.ReadAt(start, 0); err != nil || !info.Mode().IsRegular() || oci.Compressed(start) {
			if file, size, err = s.spool(ctx, a); err != nil {
				return nil, err
			}
			defer file.Close()
		}
		if store, err = oci.Archive(file, size); err != nil {
			return nil, err
		}
	}
	image, err := store.Image(a.Choice)
	if err == nil {
		err = store.Holds(image)
	}
	if err != nil {
		return nil, err
	}
	document, summary, err := s.Scan(ctx, Request{Image: image, MaxSize: a.MaxSize}, Stored(store, image))
	if err != nil {
		return nil, err
	}
	return document.Render(sbom.Image{Name: cmp.Or(image.Name, filepath.Base(a.File.Name())), Digest: string(image.Digest), Layers: summary.Layers}, a.Baselines)
}

// spool unpacks an archive that cannot be read in place into a file with no name.
func (s Scanner) spool(ctx context.Context, a Archive) (*os.File, int64, error) {
	defer context.AfterFunc(ctx, func() { a.File.Close() })()
	content, err := oci.Unpack(a.File)
	if err != nil {
		return nil, 0, cmp.Or(context.Cause(ctx), err)
	}
	defer content.Close()
	file, err := os.CreateTemp(s.Scratch, scratchPrefix)
	if err != nil {
		return nil, 0, fmt.Errorf("make a scratch file: %w", err)
	}
	var size int64
	if err = os.Remove(file.Name()); err == nil {
		size, err = io.Copy(file, &meter{ctx, content, &layout{Request: Request{MaxSize: a.MaxSize}}})
	}
	if err != nil {
		return nil, 0, errors.Join(cmp.Or(context.Cause(ctx), err), file.Close())
	}
	return file, size, nil
}
