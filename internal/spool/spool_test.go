package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, limit int64) *Spool {
	t.Helper()
	s, err := Open(dir, limit)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func add(t *testing.T, s *Spool, records string) {
	t.Helper()
	all := bytes.Fields([]byte(records))
	if n, err := s.Append(all); err != nil || n != len(all) {
		t.Fatalf("appended %d of %d: %v", n, len(all), err)
	}
}

func take(t *testing.T, s *Spool, most int, want string, damaged int) {
	t.Helper()
	b, err := s.Oldest(most)
	must(t, err)
	if got := string(bytes.Join(b.Records, []byte(" "))); got != want || b.Damaged != damaged {
		t.Fatalf("got %q and %d damaged, want %q and %d", got, b.Damaged, want, damaged)
	}
	must(t, s.Remove(b))
}

func TestOrderSurvivesReopening(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 1<<20)
	for i := range 20 {
		add(t, s, fmt.Sprint("a", i, " b", i))
	}
	take(t, s, 1, "a0 b0", 0)
	take(t, s, 5, "a1 b1 a2 b2", 0)
	_, err := s.Oldest(2) // read, and never delivered
	must(t, err)
	if _, err := Open(dir, 1<<20); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("a second Open: %v", err)
	}
	s.Close()

	s = open(t, dir, 1<<20)
	add(t, s, "last")
	if s.Len() != 35 {
		t.Errorf("%d records, want 35", s.Len())
	}
	for i := 3; i < 20; i++ {
		take(t, s, 2, fmt.Sprint("a", i, " b", i), 0)
	}
	take(t, s, 100, "last", 0)
	take(t, s, 100, "", 0)
}

func TestSize(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 3*blockSize)
	add(t, s, "small")
	big := slices.Repeat([][]byte{bytes.Repeat([]byte("x"), 1000)}, 20)
	if n, err := s.Append(big); n != 8 || err != nil {
		t.Fatalf("two blocks took %d records: %v", n, err)
	}
	s.Close()
	s = open(t, dir, 3*blockSize)
	if _, err := s.Append(big); !errors.Is(err, ErrFull) {
		t.Fatalf("a full spool: %v", err)
	}
	take(t, s, 1, "small", 0)
	add(t, s, "fits")
}

func TestDamageIsCounted(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 1<<20)
	for _, records := range []string{"a flipped b", "c cut", "gone too", "d"} {
		add(t, s, records)
	}
	files, err := filepath.Glob(dir + "/*")
	must(t, err)
	content, err := os.ReadFile(files[0])
	must(t, err)
	must(t, os.WriteFile(files[0], bytes.Replace(content, []byte("flip"), []byte("flop"), 1), 0o600))
	must(t, os.Truncate(files[1], 22))
	must(t, os.Remove(files[2]))
	take(t, s, 100, "a b c d", 4)

	left, err := filepath.Glob(dir + "/*")
	must(t, err)
	if !slices.EqualFunc(left, files[:2], func(aside, name string) bool { return strings.HasPrefix(aside, name+".2") }) {
		t.Errorf("the folder has %v, want the two damaged files set aside", left)
	}
}

func TestOtherFiles(t *testing.T) {
	dir := t.TempDir()
	kept := []string{"0000000000000000-1.v2", "0000000000000001-0.v1", "1-1.v1", "notes"}
	for _, name := range append([]string{unfinished}, kept...) {
		must(t, os.WriteFile(filepath.Join(dir, name), appendLine(nil, []byte("x")), 0o600))
	}
	s := open(t, dir, 1<<20)
	take(t, s, 100, "", 0)
	if err := s.Later(); err == nil || !strings.Contains(err.Error(), kept[0]+" is left alone") {
		t.Errorf("a later version's file gives %v", err)
	}
	entries, err := os.ReadDir(dir)
	must(t, err)
	if !slices.EqualFunc(entries, kept, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Errorf("the folder has %v, want %v", entries, kept)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("0000000000000000-2.v1", appendLine(appendLine(nil, []byte("{}")), []byte("a b")))
	f.Add("ffffffffffffffff-65536.v1", []byte("00000000 \n\n"))
	f.Fuzz(func(t *testing.T, name string, content []byte) {
		file, ok := parseName(name)
		if !ok {
			file.records = 3
		} else if filepath.Base(name) != name {
			t.Fatalf("%q was taken for a name", name)
		}
		records := parseLines(content, file.records)
		if len(records) > file.records {
			t.Fatalf("%d records in a file of %d", len(records), file.records)
		}
		for _, record := range records {
			if line := appendLine(nil, record); !bytes.Contains(content, line[:len(line)-1]) {
				t.Fatalf("%q was never written", record)
			}
		}
		// Damage costs no record that follows it.
		after := parseLines(appendLine(append(slices.Clone(content), '\n'), []byte("next")), len(content)+1)
		if string(after[len(after)-1]) != "next" {
			t.Fatal("the record after the damage is lost")
		}
	})
}
