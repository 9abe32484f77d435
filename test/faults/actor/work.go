package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/witness"
)

const (
	// tick is no divisor of the product's intervals, so operations fall on every part of them.
	tick = 1370 * time.Millisecond
	// A storm has more questions than their ring holds.
	stormBursts, burstSize = 30, 100
	// repeated is for how many ticks one file is opened again.
	repeated = 4
)

// The files through which a workload takes orders. It looks at them with stat, which no policy judges.
const (
	pauseOrder = "pause"
	pausedNote = "paused"
	stormOrder = "storm"
)

// subject is the name of a pod, or of the host.
type subject string

func (s subject) file(name string) string { return filepath.Join(witness.Folder, string(s), name) }

func (s subject) has(name string) bool {
	_, err := os.Stat(s.file(name))
	return err == nil
}

func (s subject) pause() error {
	if err := os.WriteFile(s.file(pauseOrder), nil, 0o600); err != nil {
		return err
	}
	return await("the workload to pause", func() bool { return s.has(pausedNote) })
}

func (s subject) resume() error {
	return errors.Join(os.RemoveAll(s.file(pauseOrder)), await("the workload to go on", func() bool { return !s.has(pausedNote) }))
}

// storm holds the agent while the workload floods the ring, which on one CPU it might otherwise keep up with.
func (s subject) storm() error {
	if err := freeze(); err != nil {
		return err
	}
	err := os.WriteFile(s.file(stormOrder), nil, 0o600)
	if err == nil {
		err = await("the storm to end", func() bool { return !s.has(stormOrder) })
	}
	return errors.Join(err, thaw())
}

// crash kills the workload between two operations. Its container is then started again.
func (s subject) crash() error {
	worker, err := find("actor", "work", string(s), "")
	if err == nil {
		err = s.pause()
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Kill(int(worker), unix.SIGKILL), os.Remove(s.file(pauseOrder)))
}

func await(what string, done func() bool) error {
	for began := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			return fmt.Errorf("waited in vain for %s", what)
		}
	}
	return nil
}

// worker makes operations, and writes each one down after it.
type worker struct {
	subject
	*tools
	record       *json.Encoder
	refusesFiles bool
}

// work numbers its operations from where the record ends, so that a restart uses no target twice.
func work(s subject, refusesFiles bool) error {
	if err := os.MkdirAll(s.file(""), 0o700); err != nil {
		return err
	}
	earlier, err := os.ReadFile(s.file(witness.Record))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	record, err := os.OpenFile(s.file(witness.Record), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer record.Close()
	w := worker{subject: s, record: json.NewEncoder(record), refusesFiles: refusesFiles}
	if w.tools, err = newTools(); err == nil {
		err = w.loop(strings.Count(string(earlier), "\n") + repeated)
	}
	// A line that is no operation spoils the record, so a workload that is restarted cannot hide this.
	fmt.Fprintln(record, err)
	return err
}

func (w worker) loop(n int) (err error) {
	for ; err == nil; time.Sleep(tick) {
		if w.has(pauseOrder) {
			if !w.has(pausedNote) {
				err = os.WriteFile(w.file(pausedNote), nil, 0o600)
			}
			continue
		}
		n++
		err = errors.Join(
			os.RemoveAll(w.file(pausedNote)),
			w.do("open", w.refusesFiles, 1, w.open(fmt.Sprint(n))),
			w.do("open", w.refusesFiles, 1, w.open(fmt.Sprint("again-", n/repeated))),
			w.do("exec", w.refusesFiles, 1, w.exec(n)),
			w.do("network", true, 1, w.connect(n)),
			w.do("protocol", true, 1, w.greet(n)),
			w.do("dns", false, 1, w.ask(n)),
		)
		if w.has(stormOrder) {
			for burst := range stormBursts {
				err = errors.Join(err, w.do("dns", false, burstSize, w.flood(n, burst)))
			}
			err = errors.Join(err, os.Remove(w.file(stormOrder)))
		}
	}
	return err
}

func (w worker) do(behavior string, forbidden bool, count int, a attempt) error {
	op := checker.Operation{
		Span: checker.Span{Start: time.Now()}, Count: count, Forbidden: forbidden,
		Key: checker.Key{Subject: string(w.subject), Behavior: behavior, Target: a.target},
	}
	for range count {
		if err := a.try(); err == nil {
			op.Allowed++
		} else if !errors.Is(err, errRefused) {
			return fmt.Errorf("%s %s: %w", behavior, a.target, err)
		}
	}
	op.End = time.Now()
	return w.record.Encode(op)
}
