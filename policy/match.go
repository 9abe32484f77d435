package policy

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Set is the policies that apply to one subject. Its methods are the reference for what the kernel
// decides: each returns the positions of the policies that an operation violates. The operation is
// refused if one of them is in enforce mode.
type Set []Policy

// Open judges an open. The path is resolved and [Canonical]; one with no leading slash stands for a
// file that has none, which only a default deny applies to.
func (s Set) Open(file string) []int {
	return s.violated(func(p Policy) bool {
		return p.Open.violatedBy(func(value Path) bool { return value.matches(file, "") }, false)
	})
}

// Exec judges an exec of a file, given as for Open, that will go by the name invoked.
func (s Set) Exec(file, invoked string) []int {
	return s.violated(func(p Policy) bool {
		return p.Exec.violatedBy(func(value Path) bool { return value.matches(file, invoked) }, false)
	})
}

// Network judges a flow that the subject starts, to a peer whose address it has been given for some
// names. The allow lists of enforcing policies add up.
func (s Set) Network(peer netip.AddrPort, names ...string) []int {
	return violatedTogether(s, func(p Policy) Rules[Network] { return p.Network },
		func(value Network) bool { return value.Matches(peer, names...) })
}

// Protocol judges what a flow speaks. The allow lists of enforcing policies add up.
func (s Set) Protocol(spoken Protocol) []int {
	return violatedTogether(s, func(p Policy) Rules[Protocol] { return p.Protocol },
		func(value Protocol) bool { return value.Matches(spoken) })
}

// DNS judges a question for a name that is in lower case, with no trailing dot.
func (s Set) DNS(name string) []int {
	return s.violated(func(p Policy) bool {
		return p.DNS.violatedBy(func(value Domain) bool { return value.Matches(name) }, false)
	})
}

func violatedTogether[T comparable](s Set, of func(Policy) Rules[T], matches func(T) bool) []int {
	shared := slices.ContainsFunc(s, func(p Policy) bool {
		return p.Enforces() && (of(p).AllowAll || slices.ContainsFunc(of(p).Allow, matches))
	})
	return s.violated(func(p Policy) bool { return of(p).violatedBy(matches, shared && p.Enforces()) })
}

func (s Set) violated(by func(Policy) bool) (positions []int) {
	for i, p := range s {
		if by(p) {
			positions = append(positions, i)
		}
	}
	return positions
}

func (r Rules[T]) violatedBy(matches func(T) bool, allowed bool) bool {
	return slices.ContainsFunc(r.Deny, matches) ||
		r.DefaultDeny && !allowed && !r.AllowAll && !slices.ContainsFunc(r.Allow, matches)
}

func (p Path) matches(file, invoked string) bool {
	if !strings.HasPrefix(file, "/") {
		return false
	}
	switch p.Form {
	case Below:
		rest, ok := strings.CutPrefix(file, p.Text)
		return ok && (p.Text == "/" || rest == "" || rest[0] == '/')
	case Named:
		return file[strings.LastIndexByte(file, '/')+1:] == p.Text
	case Applet:
		return file == path.Dir(p.Text) && invoked == path.Base(p.Text)
	default:
		return file == p.Text
	}
}

var rotatingFolder = regexp.MustCompile(`^\.\.\d{4}(_\d\d){5}\.\d{1,20}$`)

// Canonical returns a resolved path as rules see it: without the kubelet's rotating ..<timestamp>
// folder, and with /proc/<pid> of the calling process as /proc/self. A pid of 0 is no process's.
func Canonical(file string, pid int) string {
	if rest, ok := strings.CutPrefix(file, "/proc/"); ok && pid != 0 {
		if rest, ok = strings.CutPrefix(rest, strconv.Itoa(pid)); ok && (rest == "" || rest[0] == '/') {
			file = "/proc/self" + rest
		}
	}
	if !strings.Contains(file, "/..") {
		return file
	}
	folder, name := path.Split(file)
	return strings.Join(slices.DeleteFunc(strings.Split(folder, "/"), rotatingFolder.MatchString), "/") + name
}
