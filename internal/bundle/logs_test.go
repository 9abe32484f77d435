package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyTheProgramsOwnLinesAreKept(t *testing.T) {
	kept := []string{
		`time=2026-01-01T00:00:00Z level=WARN msg="attach failed"`,
		`{"time":"2026-01-01T00:00:00Z","level":"INFO","msg":"started"}`,
		`E0101 00:00:00.000000 1 reflector.go:1] failed to list`,
		`sightline: lock the state folder: busy`,
		`panic: nil map`,
		`Thu Jan  1 00:00:00 2026 -> ERROR: Can't open file or directory`,
		`LibClamAV Error: cli_loaddbdir: No supported database files found`,
		`goroutine 1 [running]:`,
		`main.(*agent).run(0xc000012345, {0x1, 0x2?})`,
	}
	withheld := []string{
		`{"policy":"p","target":"/hunter2","process":{"args":["hunter2"]}}`,
		`{"policy":"p","target":"/hunter2"}`,
		`{"level":"INFO","msg":"finding","args":["hunter2"]}`,
		`-phunter2"]}}`,
		`Thu Jan  1 00:00:00 2026 -> /hunter2: Some.Signature FOUND`,
		`time=1 level=INFO ` + strings.Repeat("time=1 level=INFO hunter2 ", maxLogLine),
	}
	got, err := filterLog(strings.NewReader(strings.Join(append(withheld, kept...), "\n")))
	want := "# 6 findings and unrecognised lines are withheld, and 0 earlier lines left out\n" + strings.Join(kept, "\n") + "\n"
	if err != nil || string(got) != want {
		t.Errorf("got %v:\n%.2000s", err, got)
	}
}

func TestALogIsCutAtItsStartAndOutlivesAnError(t *testing.T) {
	var log strings.Builder
	for i := range maxKeptLines + 3 {
		fmt.Fprintf(&log, "time=%d level=INFO\n", i)
	}
	got, err := filterLog(io.MultiReader(strings.NewReader(log.String()), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if !errors.Is(err, io.ErrUnexpectedEOF) || !strings.Contains(string(got), "3 earlier lines left out\ntime=3 ") {
		t.Errorf("got %v:\n%.200s", err, got)
	}
}

func FuzzScrubKeepsJSONWhole(f *testing.F) {
	for _, seed := range []string{
		"get https://user:hunter2@host.example/hunter2?a=hunter2#hunter2: refused", "Authorization: Bearer hunter2", `--password=hunter2 "x"`,
		"ACCESS_TOKEN=hunter2", "eyJhunter2.hunter2.hunter2",
	} {
		if got := scrub(seed); strings.Contains(got, "hunter2") {
			f.Errorf("%s is left as %s", seed, got)
		}
		f.Add(seed)
	}
	f.Add("a\nhttp://b\ttoken=\\\x1b://\u2028://c/d")
	f.Fuzz(func(t *testing.T, message string) {
		encoded, err := json.Marshal([]string{message, "next"})
		if err != nil {
			t.Fatal(err)
		}
		var decoded []string
		if err := json.Unmarshal([]byte(scrub(string(encoded))), &decoded); err != nil || len(decoded) != 2 || decoded[1] != "next" {
			t.Errorf("%s became %q, %v", encoded, decoded, err)
		}
	})
}
