package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/journal"
)

const switchInterval = time.Second

// SwitchFile is the file that switches the agent off by being there.
func (f Folders) SwitchFile() string { return filepath.Join(f.State, "off") }

// BaselineDir is where baselines are kept, and what has been learned of them so far.
func (f Folders) BaselineDir() string { return filepath.Join(f.State, "baselines") }

// SwitchedOff returns the cause of every gap while the agent is off, and otherwise nil.
func (f Folders) SwitchedOff() *coverage.Cause {
	if _, err := os.Lstat(f.SwitchFile()); err == nil {
		return &coverage.Cause{Reason: coverage.SwitchedOff, Message: f.SwitchFile() + " exists on the node"}
	}
	return nil
}

// WatchSwitch has an engine follow the switch until the context ends. It needs nothing but the node's disk.
func (f Folders) WatchSwitch(ctx context.Context, e *engine.Engine, log *slog.Logger) {
	ticks := time.NewTicker(switchInterval)
	defer ticks.Stop()
	for off := false; ; {
		if cause := f.SwitchedOff(); off != (cause != nil) {
			off = !off
			log.Warn("the off switch has moved", "off", off, "file", f.SwitchFile())
			e.SwitchOff(cause)
			_ = e.Round(ctx) // so that the sources notice now; it fails only if the agent is stopping
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return
		}
	}
}

// SwitchOff ends all enforcement and observation on the node until SwitchOn, whether its agent is
// running, frozen or dead.
func (f Folders) SwitchOff(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(f.State, 0o700), os.WriteFile(f.SwitchFile(), nil, 0o600)); err != nil {
		return fmt.Errorf("switch off: %w", err)
	}
	// An agent that works must see the file first, or it would take what follows for damage, and mend it.
	ctx, cancel := context.WithTimeout(ctx, 3*switchInterval)
	defer cancel()
	if unused, err := journal.Open(ctx, f.State); err == nil {
		defer unused.Close()
	}
	if err := bpf.RemovePins(f.Pins); err != nil {
		return fmt.Errorf("remove pins: %w", err)
	}
	return nil
}

// SwitchOn lets the agent work again.
func (f Folders) SwitchOn() error {
	if err := os.Remove(f.SwitchFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("switch on: %w", err)
	}
	return nil
}

// Lock opens the journal, once the agent that has it has ended.
func (f Folders) Lock(ctx context.Context) (*journal.Journal, error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	return journal.Open(ctx, f.State)
}

// Uninstall waits until no agent runs on the node, and removes the pins, the journal, the spools, the baselines
// and what the sensors have stored.
func (f Folders) Uninstall(ctx context.Context) error {
	locked, err := f.Lock(ctx)
	if err != nil {
		return err
	}
	defer locked.Close()
	err = errors.Join(bpf.RemovePins(f.Pins), locked.Remove(), os.RemoveAll(f.SpoolDir()), os.RemoveAll(f.BaselineDir()), os.RemoveAll(f.sensorDir()))
	if err != nil {
		return fmt.Errorf("uninstall: %w", err)
	}
	return nil
}
