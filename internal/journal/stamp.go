package journal

import (
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/host"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	// aliveFile has a line each for Alive, first, the time of the boot by the same clock, the boot's id,
	// and Taken. It is rewritten in place, which needs no free space.
	aliveFile   = "alive"
	stampLayout = "2006-01-02T15:04:05.000000Z"
)

// Reach says how far a journal accounts for the node.
type Reach struct {
	// Alive is the time up to which every operation was reported or is in a gap.
	Alive time.Time
	// Taken is when the gaps were read from the ledger. Alive lags behind it while findings wait to be sent.
	Taken time.Time
}

// Past returns the reach as [instant.Past] does a time.
func (r Reach) Past(now time.Time) Reach {
	return Reach{instant.Past(r.Alive, now), instant.Past(r.Taken, now)}
}

// stamp is the interval that the journal tells of. It is kept apart so that it outlasts damage to that.
type stamp struct {
	Reach
	first time.Time
}

func newStamp(state *State, reach Reach) stamp {
	s := stamp{reach, reach.Alive}
	if state == nil {
		return s
	}
	s.first = instant.First(s.first, state.OutOfTouch)
	for _, g := range state.Gaps {
		s.first = instant.First(s.first, g.Start)
	}
	for _, sensor := range state.Sensors {
		s.first = instant.First(s.first, sensor.Behind)
	}
	return s
}

// owed returns since when nothing is known if the journal is lost.
func (s stamp) owed() time.Time { return instant.First(s.first, s.Alive) }

// readStamp gives zero for a time that is missing or damaged. If the clock has been set back since the
// stamp was written, so are its times, and back says by how much.
func (j *Journal) readStamp() (s stamp, back time.Duration) {
	content, _ := os.ReadFile(j.file(aliveFile))
	var lines [5]string
	copy(lines[:], strings.Split(string(content), "\n"))
	if then, err := time.Parse(stampLayout, lines[2]); err == nil && lines[3] == host.BootID() {
		back = instant.SetBack(0, booted().Sub(then))
	}
	read := func(line string) time.Time {
		t, err := time.Parse(stampLayout, line)
		if err != nil {
			return time.Time{}
		}
		return t.Add(-back)
	}
	return stamp{Reach{Alive: read(lines[0]), Taken: read(lines[4])}, read(lines[1])}, back
}

func booted() time.Time { return time.Now().Round(0).Add(-host.Uptime()) }

func (j *Journal) writeStamp(s stamp) error {
	file, err := os.OpenFile(j.file(aliveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	format := func(t time.Time) string { return instant.Redate(t, time.Time{}).UTC().Format(stampLayout) }
	lines := []string{format(s.Alive), format(s.first), format(booted()), host.BootID(), format(s.Taken)}
	n, err := file.WriteString(strings.Join(lines, "\n") + "\n")
	return errors.Join(err, file.Truncate(int64(n)), file.Close())
}

// made returns when the folder was made or, on a file system that cannot tell, when the node was started.
func (j *Journal) made() time.Time {
	var stat unix.Statx_t
	if unix.Statx(int(j.folder.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 || stat.Btime.Sec == 0 {
		return booted()
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
