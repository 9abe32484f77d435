package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sightline-runtime/sightline/internal/lab/fixture"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openSample(t *testing.T) *Journal {
	t.Helper()
	return openCopy(t, "testdata/v1")
}

func openCopy(t *testing.T, sample string) *Journal {
	t.Helper()
	folder := t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS(sample)))
	j, err := Open(t.Context(), folder)
	must(t, err)
	t.Cleanup(j.Close)
	return j
}

func flush(j *Journal) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return j.Run(ctx)
}

// The samples stand for what users have on their nodes, and must never be changed.
func TestVersion1OpensWhole(t *testing.T) {
	for _, sample := range []string{"testdata/v1", "testdata/v1-sensors", "testdata/v1-standalone"} {
		state, reach, err := openCopy(t, sample).Load()
		must(t, err)
		if want := time.Date(2026, 1, 1, 10, 0, 5, 0, time.UTC); reach != (Reach{want, want}) {
			t.Errorf("%s: reach = %v, want %v", sample, reach, want)
		}
		encoded, err := json.Marshal(state)
		must(t, err)
		fixture.Whole(t, filepath.Join(sample, stateFile), encoded)
	}
}

func TestALostJournalOwesAllThatItHeld(t *testing.T) {
	j := openSample(t)
	state, reach, err := j.Load()
	must(t, err)
	for _, damage := range []func(string) error{os.Remove, func(name string) error { return os.Truncate(name, 100) }} {
		must(t, j.Save(&state, reach))
		must(t, flush(j))
		must(t, damage(j.file(stateFile)))
		if _, since, err := j.Load(); err == nil || !since.Alive.Equal(state.Gaps[0].Start) {
			t.Errorf("it accounts up to %v, with the error %v; want the start of its gap, %v", since, err, state.Gaps[0].Start)
		}
	}

	must(t, errors.Join(os.WriteFile(j.file(stateFile), nil, 0o600), os.WriteFile(j.file(aliveFile), nil, 0o600)))
	if _, since, err := j.Load(); err == nil || since.Alive.IsZero() || since.Alive.After(time.Now()) {
		t.Errorf("with both files damaged, it accounts up to %v, with the error %v", since, err)
	}
}

func TestWhatIsSavedIsLoaded(t *testing.T) {
	j := openSample(t)
	state, reach, err := j.Load()
	must(t, err)
	state.Pods[0].Name, state.Alive = "other", reach.Alive.Add(time.Hour)
	saved := Reach{state.Alive, state.Alive.Add(time.Minute)}
	must(t, j.Save(&state, saved))
	must(t, flush(j))
	got, reach, err := j.Load()
	if diff := cmp.Diff(state, got); diff != "" || err != nil || reach != saved {
		t.Errorf("reach = %v, %v; state (-saved +loaded):\n%s", reach, err, diff)
	}

	must(t, os.WriteFile(j.file(aliveFile), []byte("2026-0"), 0o600))
	if _, reach, err := j.Load(); err != nil || reach != (Reach{state.Alive, state.Alive}) {
		t.Errorf("with its time cut short, reach = %v, %v", reach, err)
	}
}

func TestTimeStandsStillWhileTheStateCannotBeStored(t *testing.T) {
	j := openSample(t)
	_, before, _ := j.Load()
	later := Reach{before.Alive.Add(time.Hour), before.Taken.Add(time.Hour)}
	must(t, os.Mkdir(j.file(stateFile+".new"), 0o700))
	must(t, j.Save(&State{}, later))
	if flush(j) == nil || j.Save(&State{}, later) == nil {
		t.Error("the failure was not returned")
	}
	if state, reach, err := j.Load(); err != nil || reach != before || len(state.Gaps) != 1 {
		t.Errorf("the journal holds %d gaps up to %v, %v; want what it held", len(state.Gaps), reach, err)
	}
}

func TestUnreadableJournalIsSetAside(t *testing.T) {
	j := openSample(t)
	for _, c := range []struct{ content, want string }{
		{`{"version":1,"pods":[{"ui`, "unexpected end"},
		{``, "unexpected end"},
		{`{"version":1,"pods":7}`, "cannot unmarshal"},
		{`{"version":2,"pods":7}`, "format version 2"},
	} {
		must(t, os.WriteFile(j.file(stateFile), []byte(c.content), 0o600))
		state, reach, err := j.Load()
		if err == nil || !strings.Contains(err.Error(), c.want) || state.Pods != nil || reach.Alive.IsZero() {
			t.Fatalf("%s gave %+v up to %v, %v", c.content, state, reach, err)
		}
		aside, _ := filepath.Glob(j.file(stateFile + ".2*"))
		if kept, _ := os.ReadFile(aside[len(aside)-1]); string(kept) != c.content || len(aside) > 3 {
			t.Errorf("%d files are set aside, and the last holds %q", len(aside), kept)
		}
	}

	must(t, os.WriteFile(j.file("off"), nil, 0o600))
	must(t, j.Remove())
	if left, _ := os.ReadDir(j.folder.Name()); len(left) != 1 {
		t.Errorf("Remove left %v, want the one file that is not the journal's", left)
	}
}

func TestOnlyOneProcessHasTheFolder(t *testing.T) {
	j := openSample(t)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := Open(ctx, j.folder.Name()); err == nil || !strings.Contains(err.Error(), "another agent") {
		t.Errorf("a second Open gave %v", err)
	}
	time.AfterFunc(10*time.Millisecond, j.Close)
	next, err := Open(t.Context(), j.folder.Name())
	must(t, err)
	next.Close()
}

func FuzzDecode(f *testing.F) {
	sample, err := os.ReadFile("testdata/v1/" + stateFile)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Fuzz(func(t *testing.T, content []byte) {
		if state, err := decode(bytes.NewReader(content)); err == nil && state.Version != version {
			t.Errorf("version %d was read", state.Version)
		}
	})
}

func TestAClockThatWasSetBackLosesNoTime(t *testing.T) {
	j := openSample(t)
	alive := time.Now().Add(time.Hour - time.Minute)
	must(t, j.Save(&State{Gaps: []Gap{{Start: alive.Add(-time.Minute)}}}, Reach{alive, alive.Add(time.Second)}))
	must(t, flush(j))
	stamp, err := os.ReadFile(j.file(aliveFile))
	must(t, err)
	lines := strings.Split(string(stamp), "\n")
	lines[2] = booted().Add(time.Hour).UTC().Format(stampLayout)
	must(t, os.WriteFile(j.file(aliveFile), []byte(strings.Join(lines, "\n")), 0o600))

	state, loaded, err := j.Load()
	must(t, err)
	if back := alive.Sub(loaded.Alive); back < time.Hour || back > time.Hour+2*time.Second {
		t.Errorf("the last sign of life is dated %s earlier, want an hour", back)
	}
	if lag := loaded.Taken.Sub(loaded.Alive); lag != time.Second {
		t.Errorf("the gaps were taken %s after that, want a second", lag)
	}
	if open := loaded.Alive.Sub(state.Gaps[0].Start); open.Round(time.Second) != time.Minute {
		t.Errorf("the gap had been open for %s, want a minute", open)
	}
}
