package standalone

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/journal"
)

func TestOnlyALiveAgentIsBelieved(t *testing.T) {
	m := &machine{}
	m.State = t.TempDir()
	check := func(age time.Duration, state coverage.State, reason coverage.Reason) {
		t.Helper()
		m.writeStatus(&Status{
			Version: statusVersion, Host: "one\x1b[2J", State: coverage.Covered, Proved: time.Now().Add(-age),
			Behaviors: []Behavior{{Behavior: coverage.Open, Kind: coverage.Observation, State: coverage.Covered}},
		})
		got, err := ReadStatus(t.Context(), m.State)
		must(t, err)
		var shown strings.Builder
		got.WriteText(&shown)
		if got.State != state || got.Reason != reason || strings.Count(shown.String(), string(state)) != 2 || strings.Contains(shown.String(), "\x1b") {
			t.Errorf("after %v, want %s %s:\n%s", age, state, reason, &shown)
		}
	}

	check(0, coverage.Unknown, coverage.AgentDown)
	locked, err := journal.Open(t.Context(), m.State)
	must(t, err)
	defer locked.Close()
	check(0, coverage.Covered, "")
	check(staleAfter+time.Second, coverage.Unknown, coverage.ReportStale)
	check(-time.Hour, coverage.Unknown, coverage.ReportStale)
}

func TestAStatusThatCannotBeRead(t *testing.T) {
	for content, want := range map[string]string{
		"":                               "no standalone agent",
		`{"version": 1, "state": "Cov`:   "damaged",
		`{"state": "Covered"}`:           "damaged",
		`{"version": 2, "state": ["x"]}`: "format version 2",
	} {
		state := t.TempDir()
		if content != "" {
			must(t, os.WriteFile(filepath.Join(state, statusFile), []byte(content), 0o600))
		}
		if _, err := ReadStatus(t.Context(), state); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestOldGapsGoButNoOpenOne(t *testing.T) {
	gaps := []coverage.Gap{{Start: minute(0)}}
	for i := 2 * maxClosedGaps; i > 0; i-- {
		gaps = append(gaps, coverage.Gap{Start: minute(i), End: minute(i)})
	}
	got := newest(gaps)
	if len(got) != maxClosedGaps || !got[0].End.IsZero() || !got[1].Start.Equal(minute(maxClosedGaps+2)) {
		t.Errorf("got %d gaps, the first %+v", len(got), got[:2])
	}
}
