package integrity

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	readSize = 64 << 10
	// largestEvent has three handles and two names.
	largestEvent = 1 << 10
	// rest follows a read that had nothing of interest. The kernel meanwhile merges the repeated writes
	// to files that merely share a file system with the folders.
	rest = 10 * time.Millisecond
)

// reader turns events into bursts. It touches no watched file, so no hash or scan keeps it from a
// process that is about to end.
type reader struct {
	*Sensor
	group *group
	// drained is a time, on both clocks, after which all unread events happened.
	drained time.Time
	uptime  time.Duration
	// actors are those of the current read.
	actors map[uint32]*actor
}

func (r *reader) read(ctx context.Context) error {
	if err := r.group.events.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = r.group.events.SetReadDeadline(time.Now()) // a closed file ends the read too
		close(interrupted)
	})
	defer func() {
		if !stop() {
			<-interrupted
		}
	}()

	for buffer := make([]byte, readSize); ; {
		now, uptime := time.Now(), host.Uptime()
		n, err := r.group.events.Read(buffer)
		if err != nil {
			return err
		}
		events, err := parseEvents(buffer[:n])
		clear(r.actors)
		for _, e := range events {
			r.follow(e)
		}
		if err != nil {
			r.lose(r.drained, coverage.Undecodable, fmt.Sprintf("events of fanotify could not be decoded: %v", err))
		}
		if n <= readSize-largestEvent {
			if r.drained, r.uptime = now, uptime; len(r.actors) == 0 {
				instant.Sleep(ctx, rest)
			}
		}
	}
}

func (r *reader) follow(e event) {
	if e.mask&unix.FAN_Q_OVERFLOW != 0 {
		r.lose(r.drained, coverage.RingFull, "the fanotify queue overflowed")
		return
	}
	watched := r.scope.Load()
	if r.group.hear(e) || watched == nil {
		return
	}
	places, did, isFolder := r.group.places, e.operations(), e.mask&unix.FAN_ONDIR != 0
	matters := func(at place) string {
		if file := places.path(at); file != "" && (watched.has(file) || did&structural != 0 && watched.leadsTo(file)) {
			return file
		}
		return ""
	}
	file, to := matters(e.at), matters(e.to)
	if file == "" && did&^structural != 0 && (e.at.folder != "" || did != attributes) {
		// It may be a watched file under another name. With no name at all, only its link count has changed.
		did &^= structural
		file = matters(place{e.file, "."})
	}
	if file == "" && to == "" {
		if did&write != 0 {
			r.group.noise.hear(e.file)
		} else if did == rename {
			places.drop(e.file, e.at) // or it would seem to come back with a folder that has left
		}
		return
	}

	placed := true
	switch {
	case did == rename && to != "":
		placed = places.put(e.file, e.to)
	// A folder's removal may have been merged with its creation, ahead of the events in it.
	case did == rename, did&remove != 0 && !isFolder:
		places.drop(e.file, e.at)
	case did&create != 0:
		placed = places.put(e.file, e.at)
	}
	if r.actors[e.pid] == nil {
		r.actors[e.pid] = r.describe(e.pid, r.uptime)
	}
	n := notice{file: file, to: to, isFolder: isFolder, part: part{r.actors[e.pid], did}, time: time.Now()}
	n.movesRoot = did&structural != 0 && (file != "" && watched.leadsTo(file) || to != "" && watched.leadsTo(to))
	if !r.queue.add(n) || !placed {
		r.lose(r.drained, coverage.FindingsFull, "more files changed at once than there is room to keep track of")
		return
	}
	r.Ledger.Count(coverage.FileIntegrity, coverage.Events{Observed: 1, Delivered: 1})
}
