package launch

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sightline-runtime/sightline/internal/helper"
)

const (
	// rollCall is a real-time signal, which the kernel hands over after every pending one that is passed
	// on. Its echo shows that the witness has caught up, however long it had to wait for a processor.
	rollCall = syscall.Signal(40)
	// rollCallWait is how long a witness that has been stopped can hold a signal up.
	rollCallWait = 3 * time.Second
	// echoWait allows for a thread of the witness that has taken a signal, and was overtaken by another.
	echoWait = 100 * time.Millisecond
	// echoAge is how long an echo counts once it has been read. It stands for every signal of its kind in
	// that time, since those can merge in the witness and not here.
	echoAge = 500 * time.Millisecond
)

// witness is a process in this one's group, which echoes each signal that it gets.
type witness struct {
	*helper.Process
	echoes chan syscall.Signal // nil once it has gone
	heard  map[syscall.Signal]time.Time
}

func startWitness(ctx context.Context) (*witness, error) {
	process, err := helper.Start(helper.Options{Role: helper.Witness})
	if err != nil {
		return nil, err
	}
	// The first echo says that it is ready. If a signal kills it before then, every signal is passed on.
	_, _, _ = helper.Receive[syscall.Signal](ctx, process.Conn)
	return &witness{Process: process, heard: map[syscall.Signal]time.Time{}}, nil
}

// listen feeds echoes until the context ends, or the witness does.
func (w *witness) listen(ctx context.Context) (wait func()) {
	echoes := make(chan syscall.Signal)
	w.echoes = echoes
	go func() {
		defer close(echoes)
		for {
			number, _, err := helper.Receive[syscall.Signal](ctx, w.Conn)
			if err != nil {
				return
			}
			echoes <- number
		}
	}()
	return func() {
		for open := true; open; {
			_, open = <-echoes
		}
	}
}

// note takes what was received from echoes.
func (w *witness) note(number syscall.Signal, open bool) {
	if !open {
		w.echoes = nil
		return
	}
	w.heard[number] = time.Now()
}

// had reports whether the witness got a signal that this process has just caught.
func (w *witness) had(number syscall.Signal) bool {
	now := time.Now()
	oldest := now.Add(-echoAge)
	if w.heard[number].Before(oldest) {
		_ = w.Signal(rollCall) // fails only if it has gone, which ends the wait
		w.await(rollCall, now, rollCallWait)
	}
	return w.await(number, oldest, echoWait)
}

// await reports whether an echo has been read since a moment, or is within a limit.
func (w *witness) await(number syscall.Signal, since time.Time, limit time.Duration) bool {
	for timeout := time.After(limit); w.heard[number].Before(since); {
		if w.echoes == nil {
			return false
		}
		select {
		case echo, open := <-w.echoes:
			w.note(echo, open)
		case <-timeout:
			return false
		}
	}
	return true
}

// WitnessMain is the witness process.
func WitnessMain(parent helper.Conn, _ []string) error {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, append(passedOn(), rollCall)...)
	go func() {
		for next := syscall.Signal(0); helper.Send(parent, next) == nil; {
			next, _ = (<-caught).(syscall.Signal)
		}
	}()
	_, _, err := helper.Receive[bool](context.Background(), parent)
	return err
}
