// Package sandbox puts one command under the engine, with a cgroup of its own that never outlives it.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/canary"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/feed"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/helper"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/launch"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/screen"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

const (
	// Subject is the command's name in the ledger.
	Subject = "command"
	// stepTimeout bounds a wait for a helper, or for killed processes to go.
	stepTimeout = 30 * time.Second

	root = rootfs.Root("/")
)

// ServeHelpers turns this process into a helper, and does not return, if it was started as one.
// Every program that opens a sandbox must call it first.
func ServeHelpers() {
	helper.Serve(helper.Canary, canary.Main)
	helper.Serve(helper.Guardian, launch.GuardianMain)
	helper.Serve(helper.Launcher, launch.CommandMain)
	helper.Serve(helper.Witness, launch.WitnessMain)
}

// Options configures a Sandbox.
type Options struct {
	Ledger   *coverage.Ledger
	Policies policy.Set
	// Followed are policies too, which are kept current until Close. Screen, which may be nil, applies
	// the exceptions and filters of all.
	Followed []*feed.Policy
	Screen   *screen.Screen
	Watches  watch.Set
	Argv     []string
	// FileBackends and Deliver are those of [engine.Options].
	FileBackends []string
	Deliver      func(finding.Violation) bool
	// Telemetry may be nil.
	Telemetry *telemetry.Provider
}

// Sandbox is a command that has not been started, and the engine that covers it.
type Sandbox struct {
	Engine  *engine.Engine
	Command *launch.Command

	ledger   *coverage.Ledger
	subject  *engine.Subject
	warnings []string
	home     cgroup.Group // holds the command's cgroup and the canary's
	homeErr  error
	guardian *launch.Guardian
	stop     func() error
	unfollow func()
}

// Open starts the engine. What keeps it from covering the command is in the ledger, not in the error.
func Open(ctx context.Context, opts Options) (*Sandbox, error) {
	ctx = context.WithoutCancel(ctx) // only Close may end enforcement
	command, err := launch.Prepare(ctx, opts.Argv)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Command: command, ledger: opts.Ledger}
	s.homeErr = explain(s.makeHome(ctx))

	engineOpts := engine.Options{
		Ledger: opts.Ledger, FileBackends: opts.FileBackends, Observer: opts.Telemetry.Attempted, Only: append(policy.Set{}, opts.policies()...),
		OnlyWatched:  opts.Watches.Behaviors(),
		Deliver:      cmp.Or(opts.Screen, &screen.Screen{}).Before(finding.Counted(opts.Telemetry, opts.Deliver), func(string) *policy.Pod { return &policy.Pod{} }),
		CanaryCgroup: func() (cgroup.Group, error) { return s.home.Child("canary"), s.homeErr },
	}
	if s.guardian != nil {
		engineOpts.Hold = s.guardian.Hold
	}
	s.Engine = engine.New(engineOpts)
	rules := root.Arm(opts.policies())
	s.warnings = rules.Warnings
	subject := engine.SubjectOptions{
		Name: Subject, Cgroup: s.group(), CgroupErr: s.homeErr, Root: root, Rules: rules, Watches: opts.Watches,
		Mark: func(armed *bpf.Subject) error { return markLauncher(armed, command.PID()) },
		PrivateMounts: func() (int, error) {
			ctx, cancel := context.WithTimeout(ctx, stepTimeout)
			defer cancel()
			return command.Unshare(ctx)
		},
	}
	s.subject = s.Engine.Add(subject)
	engine.NoteUnusable(s.ledger, Subject, rules.Policies)
	s.unfollow = s.follow(ctx, opts, subject)

	runCtx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- s.Engine.Run(runCtx) }()
	s.stop = func() error {
		cancel()
		return <-ended
	}
	return s, nil
}

// markLauncher keeps what the launcher does from being taken for the command's.
func markLauncher(armed *bpf.Subject, pid int) error {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) {
		return nil // it has ended
	} else if err != nil {
		return fmt.Errorf("open the command's process: %w", err)
	}
	defer unix.Close(pidfd)
	return armed.MarkLauncher(pidfd)
}

func (s *Sandbox) group() cgroup.Group { return s.home.Child(Subject) }

// makeHome works below this process's own cgroup, so the command keeps its limits and its owner.
func (s *Sandbox) makeHome(ctx context.Context) error {
	own, err := cgroup.Own()
	if err != nil {
		return err
	}
	s.home = own.Child(fmt.Sprintf("sightline-%d-%s", os.Getpid(), strings.ToLower(rand.Text()[:6])))
	if s.guardian, err = launch.Guard(ctx, s.home); err != nil {
		return err
	}
	if err := s.home.Create(); err != nil {
		return err
	}
	if err := s.group().Create(); err != nil {
		return err
	}
	if err := s.group().Add(s.Command.PID()); err != nil {
		return fmt.Errorf("move the command to its cgroup: %w", err)
	}
	return nil
}

// explain gives a failure to make the cgroup its reason.
func explain(err error) error {
	switch {
	case errors.Is(err, cgroup.ErrNotMounted):
		return coverage.Cause{Reason: coverage.KernelUnsupported, Message: err.Error()}
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		if missing := host.CheckCapabilities(true); missing != nil {
			return missing
		}
		return coverage.Cause{Reason: coverage.PermissionDenied, Message: err.Error()}
	}
	return err
}

// Warnings tell of rules that cover less than they seem to. They are safe to print.
func (s *Sandbox) Warnings() []string { return s.warnings }

// Start runs the command. From here on, what is not covered is a gap.
func (s *Sandbox) Start(ctx context.Context) error {
	s.ledger.Start(Subject, time.Now())
	return s.Command.Start(ctx)
}

// Sweep kills the processes that the command left behind, and reports whether there were any.
func (s *Sandbox) Sweep(ctx context.Context) (bool, error) {
	if s.homeErr != nil {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	running := s.group().Running()
	return running, s.group().Kill(ctx)
}

// Close kills whatever still runs, closes the books, and leaves nothing behind.
func (s *Sandbox) Close(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	s.Command.Close()
	_, err := s.Sweep(ctx)
	s.unfollow()
	err = errors.Join(err, s.Engine.Finish(ctx, s.subject), s.stop())
	if s.guardian != nil {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		err = errors.Join(err, s.home.Remove(ctx))
		s.guardian.Close()
	}
	return err
}
