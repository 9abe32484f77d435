// Package spool keeps records on disk, in order and within a size, until they have been delivered.
//
// Each append is one file, which has its name only once it is whole and synced, and is never
// changed. The name gives its place in the order, its number of records and the format's version,
// so even a file that cannot be read is accounted for.
package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/stored"
)

const (
	// blockSize is what a file is taken to occupy a multiple of. It also bounds their number.
	blockSize = 4096
	// maxFileSize bounds what is read into memory.
	maxFileSize = 64 << 20
	unfinished  = "unfinished"
)

// ErrFull is for an append that would take the spool beyond its size.
var ErrFull = errors.New("the spool is full")

// Spool is a folder that one process has locked. One goroutine may append while another reads and
// removes.
type Spool struct {
	folder *os.File
	limit  int64
	next   uint64
	later  error

	mu    sync.Mutex
	files []file
	size  int64
}

// Open creates the folder if need be. It leaves alone the files of later versions.
func Open(path string, limit int64) (*Spool, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("open spool: %w", err)
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open spool: %w", err)
	}
	s := &Spool{folder: folder, limit: limit}
	if err := s.load(); err != nil {
		folder.Close()
		return nil, fmt.Errorf("open spool %s: %w", path, err)
	}
	return s, nil
}

func (s *Spool) load() error {
	if err := unix.Flock(int(s.folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("another process is using it")
	} else if err != nil {
		return err
	}
	entries, err := os.ReadDir(s.folder.Name())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if found := stored.NameVersion(entry.Name(), ""); found > version && s.later == nil {
			s.later = fmt.Errorf("%s is left alone, and its findings are not sent: %w", s.path(entry.Name()), stored.CheckVersion(found, version))
		}
		f, ok := parseName(entry.Name())
		if !ok || !entry.Type().IsRegular() {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		f.size = occupied(info.Size())
		s.files, s.size, s.next = append(s.files, f), s.size+f.size, f.place+1
	}
	return s.unlink(unfinished)
}

// Later returns an error if Open found the files of a later version.
func (s *Spool) Later() error { return s.later }

// Close unlocks the folder.
func (s *Spool) Close() { s.folder.Close() }

func (s *Spool) path(name string) string { return filepath.Join(s.folder.Name(), name) }

func (s *Spool) unlink(name string) error {
	if err := os.Remove(s.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Spool) setAside(name string) error {
	defer stored.Prune(s.folder.Name())
	if _, err := stored.Rename(s.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func occupied(size int64) int64 { return max(1, (size+blockSize-1)/blockSize) * blockSize }

// Size returns how much of its limit is taken.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Len returns the number of records.
func (s *Spool) Len() (records int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.files {
		records += f.records
	}
	return records
}

// Append stores as many of the first records as there is room for, and returns how many. They are
// then safe from a crash. No record may hold a newline.
func (s *Spool) Append(records [][]byte) (int, error) {
	s.mu.Lock()
	room := min((s.limit-s.size)/blockSize*blockSize, maxFileSize)
	s.mu.Unlock()

	var content []byte
	f := file{place: s.next}
	for _, record := range records {
		longer := appendLine(content, record)
		if int64(len(longer)) > room || f.records == maxRecords {
			break
		}
		content, f.records = longer, f.records+1
	}
	if f.records == 0 {
		return 0, ErrFull
	}
	f.size, s.next = occupied(int64(len(content))), s.next+1
	if err := s.write(f.name(), content); err != nil {
		return 0, fmt.Errorf("spool: %w", errors.Join(err, s.unlink(unfinished), s.unlink(f.name())))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.files, s.size = append(s.files, f), s.size+f.size
	return f.records, nil
}

func (s *Spool) write(name string, content []byte) error {
	if err := os.MkdirAll(s.folder.Name(), 0o700); err != nil { // someone may have cleared it away
		return err
	}
	out, err := os.OpenFile(s.path(unfinished), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(content)
	if err := errors.Join(err, out.Sync(), out.Close()); err != nil {
		return err
	}
	if err := os.Rename(out.Name(), s.path(name)); err != nil {
		return err
	}
	return s.folder.Sync()
}

// Batch is the content of some of the oldest files.
type Batch struct {
	Records [][]byte
	// Damaged counts the records that should be there too, and are not intact.
	Damaged int
	files   int
	damaged []file
}

// Oldest returns the first file, and those after it that keep the batch within a number of records.
// It removes nothing.
func (s *Spool) Oldest(records int) (Batch, error) {
	s.mu.Lock()
	files := s.files
	s.mu.Unlock()

	var b Batch
	for _, f := range files {
		if records -= f.records; records < 0 && b.files > 0 {
			break
		}
		content, err := s.read(f)
		// Trying again mends neither a bad sector nor a file that is gone, and they must not block the rest.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EIO) {
			return Batch{}, fmt.Errorf("spool: %w", err)
		}
		intact := parseLines(content, f.records)
		b.Records, b.Damaged, b.files = append(b.Records, intact...), b.Damaged+f.records-len(intact), b.files+1
		if len(intact) < f.records {
			b.damaged = append(b.damaged, f)
		}
	}
	return b, nil
}

func (s *Spool) read(f file) ([]byte, error) {
	in, err := os.Open(s.path(f.name()))
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return io.ReadAll(io.LimitReader(in, maxFileSize))
}

// Remove forgets what Oldest last returned, and sets its damaged files aside. A file that cannot be
// deleted is read again after the next Open.
func (s *Spool) Remove(b Batch) error {
	s.mu.Lock()
	done := s.files[:b.files]
	s.mu.Unlock()

	var failed error
	var freed int64
	for _, f := range done {
		discard := s.unlink
		if slices.Contains(b.damaged, f) {
			discard = s.setAside
		}
		if err := discard(f.name()); err != nil {
			failed = fmt.Errorf("spool: %w", err)
		} else {
			freed += f.size
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.files, s.size = s.files[b.files:], s.size-freed
	return failed
}
