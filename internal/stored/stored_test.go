package stored

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestAFailedReplaceChangesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	write := func(content string, then error) error {
		return Replace(path, func(file *os.File) error {
			_, err := file.WriteString(content)
			return errors.Join(err, then)
		})
	}
	if first, second := write("whole", nil), write("half", os.ErrClosed); first != nil || !errors.Is(second, os.ErrClosed) {
		t.Fatalf("the writes gave %v and %v", first, second)
	}
	left, _ := filepath.Glob(path + "*")
	if content, err := os.ReadFile(path); string(content) != "whole" || len(left) != 1 {
		t.Errorf("the file holds %q (%v), and the folder %v", content, err, left)
	}
}

func TestTheLatestFewAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	for i := range maxSetAside + 2 {
		if err := os.WriteFile(path, []byte(strconv.Itoa(i)), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := SetAside("the state", path, os.ErrInvalid); !errors.Is(err, os.ErrInvalid) || !strings.Contains(err.Error(), "is now "+path+".2") {
			t.Fatalf("SetAside gave %v", err)
		}
	}
	var kept []byte
	names, _ := filepath.Glob(path + "*")
	for _, name := range names {
		content, _ := os.ReadFile(name)
		kept = append(kept, content...)
	}
	if string(kept) != "234" {
		t.Errorf("the files %v hold %q", names, kept)
	}
}

func TestNameVersion(t *testing.T) {
	for name, want := range map[string]int{"a.v1.json": 1, "a.b.v12.json": 12, "a.v2": 0, "a.json": 0, "a.v-1.json": 0, "a.v2.json.new": 0} {
		if got := NameVersion(name, ".json"); got != want {
			t.Errorf("%s has version %d, want %d", name, got, want)
		}
	}
}
