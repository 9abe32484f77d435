package baseline

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
)

// set is a content in the form in which it is added to and searched.
type set struct {
	execs table[program]
	opens table[finding.OpenFlags]
	peers map[peer]bool
	// words has the targets of syscall, capability, ingress and dns, as [text.Exact] gives them.
	words      map[coverage.Behavior]map[string]bool
	overflowed map[coverage.Behavior]bool
}

type peer struct {
	name    string
	address netip.AddrPort
}

func peerOf(flow finding.Flow) peer {
	return peer{text.Exact(flow.Domain), netip.AddrPortFrom(flow.Peer.Addr().Unmap(), flow.Peer.Port())}
}

func (p peer) compare(other peer) int {
	return cmp.Or(cmp.Compare(p.name, other.name), p.address.Compare(other.address))
}

// wordLists returns the lists of a content that hold plain words.
func wordLists(c *v1alpha1.BaselineContent) map[coverage.Behavior]*[]string {
	return map[coverage.Behavior]*[]string{
		coverage.Syscall: &c.Syscalls, coverage.Capability: &c.Capabilities, coverage.Ingress: &c.Ingress, coverage.DNS: &c.Names,
	}
}

// newSet returns the union of some contents. What is not valid in them is left out, and so is not known.
func newSet(contents ...v1alpha1.BaselineContent) *set {
	s := &set{
		execs: newTable[program](), opens: newTable[finding.OpenFlags](), peers: map[peer]bool{},
		words: map[coverage.Behavior]map[string]bool{}, overflowed: map[coverage.Behavior]bool{},
	}
	for behavior := range wordLists(&v1alpha1.BaselineContent{}) {
		s.words[behavior] = map[string]bool{}
	}
	for _, c := range contents {
		s.add(c)
	}
	return s
}

func (s *set) add(c v1alpha1.BaselineContent) {
	for _, exec := range c.Execs {
		if checkPath(exec.BaselinePath) != nil {
			continue
		}
		r := programAt(s.execs, placeOf(exec.BaselinePath)).runsAs(exec.As)
		r.more = r.more || exec.MoreArgs
		for _, args := range exec.Args {
			r.lines[strings.Join(args, "\x00")] = true
		}
	}
	for _, open := range c.Opens {
		if flags, err := finding.ParseOpenFlags(open.Flags); err == nil && checkPath(open.BaselinePath) == nil {
			addFlags(s.opens, placeOf(open.BaselinePath), flags)
		}
	}
	for _, stored := range c.Egress {
		if p, err := parsePeer(stored); err == nil {
			s.peers[p] = true
		}
	}
	for behavior, words := range wordLists(&c) {
		for _, w := range *words {
			s.words[behavior][w] = true
		}
	}
	for _, behavior := range c.Overflowed {
		s.overflowed[behavior] = true
	}
}

func programAt(execs table[program], at place) program {
	if execs.get(at) == nil {
		execs.put(at, program{})
	}
	return execs.get(at)
}

func addFlags(opens table[finding.OpenFlags], at place, flags finding.OpenFlags) {
	opens.put(at, opens.get(at)|flags)
}

// opened reports whether each of some flags is among those of an entry that covers a path. A path
// that has an entry of its own takes one lookup.
func (s *set) opened(file string, flags finding.OpenFlags) bool {
	known, found := s.opens.paths[file]
	return found && flags&^known == 0 || s.coveredOpen(file, flags&^known)
}

func (s *set) coveredOpen(file string, flags finding.OpenFlags) bool {
	for _, known := range s.opens.covering(file) {
		if flags &^= known; flags == 0 {
			return true
		}
	}
	return false
}

// ran reports whether some entry that covers a path passes a test.
func (s *set) ran(file string, test func(program) bool) bool {
	if p, found := s.execs.paths[file]; found && test(p) {
		return true
	}
	for _, p := range s.execs.covering(file) {
		if test(p) {
			return true
		}
	}
	return false
}

func (s *set) content() (c v1alpha1.BaselineContent) {
	for at, p := range s.execs.all() {
		for _, applet := range slices.Sorted(maps.Keys(p)) {
			exec := v1alpha1.BaselineExec{BaselinePath: at.stored(), As: applet, MoreArgs: p[applet].more}
			for _, line := range slices.Sorted(maps.Keys(p[applet].lines)) {
				exec.Args = append(exec.Args, strings.Split(line, "\x00"))
			}
			c.Execs = append(c.Execs, exec)
		}
	}
	for at, flags := range s.opens.all() {
		c.Opens = append(c.Opens, v1alpha1.BaselineOpen{BaselinePath: at.stored(), Flags: flags.Names()})
	}
	for _, p := range slices.SortedFunc(maps.Keys(s.peers), peer.compare) {
		c.Egress = append(c.Egress, v1alpha1.BaselinePeer{Name: p.name, Address: p.address.Addr().String(), Port: int32(p.address.Port())})
	}
	for behavior, words := range wordLists(&c) {
		*words = slices.Sorted(maps.Keys(s.words[behavior]))
	}
	c.Overflowed = slices.Sorted(maps.Keys(s.overflowed))
	return c
}
