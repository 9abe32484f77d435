package integrity

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// scope is the paths that are watched. It is never changed.
type scope struct {
	// roots are resolved, and none is below another.
	roots   []string
	exclude []string
}

func newScope(roots, exclude []string) *scope {
	s := &scope{exclude: exclude}
	for _, root := range slices.Sorted(slices.Values(roots)) {
		if s.rootOf(root) == "" {
			s.roots = append(s.roots, root)
		}
	}
	return s
}

// within reports whether file is folder, or is below it.
func within(file, folder string) bool {
	rest, ok := strings.CutPrefix(file, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}

// upwards yields a path and then each folder above it.
func upwards(file string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(file) && file != "/" {
			file = file[:max(strings.LastIndexByte(file, '/'), 1)]
		}
	}
}

func (s *scope) rootOf(file string) string {
	for _, root := range s.roots {
		if within(file, root) {
			return root
		}
	}
	return ""
}

func (s *scope) has(file string) bool {
	root := s.rootOf(file)
	if root == "" {
		return false
	}
	for step := range upwards(file) {
		if step == root {
			break
		}
		if s.excludes(step) {
			return false
		}
	}
	return true
}

// excludes looks at a path alone, and not at the folders above it.
func (s *scope) excludes(file string) bool {
	return slices.ContainsFunc(s.exclude, func(pattern string) bool {
		subject := file
		if !path.IsAbs(pattern) {
			subject = path.Base(file)
		}
		matches, _ := path.Match(pattern, subject) // Options.Check has seen the pattern
		return matches
	})
}

// leadsTo reports whether a path is a root, or a folder above one.
func (s *scope) leadsTo(file string) bool {
	return slices.ContainsFunc(s.roots, func(root string) bool { return within(root, file) })
}
