package policyfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/internal/text"
)

const stdinName = "<stdin>"

// Load reads the policies and rules in paths. A path is a file, a pipe, a folder, or "-"
// for stdin. It carries on after a problem, so that [Bundle.Err] has them all.
func Load(paths []string, stdin io.Reader) Bundle {
	l := loader{names: map[string]claim{}}
	for i, path := range paths {
		switch {
		case slices.Contains(paths[:i], path):
		case path == "-":
			l.read(stdinName, stdin)
		default:
			l.loadPath(path)
		}
	}
	return l.finish()
}

// LoadFolder is [Load] for one folder, which may hold nothing. A problem's file is the folder itself,
// or the folder's path with a slash and a name.
func LoadFolder(folder string) Bundle {
	l := loader{names: map[string]claim{}, mayBeEmpty: true}
	l.loadFolder(folder)
	return l.finish()
}

func (l *loader) finish() Bundle {
	// One file may be all comments, but input with no document at all is more
	// likely the output of a command that failed.
	for _, name := range l.blank {
		if l.documents == 0 && !l.mayBeEmpty {
			l.failFile(name, "holds no document; expected a RuntimePolicy or a DetectionRule")
		} else {
			l.note(Position{File: name}, "", "skipped: holds no document")
		}
	}
	l.noteIdleAllowLists()
	return l.bundle
}

// loader gathers the result of one call to [Load].
type loader struct {
	bundle     Bundle
	files      []fs.FileInfo    // regular files already read
	names      map[string]claim // who first had each name
	layouts    []layout         // for each of bundle.Policies
	documents  int              // of any kind
	blank      []string         // files without a document
	mayBeEmpty bool
}

func (l *loader) fail(at Position, field, format string, args ...any) {
	l.bundle.Errors = append(l.bundle.Errors, Problem{at, field, fmt.Sprintf(format, args...)})
}

func (l *loader) note(at Position, field, format string, args ...any) {
	l.bundle.Notes = append(l.bundle.Notes, Problem{at, field, fmt.Sprintf(format, args...)})
}

func (l *loader) failFile(name, message string) { l.fail(Position{File: name}, "", "%s", message) }

func (l *loader) failIO(name string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.failFile(name, "cannot be read: "+text.Safe(err.Error()))
}

func (l *loader) loadPath(path string) {
	switch info, err := os.Stat(path); {
	case err != nil:
		l.failIO(path, err)
	case info.IsDir():
		l.loadFolder(path)
	default:
		l.loadFile(path, info)
	}
}

// loadFolder follows links and passes over hidden names. A mounted ConfigMap
// is links into a hidden folder, so each of its files is read once.
func (l *loader) loadFolder(folder string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		l.failIO(folder, err)
		return
	}
	found := false
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		// filepath.Join would fold a ".." that follows a symbolic link.
		path := strings.TrimRight(folder, "/") + "/" + entry.Name()
		info, err := os.Stat(path)
		if err == nil && info.IsDir() {
			l.note(Position{File: path}, "", "skipped: a folder within a folder is read only if it is named too")
			continue
		}
		if !slices.Contains([]string{".yaml", ".yml", ".json"}, extension(path)) {
			continue
		}
		found = true
		switch {
		case err != nil:
			l.failIO(path, err)
		case !info.Mode().IsRegular():
			l.failFile(path, "is not a regular file; a pipe or a device is read only if it is named")
		default:
			l.loadFile(path, info)
		}
	}
	if !found && !l.mayBeEmpty {
		l.failFile(folder, "holds no *.yaml, *.yml or *.json file")
	}
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

func (l *loader) loadFile(path string, info fs.FileInfo) {
	if info.Mode().IsRegular() {
		if slices.ContainsFunc(l.files, func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }) {
			return
		}
		l.files = append(l.files, info)
	}
	f, err := os.Open(path)
	if err != nil {
		l.failIO(path, err)
		return
	}
	defer f.Close()
	l.read(path, f)
}

func (l *loader) read(name string, r io.Reader) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		l.failIO(name, err)
		return
	}
	if len(data) > maxFileSize {
		l.failFile(name, fmt.Sprintf("is larger than the limit of %d MiB; split it into several files", maxFileSize>>20))
		return
	}

	firstError, firstNote := len(l.bundle.Errors), len(l.bundle.Notes)
	documents, faults := parse(data, extension(name))
	if len(documents) == 0 && len(faults) == 0 {
		l.blank = append(l.blank, name)
	}
	l.documents += len(documents)
	f := file{loader: l, name: name}
	for _, document := range documents {
		f.loadDocument(document, "", typeMeta{})
	}
	for _, fault := range faults {
		l.fail(Position{name, fault.line}, fault.field, "%s", fault.message)
	}
	l.bundle.Errors = arrange(l.bundle.Errors, firstError, "errors")
	l.bundle.Notes = arrange(l.bundle.Notes, firstNote, "notes")
}

// arrange sorts the problems of the last file, which start at first, by line,
// and replaces those beyond the limit with a count.
func arrange(problems []Problem, first int, noun string) []Problem {
	own := problems[first:]
	slices.SortStableFunc(own, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if len(own) <= maxProblems {
		return problems
	}
	rest := Problem{Position: own[maxProblems].Position}
	rest.Message = fmt.Sprintf("further %s are not shown: %d from here on", noun, len(own)-maxProblems)
	return append(problems[:first+maxProblems], rest)
}
