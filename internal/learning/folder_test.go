package learning

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/lab/fixture"
)

// The samples, a Completed baseline and a share, stand for what users have on their nodes, and must never be changed.
func TestVersion1OpensWhole(t *testing.T) {
	const samples = "testdata/v1"
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(samples)); err != nil {
		t.Fatal(err)
	}
	records, err := folder(dir).load()
	if err != nil || len(records) != 2 {
		t.Fatalf("%d records were read, with the error %v", len(records), err)
	}
	for _, r := range records {
		encoded, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		fixture.Whole(t, filepath.Join(samples, baseline.Name(r.subject())+".v1.json"), encoded)
	}
}

func TestALaterVersionIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	later := filepath.Join(dir, webName()+".v2.json")
	if err := os.WriteFile(later, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	records, err := folder(dir).load()
	if _, statErr := os.Stat(later); statErr != nil || len(records) > 0 || !strings.Contains(fmt.Sprint(err), "format version 2") {
		t.Errorf("%d records were read, with the error %v, and the file gives %v", len(records), err, statErr)
	}
}
