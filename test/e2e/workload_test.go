//go:build kernel

package e2e

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// operation is something that the command under policy does when a test asks.
type operation interface{ perform() error }

func registerOperations() {
	for _, op := range []operation{
		openFile{}, openDeep{}, openByRing{}, storm{}, runProgram{}, becomeProgram{}, runFromMemory{}, viaCompat{},
		reach{}, ping6{}, serve{}, repeat{}, inChild{}, changeRoot{}, joinCgroup{}, daemon{}, hammer{},
		openWith{}, dropProgram{}, attempt{}, giveAway{}, newName{}, askName{},
	} {
		gob.Register(op)
	}
}

// answer is an error in a form that can be sent. The first one is unasked, and gives the workload's pid.
type answer struct {
	PID     int
	Errno   syscall.Errno
	Message string
}

// serveOperations is the workload. It performs the operations on its standard input until that ends.
func serveOperations([]string) error {
	requests, answers := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for next := (answer{PID: os.Getpid()}); ; {
		if err := answers.Encode(next); err != nil {
			return err
		}
		var op operation
		if err := requests.Decode(&op); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		next = answer{}
		if err := op.perform(); err != nil && !errors.As(err, &next.Errno) {
			next.Message = err.Error()
		}
	}
}

// workload is the other end of serveOperations.
type workload struct {
	pid      int
	input    io.Closer
	requests *gob.Encoder
	answers  *gob.Decoder
}

// startWorkload starts a command that is, or runs, the workload.
func startWorkload(cmd *exec.Cmd) (*workload, error) {
	cmd.Stdout = nil
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	w := &workload{input: input, requests: gob.NewEncoder(input), answers: gob.NewDecoder(output)}
	var greeting answer
	if err := w.answers.Decode(&greeting); err != nil {
		return nil, fmt.Errorf("the workload did not start: %w", err)
	}
	w.pid = greeting.PID
	return w, nil
}

// do returns the errno that an operation failed with. Any other failure is an error without one.
func (w *workload) do(op operation) error {
	var got answer
	err := w.requests.Encode(&op)
	if err == nil {
		err = w.answers.Decode(&got)
	}
	switch {
	case err != nil:
		return errors.New("the workload is gone: " + err.Error())
	case got.Errno != 0:
		return got.Errno
	case got.Message != "":
		return errors.New(got.Message)
	}
	return nil
}

// expect returns an error unless an operation gives want, which is nil for success.
func (w *workload) expect(op operation, want error) error {
	if err := w.do(op); !errors.Is(err, want) {
		return fmt.Errorf("%.300s: got %s, want %s", fmt.Sprintf("%T%+v", op, op), describe(err), describe(want))
	}
	return nil
}

func describe(err error) string {
	if err == nil {
		return "success"
	}
	return fmt.Sprintf("%q", err)
}

// liveRun is a `sightline run` whose command is the workload.
type liveRun struct {
	*invocation
	*workload
}

func (inv *invocation) drive() liveRun {
	inv.t.Helper()
	inv.Args = append(inv.Args, inv.kit.tests(), roleWorkload)
	w, err := startWorkload(inv.Cmd)
	must(inv.t, err)
	return liveRun{inv, w}
}

func (s liveRun) succeeds(op operation) {
	s.t.Helper()
	must(s.t, s.expect(op, nil))
}

func (s liveRun) isRefused(op operation) {
	s.t.Helper()
	must(s.t, s.expect(op, syscall.EPERM))
}

// finish lets the workload end, with status 0.
func (s liveRun) finish() result {
	s.t.Helper()
	must(s.t, s.input.Close())
	r := s.wait()
	if r.rawReport == "" {
		s.t.Fatal("no report was written")
	}
	return r
}
