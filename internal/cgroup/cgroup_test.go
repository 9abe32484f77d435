package cgroup

import (
	"os"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestLocate(t *testing.T) {
	for name, c := range map[string]struct {
		membership, root, point string
		want                    Group
	}{
		"unified":              {"0::/user.slice/a b\n", "/", "/sys/fs/cgroup", "/sys/fs/cgroup/user.slice/a b"},
		"hybrid":               {"1:cpu:/x\n0::/\n", "/", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/unified"},
		"mount of a subtree":   {"0::/pods/a/b\n", "/pods/a", "/c", "/c/b"},
		"mount of a neighbour": {"0::/pods/ab\n", "/pods/a", "/c", ""},
		"outside a namespace":  {"0::/../x\n", "/", "/c", ""},
		"version 1 alone":      {"1:cpu:/x\n", "/", "/c", ""},
	} {
		got, err := locate(c.membership, []*mountinfo.Info{{Root: c.root, Mountpoint: c.point}})
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestACgroupThatCannotBeReadMayBeRunning(t *testing.T) {
	g := Group(t.TempDir())
	if g.Child("gone").Running() {
		t.Error("one that has gone is running")
	}
	if err := os.WriteFile(g.file("cgroup.procs"), nil, 0o600); err != nil || g.Running() {
		t.Errorf("an empty one is running, or: %v", err)
	}
	if err := os.MkdirAll(g.Child("below").file("cgroup.procs"), 0o700); err != nil || !g.Running() {
		t.Errorf("one with a list that cannot be read is taken for empty, or: %v", err)
	}
}
