package launch

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// passedOn leaves out those that were ignored at start, as under nohup: catching one would undo
// that for the command too.
func passedOn() []os.Signal {
	return slices.DeleteFunc([]os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH,
	}, signal.Ignored)
}

// Signals catches the signals that are meant for the command.
//
// The command shares this process's group, so the terminal and job control treat it as they would
// without us. A signal to the group, such as Ctrl-C, has then reached it already, and one to this
// process alone has not. Go does not say who sent a signal, so a witness in the group tells them apart.
type Signals struct {
	caught  chan os.Signal
	witness *witness
}

// Catch starts catching signals.
func Catch(ctx context.Context) (*Signals, error) {
	s := &Signals{caught: make(chan os.Signal, 16)}
	signal.Notify(s.caught, passedOn()...)
	var err error
	if s.witness, err = startWitness(ctx); err != nil {
		signal.Stop(s.caught)
		return nil, err
	}
	return s, nil
}

// Interrupt waits for a signal that would end a process, and returns 0 if the context ends first.
func (s *Signals) Interrupt(ctx context.Context) syscall.Signal {
	for {
		select {
		case caught := <-s.caught:
			if number, ok := caught.(syscall.Signal); ok && number != unix.SIGWINCH {
				return number
			}
		case <-ctx.Done():
			return 0
		}
	}
}

// Forward passes on each signal that the command has not had, until the context ends.
func (s *Signals) Forward(ctx context.Context, command *Command) {
	wait := s.witness.listen(ctx)
	defer wait()
	for {
		select {
		case caught := <-s.caught:
			number, _ := caught.(syscall.Signal)
			group, _ := unix.Getpgid(command.PID())
			if !s.witness.had(number) || group != unix.Getpgrp() {
				_ = command.process.Signal(number) // fails only if it has ended
			}
		case number, open := <-s.witness.echoes:
			s.witness.note(number, open)
		case <-ctx.Done():
			return
		}
	}
}

// Close ends the witness. Signals stay caught, so a late one cannot cut the report short.
func (s *Signals) Close() { s.witness.Stop() }
