// Package stored replaces the files that outlive an agent, and sets aside those that it cannot read.
package stored

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	asideLayout = ".20060102T150405.000000Z"
	asideGlob   = "*.????????T??????.??????Z"
	maxSetAside = 3
)

// DraftSuffix ends the name of what a crash in [Replace] can leave behind.
const DraftSuffix = ".new"

// Replace gives a file new content, all of it or none, that outlasts a loss of power.
func Replace(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path+DraftSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// CheckVersion returns an error unless a file's format version is one from 1 to the latest that is known.
func CheckVersion(found, latest int) error {
	switch {
	case found > latest:
		return fmt.Errorf("a later release wrote it: it has format version %d, and this one reads up to %d", found, latest)
	case found < 1:
		return errors.New("it has no format version")
	}
	return nil
}

// Rename adds the time to a file's name, and returns the new one.
func Rename(path string) (string, error) {
	aside := path + time.Now().UTC().Format(asideLayout)
	return aside, os.Rename(path, aside)
}

// Prune keeps the latest few of the files that [Rename] has left in a folder. One that cannot be
// removed now is tried again the next time.
func Prune(folder string) {
	earlier, _ := fs.Glob(os.DirFS(folder), asideGlob)
	slices.SortFunc(earlier, func(a, b string) int {
		return strings.Compare(a[len(a)-len(asideLayout):], b[len(b)-len(asideLayout):])
	})
	for _, name := range earlier[:max(0, len(earlier)-maxSetAside)] {
		_ = os.Remove(filepath.Join(folder, name))
	}
}

// SetAside renames a file that cannot be read, prunes its folder, and returns an error that says so.
func SetAside(what, path string, cause error) error {
	aside, err := Rename(path)
	if err != nil {
		return fmt.Errorf("%s cannot be read (%w) or set aside: %w", what, cause, err)
	}
	Prune(filepath.Dir(path))
	return fmt.Errorf("%s could not be read, and is now %s: %w", what, aside, cause)
}

// NameVersion returns the format version in a name that ends in ".v", a number and a suffix, or else zero.
func NameVersion(name, suffix string) int {
	name, ok := strings.CutSuffix(name, suffix)
	digits, marked := strings.CutPrefix(filepath.Ext(name), ".v")
	if version, err := strconv.ParseUint(digits, 10, 16); ok && marked && err == nil {
		return int(version)
	}
	return 0
}
