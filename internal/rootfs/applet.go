package rootfs

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/policy"
)

// maxFolderEntries bounds the search for a binary's other names.
const maxFolderEntries = 20000

// isApplet reports whether link is one name of a multi-call binary, and not just another name for
// one program, as sh is for dash. A binary is multi-call if it is a well-known one, or if two links
// near it have names that are unlike its own.
func (a *arming) isApplet(link, file string) bool {
	name, binary := path.Base(link), path.Base(file)
	if name == binary {
		return false
	}
	if policy.IsMultiCall(file) {
		return true
	}

	isUnlike := func(name string) bool { return !strings.Contains(binary, name) && !strings.Contains(name, binary) }
	return isUnlike(name) && slices.ContainsFunc(
		slices.Concat(a.linksIn(path.Dir(link))[file], a.linksIn(path.Dir(file))[file]),
		func(other string) bool { return other != name && isUnlike(other) },
	)
}

// linksIn returns the names of the links in a folder, by where they lead. With fewer of them known,
// a rule covers the whole binary, so what cannot be read is left out.
func (a *arming) linksIn(folder string) map[string][]string {
	if names, ok := a.linkNames[folder]; ok {
		return names
	}
	names := map[string][]string{}
	a.linkNames[folder] = names

	dir, err := os.Open(a.root.Host(folder))
	if err != nil {
		return names
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(maxFolderEntries)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		if file, err := a.root.Resolve(path.Join(folder, entry.Name())); err == nil {
			names[file] = append(names[file], entry.Name())
		}
	}
	return names
}
