package bundle

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	// logLines is how far back a log is read. Most of an agent's lines may be findings.
	logLines     = 20_000
	maxLogLine   = 16 << 10
	maxKeptLines = 2000
	maxLogBytes  = 1 << 20
)

// ownLine matches what Sightline's programs say about themselves: slog's text, klog, a fatal error, and
// the Go runtime's report of a crash. It also matches ClamAV's errors and warnings, but not its matches.
var ownLine = regexp.MustCompile(`^(time=\S+ level=[A-Z]|[IWEF]\d{4} \d\d:|sightline(-controller)?: |panic: |fatal error: |` +
	`([\w :]{24} -> )?(ERROR|WARNING|LibClamAV (Error|Warning)): |` +
	`goroutine \d+ .*:$|created by [\w./()*-]+ |\t\S+\.(go|s):\d+|[\w./()*\[\]-]+\([0-9a-fx{}, ?._]*\)$)`)

// isOwn errs towards no. The kubelet merges standard output into the log, and findings there hold the
// arguments of users' processes. Where it has cut a long one, the pieces may be anywhere.
func isOwn(line []byte) bool {
	if bytes.Contains(line, []byte(`"args":`)) {
		return false
	}
	var record struct{ Level, Msg *string }
	return ownLine.Match(line) || json.Unmarshal(line, &record) == nil && record.Level != nil && record.Msg != nil
}

// filterLog returns the last of the program's own lines, and counts the others. After an error, it
// returns what it had read.
func filterLog(log io.Reader) ([]byte, error) {
	var kept []string
	var withheld, dropped, size int
	reader := bufio.NewReaderSize(log, maxLogLine)
	for inLongLine := false; ; {
		line, more, err := reader.ReadLine()
		switch {
		case err != nil:
			header := fmt.Sprintf("# %d findings and unrecognised lines are withheld, and %d earlier lines left out\n", withheld, dropped)
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return []byte(header + strings.Join(kept, "")), err
		case inLongLine || len(line) == 0:
		case more || !isOwn(line):
			withheld++
		default:
			safe := text.Lines(scrub(string(line))) + "\n"
			kept, size = append(kept, safe), size+len(safe)
		}
		for len(kept) > maxKeptLines || size > maxLogBytes {
			size, dropped = size-len(kept[0]), dropped+1
			kept = slices.Delete(kept, 0, 1)
		}
		inLongLine = more
	}
}
