package sink

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/sightline-runtime/sightline/internal/finding"
)

// atomicWrite is PIPE_BUF: the most that a pipe takes in one piece.
const atomicWrite = 4096

// stream writes JSON lines to standard output. Others may write there too, so lines go together only as far as that stays atomic.
type stream struct {
	out io.Writer
	// torn is set if the last write ended within a line.
	torn bool
}

func (s *stream) Check() error { return nil }

func (s *stream) Close() {}

func (s *stream) Send(_ context.Context, records []*finding.Record) error {
	lines := make([]byte, 0, atomicWrite)
	for _, r := range records {
		line := jsonLine(r)
		if len(lines) > 0 && len(lines)+len(line) >= atomicWrite {
			if err := writeLines(s.out, lines, &s.torn); err != nil {
				return err
			}
			lines = lines[:0]
		}
		lines = append(lines, line...)
	}
	return writeLines(s.out, lines, &s.torn)
}

// writeLines first ends a line that an earlier write left torn.
func writeLines(out io.Writer, lines []byte, torn *bool) error {
	if *torn {
		lines = append([]byte("\n"), lines...)
	}
	n, err := out.Write(lines)
	if n > 0 {
		*torn = lines[n-1] != '\n'
	}
	return err
}

// file appends to whatever its path names at the time, so the file may be moved away or emptied.
type file struct {
	path string
	// maxSize, unless it is zero, is the size from which the file is moved to PATH.1.
	maxSize int64
	header  []byte
	encode  func(*finding.Record) []byte

	out  *os.File
	info os.FileInfo
	torn bool
	// begun is set once a pipe or device, whose size says nothing, has had the header.
	begun bool
}

func (f *file) Check() error {
	now, err := os.Stat(f.path)
	if err == nil && f.out != nil && os.SameFile(now, f.info) {
		f.info = now
		return nil
	}
	f.Close()
	// Without O_NONBLOCK, opening a pipe that has no reader would never return.
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	if f.info, err = out.Stat(); err != nil {
		return errors.Join(err, out.Close())
	}
	f.out, f.torn = out, f.endsTorn()
	return nil
}

// endsTorn finds what a crash leaves. A file that cannot be read is taken to be whole.
func (f *file) endsTorn() bool {
	if !f.info.Mode().IsRegular() || f.info.Size() == 0 {
		return false
	}
	in, err := os.Open(f.path)
	if err != nil {
		return false
	}
	defer in.Close()
	var last [1]byte
	_, err = in.ReadAt(last[:], f.info.Size()-1)
	return err == nil && last[0] != '\n'
}

func (f *file) Close() {
	if f.out != nil {
		f.out.Close()
		f.out = nil
	}
}

func (f *file) Send(_ context.Context, records []*finding.Record) error {
	if err := f.Check(); err != nil {
		return err
	}
	regular := f.info.Mode().IsRegular()
	if regular && f.maxSize > 0 && f.info.Size() >= f.maxSize {
		if err := errors.Join(os.Rename(f.path, f.path+".1"), f.Check()); err != nil {
			return err
		}
	}

	var lines []byte
	if f.info.Size() == 0 && (regular || !f.begun) {
		lines = append(lines, f.header...)
	}
	for _, r := range records {
		lines = append(lines, f.encode(r)...)
	}
	torn := f.torn
	err := writeLines(f.out, lines, &f.torn)
	if !regular {
		f.begun = f.begun || err == nil
		return err
	}
	if err == nil {
		err = f.out.Sync()
	}
	// A batch is in the file whole or not at all.
	if err != nil && f.out.Truncate(f.info.Size()) == nil {
		f.torn = torn
	}
	return err
}
