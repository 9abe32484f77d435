package run

import (
	"fmt"
	"io"
	"os"

	"github.com/sightline-runtime/sightline/internal/stored"
	"github.com/sightline-runtime/sightline/internal/text"
)

// spare renames an output file that holds something other than what this release would have written
// there. It leaves alone whatever is not a regular file, such as a link to standard output.
func (r run) spare(path string, check func(io.Reader) error) error {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // if it cannot be looked at, the write that follows says why
	}
	file, cause := os.Open(path)
	if cause == nil {
		defer file.Close()
		if cause = check(file); cause == nil {
			return nil
		}
	}
	aside, err := stored.Rename(path)
	if err != nil {
		return fmt.Errorf("%s cannot be read (%w) or set aside: %w", text.Safe(path), cause, err)
	}
	r.say("%s", text.Safe(fmt.Sprintf("%s could not be read, and is now %s: %v", path, aside, cause)))
	return nil
}
