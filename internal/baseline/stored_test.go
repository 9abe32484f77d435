package baseline

import (
	"encoding/json"
	"testing"

	"github.com/sightline-runtime/sightline/internal/lab/fixture"
)

// The sample stands for the files that users have, and must never be changed.
func TestFormat1OpensWhole(t *testing.T) {
	const file = "testdata/format-1.yaml"
	b, err := Read(file)
	must(t, err)
	encoded, err := json.Marshal(b)
	must(t, err)
	fixture.Whole(t, file, encoded)

	index, err := NewIndex(b)
	must(t, err)
	equal(t, "whether it knows a syscall of the sample", index.UsedSyscall("openat"), true)
}
