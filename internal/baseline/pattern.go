package baseline

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/text"
)

// The wildcards of a pattern.
const (
	anyNumber = "<n>"
	anyLetter = '?'
	allBelow  = "/**"
)

// place is a path or a pattern.
type place struct {
	text    string
	pattern bool
}

func placeOf(p v1alpha1.BaselinePath) place {
	return place{text.Original(cmp.Or(p.Pattern, p.Path)), p.Pattern != ""}
}

func (p place) stored() v1alpha1.BaselinePath {
	if p.pattern {
		return v1alpha1.BaselinePath{Pattern: text.Exact(p.text)}
	}
	return v1alpha1.BaselinePath{Path: text.Exact(p.text)}
}

// collapsible reports whether a pattern can be made of the place. Wildcards have no escape, so a
// path that holds one stays as it is.
func (p place) collapsible() bool {
	return p.pattern || strings.HasPrefix(p.text, "/") && firstWildcard(p.text) < 0
}

func firstWildcard(s string) int {
	at := strings.IndexAny(s, "?*")
	if number := strings.Index(s, anyNumber); number >= 0 && (at < 0 || number < at) {
		return number
	}
	return at
}

// fixedFolder returns the deepest folder of a pattern that has no wildcard. The root is "".
func fixedFolder(pattern string) string {
	if at := firstWildcard(pattern); at >= 0 {
		pattern = pattern[:at]
	}
	return parent(pattern)
}

func parent(file string) string { return file[:max(strings.LastIndexByte(file, '/'), 0)] }

func base(file string) string { return file[strings.LastIndexByte(file, '/')+1:] }

// matches takes time in proportion to the pattern, since a number takes all the digits there are.
func matches(pattern, file string) bool {
	pattern, below := strings.CutSuffix(pattern, allBelow)
	for pattern != "" {
		if file == "" {
			return false
		}
		if pattern[0] == anyNumber[0] && strings.HasPrefix(pattern, anyNumber) {
			if !isDigit(file[0]) {
				return false
			}
			pattern, file = pattern[len(anyNumber):], strings.TrimLeft(file, digits)
			continue
		}
		if pattern[0] == anyLetter && !isWord(file[0]) || pattern[0] != anyLetter && pattern[0] != file[0] {
			return false
		}
		pattern, file = pattern[1:], file[1:]
	}
	return file == "" || below && file[0] == '/'
}

const digits = "0123456789"

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
func isUpper(c byte) bool { return c >= 'A' && c <= 'Z' }
func isLower(c byte) bool { return c >= 'a' && c <= 'z' }
func isWord(c byte) bool  { return isDigit(c) || isUpper(c) || isLower(c) || c == '_' }

// table holds a value for each of some places.
type table[V any] struct {
	paths, patterns map[string]V
	// byFolder has the patterns under their fixed folder, so that a path is matched against few of them.
	byFolder map[string][]string
}

func newTable[V any]() table[V] {
	return table[V]{map[string]V{}, map[string]V{}, map[string][]string{}}
}

func (t table[V]) get(p place) V {
	if p.pattern {
		return t.patterns[p.text]
	}
	return t.paths[p.text]
}

func (t table[V]) put(p place, value V) {
	if !p.pattern {
		t.paths[p.text] = value
		return
	}
	if _, known := t.patterns[p.text]; !known {
		folder := fixedFolder(p.text)
		t.byFolder[folder] = append(t.byFolder[folder], p.text)
	}
	t.patterns[p.text] = value
}

// all yields the places in order.
func (t table[V]) all() iter.Seq2[place, V] {
	return func(yield func(place, V) bool) {
		texts := slices.AppendSeq(slices.Collect(maps.Keys(t.paths)), maps.Keys(t.patterns))
		slices.Sort(texts)
		for _, s := range slices.Compact(texts) {
			if value, ok := t.paths[s]; ok && !yield(place{s, false}, value) {
				return
			}
			if value, ok := t.patterns[s]; ok && !yield(place{s, true}, value) {
				return
			}
		}
	}
}

// covering yields the patterns that cover a path. None covers a sensitive one, whoever wrote it.
func (t table[V]) covering(file string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for folder := file; ; folder = parent(folder) {
			for _, pattern := range t.byFolder[folder] {
				if matches(pattern, file) && (sensitive(file) || !yield(pattern, t.patterns[pattern])) {
					return
				}
			}
			if folder == "" {
				return
			}
		}
	}
}
