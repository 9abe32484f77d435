// Package rootfs resolves the paths in rules as a subject's own processes would, since the kernel
// matches a file by the path that it ends up at.
package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

// Root is the folder that a subject sees as /.
type Root string

// Resolve follows every link in file without leaving the root. What does not exist is taken as it is.
func (r Root) Resolve(file string) (string, error) {
	joined, err := securejoin.SecureJoin(string(r), file)
	if err != nil {
		return "", err
	}
	return path.Join("/", strings.TrimPrefix(joined, string(r))), nil
}

// Host returns where this process finds a resolved path.
func (r Root) Host(resolved string) string { return filepath.Join(string(r), resolved) }

// Exists reports whether there is a file at a resolved path.
func (r Root) Exists(resolved string) bool {
	_, err := os.Lstat(r.Host(resolved))
	return err == nil
}

// Armed is a set of policies with its paths resolved.
type Armed struct {
	Policies policy.Set
	// Links gives, for the text of each Applet rule, the link that the policy named.
	Links map[string]string
	// Warnings tell of rules that cover less than they seem to. They are safe to print.
	Warnings []string
}

// Arm resolves the paths of every rule, and expands the names that are expected by the search list.
func (r Root) Arm(policies policy.Set) Armed {
	a := arming{root: r, Armed: Armed{Links: map[string]string{}}, folders: map[string]string{}, linkNames: map[string]map[string][]string{}}
	a.search = sync.OnceValue(r.searchList)
	for _, p := range policies {
		a.policy = p.Name
		p.Open.Deny, p.Open.Allow = a.values(p.Open.Deny, false), a.values(p.Open.Allow, false)
		p.Exec.Deny, p.Exec.Allow = a.values(p.Exec.Deny, true), a.values(p.Exec.Allow, true)
		p.Open.Except, p.Exec.Except = a.exceptions(p.Open.Except, false), a.exceptions(p.Exec.Except, true)
		p.DNS = a.expand(p.DNS)
		a.Policies = append(a.Policies, p)
	}
	return a.Armed
}

// AsWritten arms policies for a subject whose files cannot be looked at: no link is followed.
func AsWritten(policies policy.Set) Armed { return Root("/proc/self/nothing").Arm(policies) }

type arming struct {
	Armed
	root      Root
	policy    string
	search    func() []string
	folders   map[string]string              // where each leads
	linkNames map[string]map[string][]string // by folder, then by the file that the links lead to
}

func (a *arming) warn(value policy.Path, warning string) {
	a.Warnings = append(a.Warnings, fmt.Sprintf("policy %s: %s %s", a.policy, text.Safe(value.String()), warning))
}

func (a *arming) values(values []policy.Path, exec bool) (armed []policy.Path) {
	for _, value := range values {
		if value.Form == policy.Named {
			armed = append(armed, value)
		} else {
			armed = append(armed, a.value(value, exec)...)
		}
	}
	return armed
}

func (a *arming) exceptions(exceptions []policy.Exception[policy.Path], exec bool) (armed []policy.Exception[policy.Path]) {
	for _, e := range exceptions {
		e.Values = a.values(e.Values, exec)
		armed = append(armed, e)
	}
	return armed
}

// value gives the file that a rule leads to, and also the place of its last link, in case a file
// is put there later.
func (a *arming) value(value policy.Path, exec bool) []policy.Path {
	// What is below /proc/self is this process's here, and in a container's procfs it is nobody's.
	if a.root != "/" && strings.HasPrefix(value.Text+"/", "/proc/self/") {
		return []policy.Path{value}
	}
	folder, file, err := a.resolve(value.Text)
	if err != nil {
		// A path that is too long to look up cannot be a link either.
		if !errors.Is(err, syscall.ENAMETOOLONG) {
			a.warn(value, "is matched as it is written, since it cannot be resolved: "+text.Safe(err.Error()))
		}
		return []policy.Path{{Form: value.Form, Text: policy.Canonical(value.Text, 0)}}
	}

	link := path.Join(folder, path.Base(value.Text))
	armed := []policy.Path{{Form: value.Form, Text: canonical(link, value.Form)}}
	isProgram := exec && value.Form == policy.Exact
	switch {
	case isProgram && a.isApplet(link, file):
		applet := path.Join(canonical(file, value.Form), path.Base(link))
		a.Links[applet] = armed[0].Text
		a.warn(value, fmt.Sprintf("is one name of the multi-call binary %s, which has other names; the rule matches this name alone", text.Safe(file)))
		return append(armed, policy.Path{Form: policy.Applet, Text: applet})
	case isProgram && a.hasHardLinks(file):
		a.warn(value, "has other names (hard links); the rule matches this name alone")
	}
	if file != link {
		armed = append(armed, policy.Path{Form: value.Form, Text: canonical(file, value.Form)})
	}
	return armed
}

// resolve returns where a path's folder leads, and where the path does. Many rules have the same folder.
func (a *arming) resolve(written string) (folder, file string, err error) {
	folder, known := a.folders[path.Dir(written)]
	if !known {
		if folder, err = a.root.Resolve(path.Dir(written)); err != nil {
			return "", "", err
		}
		a.folders[path.Dir(written)] = folder
	}
	file = path.Join(folder, path.Base(written))
	if info, err := os.Lstat(a.root.Host(file)); err == nil && info.Mode()&fs.ModeSymlink == 0 || errors.Is(err, fs.ErrNotExist) {
		return folder, file, nil
	}
	file, err = a.root.Resolve(written)
	return folder, file, err
}

// canonical also undoes what resolving did to /proc/self, which led to this process.
func canonical(file string, form policy.Form) string {
	if form == policy.Below {
		return path.Clean(policy.Canonical(file+"/", os.Getpid()))
	}
	return policy.Canonical(file, os.Getpid())
}

func (a *arming) hasHardLinks(file string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(a.root.Host(file), &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Nlink > 1
}
