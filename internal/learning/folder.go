package learning

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/stored"
)

// suffix holds the version of a record's format, so that an agent leaves a later one's files alone.
const (
	version = 1
	suffix  = ".v1.json"
)

// record is the file of one baseline. It holds the Completed one, or else this node's share.
type record struct {
	Baseline *v1alpha1.Baseline      `json:"baseline,omitempty"`
	Share    *v1alpha1.BaselineShare `json:"share,omitempty"`
	// Saved is when Share was taken from its learners.
	Saved time.Time `json:"saved,omitzero"`
}

func (r record) subject() v1alpha1.BaselineSubject {
	if r.Baseline != nil {
		return r.Baseline.Spec
	}
	return r.Share.Spec.Subject
}

type folder string

func (f folder) file(name string) string { return filepath.Join(string(f), name+suffix) }

// load sets aside the files that cannot be read: the cluster has what they held, or shows that it is lost.
func (f folder) load() (records []record, _ error) {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	errs := []error{err}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix+stored.DraftSuffix) {
			errs = append(errs, os.Remove(filepath.Join(string(f), entry.Name())))
		}
		if found := stored.NameVersion(entry.Name(), ".json"); found > version {
			errs = append(errs, fmt.Errorf("baseline %s is left alone: %w", entry.Name(), stored.CheckVersion(found, version)))
		}
		name, ours := strings.CutSuffix(entry.Name(), suffix)
		if !ours {
			continue
		}
		var r record
		encoded, err := os.ReadFile(f.file(name))
		if err == nil {
			r, err = decode(name, encoded)
		}
		if err != nil {
			errs = append(errs, stored.SetAside("a baseline", f.file(name), err))
		} else {
			records = append(records, r)
		}
	}
	return records, errors.Join(errs...)
}

func decode(name string, encoded []byte) (r record, _ error) {
	switch err := json.Unmarshal(encoded, &r); {
	case err != nil:
		return r, err
	case r.Baseline != nil && r.Baseline.Status.Phase != v1alpha1.PhaseCompleted,
		r.Baseline == nil && (r.Share == nil || r.Share.Status.Until == nil || r.Share.Status.Start.IsZero()):
		return r, errors.New("it holds neither a Completed baseline nor a share")
	case baseline.Name(r.subject()) != name:
		return r, errors.New("it is that of another subject")
	}
	return r, nil
}

func (f folder) save(name string, r record) error {
	err := os.MkdirAll(string(f), 0o700)
	if err == nil {
		err = stored.Replace(f.file(name), func(file *os.File) error { return json.NewEncoder(file).Encode(r) })
	}
	if err != nil {
		return fmt.Errorf("save baseline: %w", err)
	}
	return nil
}

func (f folder) remove(name string) error {
	if err := os.Remove(f.file(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
