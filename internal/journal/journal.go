// Package journal keeps on the node what an agent's successor needs: the policies and pods, so that
// it can work without the API server, and the time and gaps that nobody else knows of.
package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/stored"
)

const (
	version = 1

	stateFile = "journal.json"
	maxSize   = 256 << 20
)

// Journal is a folder that one process has locked.
type Journal struct {
	folder *os.File
	wake   chan struct{}

	mu    sync.Mutex
	state *State
	reach Reach
	err   error
}

// Open creates the folder if need be, and waits until no other process has it.
func Open(ctx context.Context, path string) (*Journal, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("open journal: %w", err)
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open journal: %w", err)
	}
	for {
		if err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return &Journal{folder: folder, wake: make(chan struct{}, 1)}, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			select {
			case <-time.After(100 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = fmt.Errorf("another agent is using it: %w", context.Cause(ctx))
			}
		}
		folder.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
}

// Close unlocks the folder.
func (j *Journal) Close() { j.folder.Close() }

func (j *Journal) file(name string) string { return filepath.Join(j.folder.Name(), name) }

// Load returns what the last agent left, and how far that accounts for the node. Both
// are zero if there was none. A journal that is damaged, or of a later version, is set aside: the
// error says so, the state is zero, and Alive is the time from which the journal had something to tell.
func (j *Journal) Load() (state State, _ Reach, _ error) {
	stamp, back := j.readStamp()
	file, err := os.Open(j.file(stateFile))
	switch {
	case errors.Is(err, fs.ErrNotExist) && stamp.Alive.IsZero():
		return State{}, Reach{}, nil
	case errors.Is(err, fs.ErrNotExist):
		return State{}, Reach{Alive: stamp.owed()}, fmt.Errorf("the journal is missing: %w", err)
	case err == nil:
		defer file.Close()
		state, err = decode(io.LimitReader(file, maxSize))
	}
	if err != nil {
		return State{}, Reach{Alive: cmp.Or(stamp.owed(), j.made())}, stored.SetAside("the journal", j.file(stateFile), err)
	}
	for i, g := range state.Gaps {
		if g.End.IsZero() {
			state.Gaps[i].Start = g.Start.Add(-back)
		}
	}
	alive := cmp.Or(stamp.Alive, state.Alive)
	return state, Reach{Alive: alive, Taken: cmp.Or(stamp.Taken, alive)}, nil
}

func decode(r io.Reader) (State, error) {
	encoded, err := io.ReadAll(r)
	if err != nil {
		return State{}, err
	}
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(encoded, &header); err != nil {
		return State{}, err
	}
	if err := stored.CheckVersion(header.Version, version); err != nil {
		return State{}, err
	}
	var state State
	err = json.Unmarshal(encoded, &state)
	return state, err
}

// Save asks for a state to be stored, with its reach. It does not wait, and
// keeps the state, which must not be changed. It returns the error of the last attempt to store one.
func (j *Journal) Save(state *State, reach Reach) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state, j.reach = state, reach
	select {
	case j.wake <- struct{}{}:
	default:
	}
	return j.err
}

// Run stores what Save is given until the context ends, and then the last of it.
func (j *Journal) Run(ctx context.Context) error {
	var written *State
	var stamped stamp
	for done := false; ; {
		select {
		case <-j.wake:
		case <-ctx.Done():
			done = true
		}
		j.mu.Lock()
		state, reach := j.state, j.reach
		j.mu.Unlock()

		// The time moves on only over a stored state, so a failure makes the next AgentDown gap longer.
		var err error
		if !reflect.DeepEqual(state, written) {
			if err = j.store(*state, reach.Alive); err == nil {
				written = state
			}
		}
		if next := newStamp(state, reach); err == nil && next != stamped {
			if err = j.writeStamp(next); err == nil {
				stamped = next
			}
		}
		if err != nil {
			err = fmt.Errorf("write journal: %w", err)
		}
		j.mu.Lock()
		j.err = err
		j.mu.Unlock()
		if done {
			return err
		}
	}
}

func (j *Journal) store(state State, alive time.Time) error {
	state.Version, state.Alive = version, alive
	return stored.Replace(j.file(stateFile), func(file *os.File) error { return json.NewEncoder(file).Encode(state) })
}

// Remove deletes the journal's files, and leaves the folder and all else in it.
func (j *Journal) Remove() error {
	entries, err := os.ReadDir(j.folder.Name())
	errs := []error{err}
	for _, entry := range entries {
		if entry.Name() == aliveFile || strings.HasPrefix(entry.Name(), stateFile) {
			errs = append(errs, os.Remove(j.file(entry.Name())))
		}
	}
	return errors.Join(errs...)
}
