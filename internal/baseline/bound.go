package baseline

import (
	"maps"
	"slices"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

// The bounds, in bytes of JSON. Together with the gaps they stay under the 1.5 MiB of an object in etcd.
const (
	openRoom    = 512 << 10
	programRoom = 96 << 10
	lineRoom    = 192 << 10
	peerRoom    = 96 << 10
	wordRoom    = 48 << 10 // for each behavior

	// maxLines is how many command lines one program keeps.
	maxLines = 64

	// entryCost and wordCost are for what stands around the text.
	entryCost = 48
	wordCost  = 3
)

// weigh returns at least the bytes that a text takes in JSON.
func weigh(s string) (size int) {
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			size += len(`\u0000`)
		} else {
			size++
		}
	}
	return size
}

// room is what is left of a bound.
type room int

func (r *room) take(size int) bool {
	if size > int(*r) {
		return false
	}
	*r -= room(size)
	return true
}

func openCost(at place, flags finding.OpenFlags) int {
	return weigh(at.text) + entryCost/2 + len(`"truncate",`)*len(flags.Names())
}

func (s *set) opensFit() bool {
	left := room(openRoom)
	for at, flags := range s.opens.all() {
		if !left.take(openCost(at, flags)) {
			return false
		}
	}
	return true
}

// trim drops what does not fit, and notes that. It goes in sorted order, so that the result does not
// depend on what came first.
func (s *set) trim() {
	fits := func(behavior coverage.Behavior, left *room, size int) bool {
		if left.take(size) {
			return true
		}
		s.overflowed[behavior] = true
		return false
	}

	opens, left := newTable[finding.OpenFlags](), room(openRoom)
	for _, patterns := range []bool{true, false} {
		for at, flags := range s.opens.all() {
			if at.pattern == patterns && fits(coverage.Open, &left, openCost(at, flags)) {
				opens.put(at, flags)
			}
		}
	}
	s.opens = opens

	execs, left := newTable[program](), room(programRoom)
	var kept []*runs
	for at, p := range s.execs.all() {
		for _, applet := range slices.Sorted(maps.Keys(p)) {
			if fits(coverage.Exec, &left, weigh(at.text)+weigh(applet)+entryCost) {
				programAt(execs, at)[applet], kept = p[applet], append(kept, p[applet])
			}
		}
	}
	s.execs = execs
	trimLines(kept)

	left = peerRoom
	for _, p := range slices.SortedFunc(maps.Keys(s.peers), peer.compare) {
		if !fits(coverage.Network, &left, weigh(p.name)+len(p.address.String())+entryCost) {
			delete(s.peers, p)
		}
	}
	for behavior, words := range s.words {
		left = wordRoom
		for _, w := range slices.Sorted(maps.Keys(words)) {
			if !fits(behavior, &left, weigh(w)+wordCost) {
				delete(words, w)
			}
		}
	}
}

// trimLines lets the programs take turns, so that one with many command lines does not crowd out the rest.
func trimLines(all []*runs) {
	sorted := make([][]string, len(all))
	for i, r := range all {
		sorted[i], r.lines = slices.Sorted(maps.Keys(r.lines)), map[string]bool{}
	}
	left := room(lineRoom)
	for turn := range maxLines {
		for i, r := range all {
			if turn < len(sorted[i]) && left.take(weigh(sorted[i][turn])+2*wordCost) {
				r.lines[sorted[i][turn]] = true
			}
		}
	}
	for i, r := range all {
		r.more = r.more || len(r.lines) < len(sorted[i])
	}
}
