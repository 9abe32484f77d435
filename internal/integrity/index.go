package integrity

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/stored"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	indexName    = "integrity.jsonl"
	indexVersion = 1
)

// index is the files as they were last reported. It is stored as a line for its header, and one for each file.
type index struct {
	header
	files map[string]*entry
}

type header struct {
	Version int `json:"version"`
	// Folders and Exclude say which files it has, and Scanned is when the last whole scan began.
	Folders []string  `json:"folders"`
	Exclude []string  `json:"exclude,omitempty"`
	Scanned time.Time `json:"scanned"`
	// Partial is set if there was no room for some files.
	Partial bool `json:"partial,omitempty"`
	// Count is of the lines that follow.
	Count int `json:"count"`
}

type indexLine struct {
	Path string `json:"path"`
	entry
}

func newIndex() *index { return &index{files: map[string]*entry{}} }

func mapped(texts []string, change func(string) string) (changed []string) {
	for _, one := range texts {
		changed = append(changed, change(one))
	}
	return changed
}

func (x *index) encode(to io.Writer) error {
	buffered := bufio.NewWriter(to)
	encoder, head := json.NewEncoder(buffered), x.header
	head.Version, head.Count = indexVersion, len(x.files)
	head.Folders, head.Exclude = mapped(head.Folders, text.Exact), mapped(head.Exclude, text.Exact)
	if err := encoder.Encode(head); err != nil {
		return err
	}
	for _, file := range slices.Sorted(maps.Keys(x.files)) {
		if err := encoder.Encode(indexLine{text.Exact(file), *x.files[file]}); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

func decodeIndex(from io.Reader) (*index, error) {
	x, decoder := newIndex(), json.NewDecoder(from)
	// A later format's other fields need not fit.
	if err := decoder.Decode(&x.header); err != nil && x.Version <= indexVersion {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	if err := stored.CheckVersion(x.Version, indexVersion); err != nil {
		return nil, err
	}
	x.Folders, x.Exclude = mapped(x.Folders, text.Original), mapped(x.Exclude, text.Original)
	for number := 2; ; number++ {
		var line indexLine
		err := decoder.Decode(&line)
		switch file := text.Original(line.Path); {
		case errors.Is(err, io.EOF) && len(x.files) == x.Count:
			return x, nil
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("it has %d files where its header gives %d", len(x.files), x.Count)
		case err != nil:
			return nil, fmt.Errorf("line %d is damaged: %w", number, err)
		case !path.IsAbs(file) || path.Clean(file) != file:
			return nil, fmt.Errorf("line %d has no clean absolute path", number)
		default:
			x.files[file] = new(line.entry)
		}
	}
}

// store is the index's file.
type store struct {
	path string
	// unread is why the file that is there could not be read. It is not written over.
	unread error
}

// load returns an empty index if there is none to be had, with an error if there should have been.
func (s *store) load() (*index, error) {
	file, err := os.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return newIndex(), nil
	}
	if err == nil {
		defer file.Close()
		var x *index
		if x, err = decodeIndex(file); err == nil {
			return x, nil
		}
	}
	s.unread = err
	return newIndex(), s.setAside()
}

func (s *store) setAside() error {
	err := stored.SetAside("the index of files", s.path, s.unread)
	if _, left := os.Lstat(s.path); errors.Is(left, fs.ErrNotExist) {
		s.unread = nil
	}
	return err
}

func (s *store) save(x *index) error {
	if s.unread != nil {
		if err := s.setAside(); s.unread != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	return stored.Replace(s.path, func(file *os.File) error { return x.encode(file) })
}

func (w *worker) load() {
	var err error
	if w.index, err = w.store.load(); err != nil {
		w.Log.Warn("the files are indexed afresh", "error", err)
		cause := coverage.Cause{Reason: coverage.ScanFailed, Message: "what changed while no agent ran cannot be told: " + err.Error()}
		w.Ledger.Record(key(), cause, time.Time{}, time.Time{})
	}
}

// save keeps a gap open for as long as it fails.
func (w *worker) save() {
	if !w.unsaved {
		return
	}
	w.step()
	w.saved = time.Now()
	failed := w.unstored != nil
	w.unstored = w.store.save(w.index)
	switch w.unsaved = w.unstored != nil; {
	case w.unsaved:
		w.gaps.raise(coverage.Cause{Reason: coverage.ScanFailed, Message: "the index of files cannot be stored: " + w.unstored.Error()}, time.Time{})
	case failed && !w.unreadable:
		w.gaps.resolve(coverage.ScanFailed)
	}
}
