package baseline

import (
	"strings"

	"github.com/sightline-runtime/sightline/internal/finding"
)

const (
	// crowd is how many names in a folder make it a pattern, and tightCrowd how many do where the opens
	// would not fit otherwise.
	crowd      = 50
	tightCrowd = 8
)

// settle collapses the set and keeps it within its bounds. Settling it again changes nothing.
func (s *set) settle(stable map[string]bool) {
	s.execs = varyExecs(s.execs, stable)
	s.opens = gather(varyOpens(s.opens, stable), crowd)
	if !s.opensFit() {
		s.opens = gather(s.opens, tightCrowd)
	}
	s.trim()
}

// varyExecs never makes a pattern of a folder: having run many of its programs says nothing of the rest.
func varyExecs(execs table[program], stable map[string]bool) table[program] {
	varied := newTable[program]()
	for at, p := range execs.all() {
		programAt(varied, at.varied(0, stable)).add(p)
	}
	return varied
}

func (p place) varied(flags finding.OpenFlags, stable map[string]bool) place {
	if p.pattern {
		return p
	}
	pattern := vary(p.text, flags, stable)
	return place{pattern, pattern != p.text}
}

func varyOpens(opens table[finding.OpenFlags], stable map[string]bool) table[finding.OpenFlags] {
	varied := newTable[finding.OpenFlags]()
	for at, flags := range opens.all() {
		addFlags(varied, at.varied(flags, stable), flags)
	}
	// A file that was made under a varying name may be read only after its entry has become a pattern.
	for file, flags := range varied.paths {
		for pattern, known := range varied.covering(file) {
			if known&finding.Create != 0 && !strings.HasSuffix(pattern, allBelow) {
				varied.patterns[pattern] |= flags &^ finding.Create
			}
		}
	}
	return varied
}

// gather gives each crowded folder a pattern, with the flags that a crowd of its names have had, and
// drops the entries that patterns cover.
func gather(opens table[finding.OpenFlags], least int) table[finding.OpenFlags] {
	folders := map[string]map[string]finding.OpenFlags{}
	for at, flags := range opens.all() {
		if !at.collapsible() {
			continue
		}
		for file := strings.TrimSuffix(at.text, allBelow); file != ""; file = parent(file) {
			if folders[parent(file)] == nil {
				folders[parent(file)] = map[string]finding.OpenFlags{}
			}
			folders[parent(file)][file] |= flags
		}
	}
	for folder, names := range folders {
		if flags := commonFlags(names, least); flags != 0 && !exposes(folder+allBelow) {
			addFlags(opens, place{folder + allBelow, true}, flags)
		}
	}

	kept := newTable[finding.OpenFlags]()
	for at, flags := range opens.all() {
		if !redundant(opens, at, flags) {
			kept.put(at, flags)
		}
	}
	return kept
}

func commonFlags(names map[string]finding.OpenFlags, least int) (common finding.OpenFlags) {
	if len(names) < least {
		return 0
	}
	for flag := finding.Read; flag&finding.AllFlags != 0; flag <<= 1 {
		count := 0
		for _, flags := range names {
			if flags&flag != 0 {
				count++
			}
		}
		if count >= least {
			common |= flag
		}
	}
	return common
}

// redundant reports whether other patterns cover all that an entry does.
func redundant(opens table[finding.OpenFlags], at place, flags finding.OpenFlags) bool {
	if !at.pattern {
		return (&set{opens: opens}).coveredOpen(at.text, flags)
	}
	for folder := parent(strings.TrimSuffix(at.text, allBelow)); folder != ""; folder = parent(folder) {
		if known, found := opens.patterns[folder+allBelow]; found {
			if flags &^= known; flags == 0 {
				return true
			}
		}
	}
	return false
}
