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
	// aliveFile has a line for each time of a stamp. It is rewritten in place, which needs no free space.
	aliveFile   = "alive"
	stampLayout = "2006-01-02T15:04:05.000000Z"
)

// stamp is the interval that the journal tells of. It is kept apart so that it outlasts damage to that.
type stamp struct{ alive, first time.Time }

func newStamp(state *State, alive time.Time) stamp {
	s := stamp{alive, alive}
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
func (s stamp) owed() time.Time { return instant.First(s.first, s.alive) }

// readStamp gives zero for a time that is missing or damaged.
func (j *Journal) readStamp() (s stamp) {
	content, _ := os.ReadFile(j.file(aliveFile))
	alive, first, _ := strings.Cut(strings.TrimSpace(string(content)), "\n")
	s.alive, _ = time.Parse(stampLayout, alive)
	s.first, _ = time.Parse(stampLayout, first)
	return s
}

func (j *Journal) writeStamp(s stamp) error {
	file, err := os.OpenFile(j.file(aliveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	n, err := file.WriteString(s.alive.UTC().Format(stampLayout) + "\n" + s.first.UTC().Format(stampLayout) + "\n")
	return errors.Join(err, file.Truncate(int64(n)), file.Close())
}

// made returns when the folder was made or, on a file system that cannot tell, when the node was started.
func (j *Journal) made() time.Time {
	var stat unix.Statx_t
	if unix.Statx(int(j.folder.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 || stat.Btime.Sec == 0 {
		return time.Now().Add(-host.Uptime())
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
