package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openSample(t *testing.T) *Journal {
	t.Helper()
	folder := t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS("testdata/v1")))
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

func TestVersion1OpensWhole(t *testing.T) {
	state, alive, err := openSample(t).Load()
	must(t, err)
	if want := time.Date(2026, 1, 1, 10, 0, 5, 0, time.UTC); !alive.Equal(want) {
		t.Errorf("alive = %v, want %v", alive, want)
	}
	sample, err := os.ReadFile("testdata/v1/" + stateFile)
	must(t, err)
	encoded, err := json.Marshal(state)
	must(t, err)
	if diff := cmp.Diff(strings.ReplaceAll(string(sample), "\n", ""), string(encoded)); diff != "" {
		t.Errorf("the state differs from the sample (-sample +state):\n%s", diff)
	}
}

func TestWhatIsSavedIsLoaded(t *testing.T) {
	j := openSample(t)
	state, alive, err := j.Load()
	must(t, err)
	state.Pods[0].Name, state.Alive = "other", alive.Add(time.Hour)
	must(t, j.Save(&state, state.Alive))
	must(t, flush(j))
	got, alive, err := j.Load()
	if diff := cmp.Diff(state, got); diff != "" || err != nil || !alive.Equal(state.Alive) {
		t.Errorf("alive = %v, %v; state (-saved +loaded):\n%s", alive, err, diff)
	}

	must(t, os.WriteFile(j.file(aliveFile), []byte("2026-0"), 0o600))
	if _, alive, err := j.Load(); err != nil || !alive.Equal(state.Alive) {
		t.Errorf("with its time cut short, alive = %v, %v", alive, err)
	}
}

func TestTimeStandsStillWhileTheStateCannotBeStored(t *testing.T) {
	j := openSample(t)
	_, before, _ := j.Load()
	must(t, os.Mkdir(j.file(stateFile+".new"), 0o700))
	must(t, j.Save(&State{}, before.Add(time.Hour)))
	if flush(j) == nil || j.Save(&State{}, before.Add(time.Hour)) == nil {
		t.Error("the failure was not returned")
	}
	if state, alive, err := j.Load(); err != nil || !alive.Equal(before) || len(state.Gaps) != 1 {
		t.Errorf("the journal holds %d gaps up to %v, %v; want what it held", len(state.Gaps), alive, err)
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
		state, alive, err := j.Load()
		if err == nil || !strings.Contains(err.Error(), c.want) || state.Pods != nil || alive.IsZero() {
			t.Fatalf("%s gave %+v up to %v, %v", c.content, state, alive, err)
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
