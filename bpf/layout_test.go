package bpf

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// describeLayout gives a line for each part of a set of pins that the next process reads.
func describeLayout(t *testing.T) (lines []string) {
	spec, err := loadC()
	if err != nil {
		t.Fatal(err)
	}
	for _, hooks := range []Hooks{LSM, FmodRet, Cgroup, Protocols, DNS} {
		for _, name := range hooks.programs() {
			lines = append(lines, fmt.Sprintf("link %s of %s", name, hooks))
		}
	}
	for _, name := range append(adoptedMaps(), "subjects", "tallies", "tables") {
		m := spec.Maps[name]
		if m.InnerMap != nil {
			lines = append(lines, fmt.Sprintf("map %s: %s, shelves %d", name, m.Type, m.MaxEntries))
			m = m.InnerMap
		}
		lines = append(lines, fmt.Sprintf("map %s: %s, key %d, value %d, entries %d, flags %#x", name, m.Type, m.KeySize, m.ValueSize, m.MaxEntries, m.Flags))
		lines = slices.Concat(lines, describeFields("map "+name+" key", m.Key, 0), describeFields("map "+name+" value", m.Value, 0))
	}
	return lines
}

func describeFields(path string, of btf.Type, offset uint32) (lines []string) {
	fields, ok := btf.As[*btf.Struct](of)
	if !ok {
		size, _ := btf.Sizeof(of)
		return []string{fmt.Sprintf("%s: %d bytes at %d", path, size, offset)}
	}
	for _, field := range fields.Members {
		if !strings.HasPrefix(field.Name, "pad") {
			lines = append(lines, describeFields(path+"."+field.Name, field.Type, offset+field.Offset.Bytes())...)
		}
	}
	return lines
}

// The samples stand for the pins on users' nodes, and must never be changed. A change that fails this
// test needs a new layout, a sample of that, and a way to read these.
func TestEveryLayoutIsReadWhole(t *testing.T) {
	lines := describeLayout(t)
	// TestEarlierSetsAreReadInEitherLayout reads these.
	plain := []string{
		"map tallies: Array, key 4, value 616, entries 2048, flags 0x0", "map tables: Array, key 4, value 1944, entries 2048, flags 0x0",
	}
	for name, also := range map[string][]string{"v3": plain, layout: nil} {
		sample, err := os.ReadFile("testdata/layout-" + name + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(sample)) {
			if line = strings.TrimSpace(line); !slices.Contains(lines, line) && !slices.Contains(also, line) {
				t.Errorf("%s has, and the present layout lacks: %s", name, line)
			}
		}
	}
}
