package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/lab/fixture"
)

// storedSample stands for the reports that users have, and must never be changed.
const storedSample = "testdata/version-1.json"

func TestVersion1OpensWhole(t *testing.T) {
	sample, readErr := os.ReadFile(storedSample)
	var r Report
	decodeErr := json.Unmarshal(sample, &r)
	encoded, err := json.Marshal(r)
	if err := errors.Join(readErr, decodeErr, err, Check(bytes.NewReader(sample))); err != nil {
		t.Fatal(err)
	}
	fixture.Whole(t, storedSample, encoded)
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	for content, want := range map[string]string{
		`{"version": 2, "findings": 7}`: "a later release wrote it",
		`{"version": 1, "findi`:         "not a whole report",
		`{}`:                            "no format version",
		`notes`:                         "not a whole report",
	} {
		if err := Check(strings.NewReader(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", content, err, want)
		}
	}
}
