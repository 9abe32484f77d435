package standalone

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// sentinel tells when files have changed and then stood still for a pass, so that none is read while
// it is being written. Polling, unlike inotify, also sees through links and on network file systems.
type sentinel struct{ taken, seen string }

// take notes the signature of what has just been read or written.
func (s *sentinel) take(signature string) { s.taken, s.seen = signature, signature }

// changed is true once for each change.
func (s *sentinel) changed(signature string) bool {
	settled := signature == s.seen && signature != s.taken
	if s.seen = signature; settled {
		s.taken = signature
	}
	return settled
}

// signFile gives text that differs after any change to a file, or to where its name leads.
func signFile(name string) string {
	var stat syscall.Stat_t
	if err := syscall.Stat(name, &stat); err != nil {
		return err.Error()
	}
	return fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
}

// signFolder does the same for all that a folder holds, but for hidden files, which are not read.
func signFolder(folder string) string {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err.Error()
	}
	var signature strings.Builder
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			fmt.Fprintf(&signature, "%q %s\n", entry.Name(), signFile(folder+"/"+entry.Name()))
		}
	}
	return signature.String()
}
