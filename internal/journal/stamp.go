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
	// aliveFile has a line for each time of a stamp, then one with the time of the boot by the same clock,
	// and one with the boot's id. It is rewritten in place, which needs no free space.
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

// readStamp gives zero for a time that is missing or damaged. If the clock has been set back since the
// stamp was written, so are its times, and back says by how much.
func (j *Journal) readStamp() (s stamp, back time.Duration) {
	content, _ := os.ReadFile(j.file(aliveFile))
	var lines [4]string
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
	return stamp{read(lines[0]), read(lines[1])}, back
}

func booted() time.Time { return time.Now().Round(0).Add(-host.Uptime()) }

func (j *Journal) writeStamp(s stamp) error {
	file, err := os.OpenFile(j.file(aliveFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	var content strings.Builder
	for _, t := range []time.Time{instant.Redate(s.alive, time.Time{}), instant.Redate(s.first, time.Time{}), booted()} {
		content.WriteString(t.UTC().Format(stampLayout) + "\n")
	}
	n, err := file.WriteString(content.String() + host.BootID() + "\n")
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
