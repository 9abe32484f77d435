package integrity

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/sightline-runtime/sightline/internal/rootfs"
)

// layout is what can change with no event: where the folders' paths lead, and what is mounted there.
type layout struct {
	// roots has the resolved path of each folder.
	roots []string
	// landmarks has a line for each folder that exists, and for each mount in one.
	landmarks []string
}

func (l layout) equal(other layout) bool {
	return slices.Equal(l.roots, other.roots) && slices.Equal(l.landmarks, other.landmarks)
}

func readLayout(root rootfs.Root, t *tree, folders, exclude []string) (l layout, _ error) {
	for _, folder := range folders {
		resolved, err := root.Resolve(folder)
		if err != nil {
			resolved = folder // a loop of links leads to no folder, and the walk reports any other error
		}
		l.roots = append(l.roots, resolved)
		if n, err := t.find(resolved); err == nil {
			l.landmarks = append(l.landmarks, fmt.Sprintf("%q %v %d", resolved, n.on.Fsid, n.ID))
			n.close()
		}
	}

	table, err := os.Open(filepath.Join(filepath.Dir(string(root)), "mountinfo"))
	if err != nil {
		return l, fmt.Errorf("read the host's mounts: %w", err)
	}
	defer table.Close()
	watched := newScope(l.roots, exclude)
	mounts, err := mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) { return !watched.has(m.Mountpoint), false })
	if err != nil {
		return l, fmt.Errorf("read the host's mounts: %w", err)
	}
	for _, m := range mounts {
		l.landmarks = append(l.landmarks, fmt.Sprintf("%q %d %d:%d %q", m.Mountpoint, m.ID, m.Major, m.Minor, m.Root))
	}
	return l, nil
}
