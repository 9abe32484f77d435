package policy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxNameLen is the kernel's NAME_MAX.
const maxNameLen = 255

const pathForms = `write an exact path, "/dir/**" for all below a folder, or "**/name" for a name in any folder`

// parsePath reads any value of an open or exec rule but "*". The warning is
// empty unless the value looks like a pattern that it is not.
func parsePath(value string) (p Path, warning string, err error) {
	if value == "" {
		return Path{}, "", errors.New("is empty; " + pathForms)
	}
	if strings.Contains(value, "\x00") {
		return Path{}, "", errors.New("holds a NUL byte, which no path can")
	}
	if name, ok := strings.CutPrefix(value, "**/"); ok {
		p, err = parseName(name)
	} else {
		p, err = parseAbsolute(value)
	}
	if err == nil && looksLikeShell(p.Text) {
		warning = "is matched literally: ?, [...] and {...} are not patterns"
	}
	return p, warning, err
}

func parseName(name string) (Path, error) {
	switch {
	case strings.Contains(name, "*"):
		return Path{}, errors.New("has a wildcard that is not supported; " + pathForms)
	case name == "" || name == "." || name == ".." || strings.Contains(name, "/"):
		return Path{}, errors.New(`must have one file name after "**/", such as "**/.env"`)
	case len(name) > maxNameLen:
		return Path{}, fmt.Errorf("has a name of %d bytes; the limit is %d", len(name), maxNameLen)
	}
	return Path{Form: Named, Text: name}, nil
}

func parseAbsolute(value string) (Path, error) {
	form, text := Exact, value
	if strings.HasSuffix(value, "/**") {
		form, text = Below, strings.TrimSuffix(value, "**")
	}
	clean := path.Clean(text)
	switch {
	case strings.HasPrefix(text, "~"):
		return Path{}, errors.New(`starts with "~", which is not expanded; write the home folder out, such as "/root/.ssh/**"`)
	case strings.Contains(text, "*"):
		return Path{}, wildcardError(text)
	case !path.IsAbs(text):
		return Path{}, relativeError(value)
	case slices.Contains(strings.Split(text, "/"), ".."):
		return Path{}, errors.New(`has a ".." component, whose meaning depends on symbolic links; write the path that it leads to`)
	case form == Exact && clean != "/" && (strings.HasSuffix(text, "/") || strings.HasSuffix(text, "/.")):
		return Path{}, fmt.Errorf("has a trailing slash; write %s for the folder and all below it, or %s for the folder alone",
			quote(clean+"/**"), quote(clean))
	case len(clean) > MaxPathLen:
		return Path{}, fmt.Errorf("is %d bytes long; the limit is %d", len(clean), MaxPathLen)
	}
	return Path{Form: form, Text: clean}, nil
}

func wildcardError(text string) error {
	if dir, ok := strings.CutSuffix(text, "/*"); ok && path.IsAbs(text) && !strings.Contains(dir, "*") {
		return fmt.Errorf("has a wildcard that is not supported; write %s for the folder and all below it", quote(dir+"/**"))
	}
	return errors.New("has a wildcard that is not supported; " + pathForms)
}

func relativeError(value string) error {
	if _, err := parseName(value); err == nil {
		return fmt.Errorf(`is a relative path; start it with "/", or write %s for that name in any folder`, quote("**/"+value))
	}
	return errors.New(`is a relative path; start it with "/"`)
}

// looksLikeShell reports whether a shell would expand text. A lone bracket,
// as in /usr/bin/[, is not a pattern.
func looksLikeShell(text string) bool {
	encloses := func(left, right string) bool {
		_, rest, _ := strings.Cut(text, left)
		return strings.Contains(rest, right)
	}
	return strings.Contains(text, "?") || encloses("[", "]") || encloses("{", "}")
}

// IsMultiCall reports whether a file has the name of a well-known binary that is many programs in one.
func IsMultiCall(file string) bool {
	name := path.Base(file)
	return slices.ContainsFunc([]string{"busybox", "toybox", "coreutils", "kmod"}, func(known string) bool {
		return strings.HasPrefix(name, known)
	})
}

// Invoked returns the name that a program was run by, if that is known: argv[0] or, as in `busybox ls`,
// the argument that chooses the applet.
func Invoked(file string, args []string) string {
	switch {
	case len(args) == 0:
		return ""
	case len(args) > 1 && IsMultiCall(file) && IsMultiCall(args[0]):
		return args[1]
	default:
		return args[0]
	}
}
