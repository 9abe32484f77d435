// Package run is `sightline run` and `sightline learn`: one command under policy, with no cluster.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/feed"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/launch"
	"github.com/sightline-runtime/sightline/internal/policyfile"
	"github.com/sightline-runtime/sightline/internal/report"
	"github.com/sightline-runtime/sightline/internal/sandbox"
	"github.com/sightline-runtime/sightline/internal/screen"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/watch"
)

// The exit statuses that are not the command's.
const (
	// StatusGap is for a command that succeeded with a gap, under RequireCoverage.
	StatusGap = 123
	// StatusFailed is for a command that was not started, and for a report or a baseline that could not be written.
	StatusFailed = 125
)

// Options are the command line's.
type Options struct {
	Policies []string
	// Baseline is the file of one to report departures from.
	Baseline string
	// Learn is the file to write the command's baseline to. Merge keeps what is in it.
	Learn           string
	Merge           bool
	Report          string
	Sinks           string
	MetricsAddr     string
	AllowGaps       bool
	RequireCoverage bool
	AllowLinkLocal  bool
	FileBackends    []string
	Argv            []string
	Version         string
	Stdin           io.Reader
	Stdout, Stderr  io.Writer
}

type run struct {
	Options
	ledger    *coverage.Ledger
	screen    *screen.Screen
	telemetry *instruments
	watches   watch.Set
	// lesson is nil unless the command is being learned.
	lesson *lesson
}

// Run runs the command and returns the status to exit with. It prints its own errors.
func Run(ctx context.Context, opts Options) int {
	r := run{Options: opts, ledger: coverage.New(coverage.Options{}), screen: &screen.Screen{}}
	status, err := r.run(ctx)
	if err != nil {
		r.say("%s", text.Safe(err.Error()))
	}
	return status
}

func (r run) say(format, detail string) { fmt.Fprintf(r.Stderr, "sightline: "+format+"\n", detail) }

func (r run) run(ctx context.Context) (int, error) {
	instruments, flush, err := r.startTelemetry(ctx)
	if err != nil {
		return StatusFailed, err
	}
	defer flush()
	r.telemetry = instruments

	bundle, ok := r.loadPolicies()
	if !ok {
		return StatusFailed, nil
	}
	if r.lesson, err = r.newLesson(); err != nil {
		return StatusFailed, err
	}
	if r.watches, err = r.planWatches(bundle); err != nil {
		return StatusFailed, err
	}
	drain, err := r.startSinks(ctx)
	if err != nil {
		return StatusFailed, err
	}
	defer drain()
	// The file is emptied now: a bad path stops the run early, and an old report cannot pass for this one.
	reportFile, err := r.createReport()
	if err != nil {
		return StatusFailed, err
	}
	defer reportFile.Close()
	// Signals are not caught yet, so one ends a slow fetch.
	followed, err := r.fetchPolicies(ctx, bundle)
	if err != nil {
		return StatusFailed, err
	}

	live := report.NewLive(r.Stderr)
	findings := report.NewFindings(live.Announce)
	status, ran, err := r.supervise(ctx, followed, findings, drain)
	drain()

	r.telemetry.passGaps()
	reporting := time.Now()
	result := report.New(r.ledger, findings.All())
	r.reportUndelivered(&result)
	if err != nil && !ran {
		result.Coverage.State = coverage.Worst(result.Coverage.State, coverage.Unknown)
	}
	if status == 0 && r.RequireCoverage && result.Coverage.State != coverage.Covered {
		status = StatusGap
	}
	learned, learnErr := r.lesson.finish(r.ledger, err)
	if learnErr != nil {
		status, err = cmp.Or(status, StatusFailed), errors.Join(err, learnErr)
	}
	result.ExitCode = status
	var writeErr error
	if reportFile != nil {
		if writeErr = errors.Join(result.WriteJSON(reportFile), reportFile.Close()); writeErr != nil {
			status, err = cmp.Or(status, StatusFailed), errors.Join(err, fmt.Errorf("write report: %w", writeErr))
		}
	}
	r.telemetry.Reported(cmp.Or(r.Report, "summary"), reporting, writeErr)

	if skipped := live.Close(); skipped > 0 {
		r.say("%s findings came too fast to be shown", strconv.Itoa(skipped))
	}
	r.tellScreened(followed)
	r.tellFailedRules(bundle)
	switch {
	case !ran && len(result.Coverage.Gaps) == 0:
	case r.lesson != nil:
		result.WriteCoverage(r.Stderr)
		r.tellLearned(learned)
	default:
		result.WriteSummary(r.Stderr)
	}
	return status, err
}

func (r run) loadPolicies() (policyfile.Bundle, bool) {
	began := time.Now()
	bundle := policyfile.Load(r.Policies, r.Stdin)
	for _, p := range bundle.Policies {
		r.telemetry.Compiled(p.Name, 0, began, nil)
		r.telemetry.Policies(func(string) bool { return true }, finding.Kinds(p))
	}
	if len(bundle.Errors) > 0 {
		r.telemetry.Compiled("", 0, began, errors.New(bundle.Errors[0].String()))
	}
	for _, problem := range slices.Concat(bundle.Notes, bundle.Errors) {
		r.say("%s", problem.String())
	}
	if len(bundle.Errors) == 0 && len(r.Policies) > 0 && len(bundle.Policies)+len(bundle.Rules) == 0 {
		r.say("no RuntimePolicy or DetectionRule in %s", text.Words(r.Policies))
		return bundle, false
	}
	return bundle, len(bundle.Errors) == 0
}

func (r run) createReport() (*os.File, error) {
	if r.Report == "" {
		return nil, nil
	}
	if err := r.spare(r.Report, report.Check); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(r.Report, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return nil, fmt.Errorf("create report: %w", err)
	}
	return file, nil
}

// supervise covers the command from before its start until all of its processes are gone.
func (r run) supervise(ctx context.Context, followed []*feed.Policy, findings *report.Findings, drain func()) (status int, ran bool, err error) {
	stopMetrics, err := r.serveMetrics(ctx)
	if err != nil {
		return StatusFailed, false, err
	}
	defer func() { err = errors.Join(err, stopMetrics()) }()

	signals, err := launch.Catch(ctx)
	if err != nil {
		return StatusFailed, false, err
	}
	defer signals.Close()
	defer drain() // while a signal still cannot end this process

	box, err := sandbox.Open(ctx, sandbox.Options{
		Ledger: r.ledger, Followed: followed, Screen: r.screen, Watches: r.watches, Argv: r.Argv, FileBackends: r.FileBackends,
		Deliver: r.withSinks(findings.Add), Telemetry: r.telemetry.Provider,
	})
	if err != nil {
		return StatusFailed, false, err
	}
	defer func() { err = errors.Join(err, box.Close(ctx)) }()
	r.telemetry.box.Store(box)
	// Printing must not stop or end this process. The command's own signals are settled by now.
	signal.Ignore(syscall.SIGTTOU, syscall.SIGPIPE)

	for _, warning := range box.Warnings() {
		r.say("warning: %s", warning)
	}
	arming := time.Now()
	status, err = r.getReady(ctx, box, signals)
	if r.telemetry.Attached(sandbox.Subject, arming); err != nil {
		return status, false, err
	}
	status, err = r.execute(ctx, box, signals)
	return status, true, err
}

// getReady takes the first round, and returns an error if the command must not start.
func (r run) getReady(ctx context.Context, box *sandbox.Sandbox, signals *launch.Signals) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	interrupt := make(chan syscall.Signal, 1)
	go func() {
		defer cancel()
		interrupt <- signals.Interrupt(ctx)
	}()
	err := box.Engine.Round(ctx)
	cancel()
	if caught := <-interrupt; caught != 0 {
		return launch.SignalStatus(caught), fmt.Errorf("the command was not started: %s", caught)
	}
	if err != nil {
		return StatusFailed, err
	}

	var unenforced []string
	var causes []coverage.Cause
	for _, status := range r.ledger.Status() {
		if status.State == coverage.Covered || status.State == coverage.Degraded {
			continue
		}
		if status.Key.Kind == coverage.Enforcement {
			unenforced = append(unenforced, string(status.Key.Behavior))
		}
		for _, gap := range status.Open {
			if !slices.Contains(causes, gap.Cause) {
				causes = append(causes, gap.Cause)
			}
		}
	}
	if len(unenforced) > 0 && !r.AllowGaps {
		return StatusFailed, fmt.Errorf("the command was not started, since the rules for %s cannot be enforced; --allow-gaps starts it anyway",
			strings.Join(unenforced, ", "))
	}
	for _, cause := range causes {
		r.say("warning: starting with a gap, %s", string(cause.Reason)+": "+text.Safe(cause.Message))
	}
	return 0, nil
}

func (r run) execute(ctx context.Context, box *sandbox.Sandbox, signals *launch.Signals) (int, error) {
	forwardCtx, stopForwarding := context.WithCancel(ctx)
	var forwarding sync.WaitGroup
	forwarding.Go(func() { signals.Forward(forwardCtx, box.Command) })

	starting := time.Now()
	if err := box.Start(ctx); err != nil {
		r.say("cannot run %s", text.Safe(r.Argv[0])+": "+text.Safe(err.Error()))
	} else if r.lesson != nil {
		r.lesson.start = starting
	}
	stopFollowing := r.telemetry.followGaps(ctx)
	status, err := box.Command.Wait()
	stopFollowing()
	stopForwarding()
	forwarding.Wait()
	if err != nil {
		return StatusFailed, err
	}

	swept, err := box.Sweep(ctx)
	if swept {
		r.say("killed the processes that %s left running", text.Safe(r.Argv[0]))
	}
	return status, errors.Join(err, box.Engine.Round(ctx))
}
