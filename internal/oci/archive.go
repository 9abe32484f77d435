package oci

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/klauspost/compress/zstd"
)

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

// Archive is the store in an uncompressed tar file. It is read in place, and nothing is extracted.
func Archive(file io.ReaderAt, size int64) (Store, error) {
	type extent struct{ offset, size int64 }
	files := map[string]extent{}
	whole := io.NewSectionReader(file, 0, size)
	entries := tar.NewReader(whole)
	for count := 0; ; count++ {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return Store{func(name string) (io.ReadCloser, int64, error) {
				e, found := files[name]
				if !found {
					return nil, 0, fs.ErrNotExist
				}
				return io.NopCloser(io.NewSectionReader(file, e.offset, e.size)), e.size, nil
			}}, nil
		case err != nil && count == 0:
			return Store{}, errors.New("it is not a tar archive")
		case err != nil:
			return Store{}, fmt.Errorf("it is cut short or damaged: %w", err)
		case count == maxFiles:
			return Store{}, fmt.Errorf("it has more than %d files", maxFiles)
		}
		const longestName = len("blobs/sha512/") + 128
		if name := path.Clean("/" + header.Name)[1:]; header.Typeflag == tar.TypeReg && len(name) <= longestName {
			offset, _ := whole.Seek(0, io.SeekCurrent) // which cannot fail
			files[name] = extent{offset, header.Size}
		}
	}
}

// Image returns one of those that the store's index.json leads to.
func (s Store) Image(choice Choice) (*Image, error) {
	content, size, err := s.open("index.json")
	if errors.Is(err, fs.ErrNotExist) {
		if legacy, _, err := s.open("manifest.json"); err == nil {
			legacy.Close()
			return nil, errors.New("it is in the format of Docker before version 25; `skopeo copy docker-archive:OLD oci-archive:NEW` converts it")
		}
		return nil, errors.New("it is not an OCI image: it has no index.json")
	} else if err != nil {
		return nil, err
	}
	defer content.Close()
	index, err := decode[Manifest]("index.json", content, size)
	if err != nil {
		return nil, err
	}
	return s.choose(index.Manifests, choice)
}

// Compressed reports whether some bytes begin a gzip or zstd stream.
func Compressed(start []byte) bool {
	return bytes.HasPrefix(start, []byte(gzipMagic)) || bytes.HasPrefix(start, []byte(zstdMagic))
}

// Unpack undoes gzip or zstd, and passes anything else through. Like the runtimes it goes by the
// content, since media types are often wrong.
func Unpack(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	start, err := buffered.Peek(len(zstdMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		return gzip.NewReader(buffered)
	case Compressed(start):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(buffered), nil
	}
}
