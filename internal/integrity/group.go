package integrity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	changes = unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_RENAME | unix.FAN_MODIFY | unix.FAN_CLOSE_WRITE | unix.FAN_ATTRIB | unix.FAN_ONDIR
	// resend is how long a canary is waited for before another is sent: a full queue drops them too.
	resend = 250 * time.Millisecond
)

// group is a fanotify group. Its marks are on whole file systems, since a mark on each folder would
// miss what happens in a new one until that is marked too. It takes Linux 5.17.
type group struct {
	events *os.File
	places *places
	noise  *noise

	// The canary is a file on a tmpfs that is attached nowhere, and is marked like any other.
	perch       *os.File
	perchHandle handle
	sent, heard atomic.Uint64
	// news is closed, and replaced, when a canary is heard.
	news atomic.Pointer[chan struct{}]
}

func openGroup(places *places) (*group, error) {
	const flags = unix.FAN_CLASS_NOTIF | unix.FAN_CLOEXEC | unix.FAN_NONBLOCK | unix.FAN_REPORT_DFID_NAME_TARGET
	fd, err := unix.FanotifyInit(flags, unix.O_RDONLY)
	if err != nil {
		return nil, fmt.Errorf("make a fanotify group, which takes Linux 5.17 and CAP_SYS_ADMIN: %w", err)
	}
	g := &group{events: os.NewFile(uintptr(fd), "fanotify"), places: places, noise: newNoise()}
	g.news.Store(new(make(chan struct{})))
	if err := g.makePerch(); err != nil {
		g.close()
		return nil, fmt.Errorf("prepare the canary: %w", err)
	}
	return g, nil
}

func (g *group) makePerch() error {
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return err
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return err
	}
	g.perch = os.NewFile(uintptr(fd), "canary")
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return err
	}
	if g.perchHandle, err = handleOf(fd, fs.Fsid); err != nil {
		return err
	}
	return g.mark(fd)
}

func handleOf(fd int, fsid unix.Fsid) (handle, error) {
	file, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH)
	if err != nil {
		return "", err
	}
	return newHandle(fsid, file), nil
}

func linkTo(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// with keeps a file from being closed while its descriptor is in use.
func with(file *os.File, use func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) { err = use(int(fd)) })
	return errors.Join(err, closed)
}

// mark watches the file system of an open file.
func (g *group) mark(file int) error {
	return g.change(unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, changes, linkTo(file))
}

func (g *group) change(flags uint, mask uint64, file string) error {
	return with(g.events, func(fd int) error { return unix.FanotifyMark(fd, flags, mask, unix.AT_FDCWD, file) })
}

// marks counts the file systems that are marked. One loses its mark when it is unmounted.
func (g *group) marks() (count int, _ error) {
	err := with(g.events, func(fd int) error {
		info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
		count = bytes.Count(info, []byte("fanotify sdev:"))
		return err
	})
	return count, err
}

// sync sends a canary, and returns once the reader has dealt with it, and so with all earlier events.
func (g *group) sync(ctx context.Context) error {
	first := g.sent.Load() + 1
	for {
		// Each has a name of its own, or the kernel would merge it with one that is ahead in the queue.
		name := strconv.FormatUint(g.sent.Add(1), 10)
		if err := with(g.perch, func(fd int) error {
			return errors.Join(unix.Mknodat(fd, name, unix.S_IFREG, 0), unix.Unlinkat(fd, name, 0))
		}); err != nil {
			return fmt.Errorf("make the canary's file: %w", err)
		}
		for again := time.After(resend); again != nil; {
			news := *g.news.Load()
			if g.heard.Load() >= first {
				return nil
			}
			select {
			case <-news:
			case <-again:
				again = nil
			case <-ctx.Done():
				return fmt.Errorf("fanotify did not report the canary's file: %w", context.Cause(ctx))
			}
		}
	}
}

// hear reports whether an event is the canary's. Only the reader calls it.
func (g *group) hear(e event) bool {
	if e.at.folder != g.perchHandle {
		return false
	}
	if number, err := strconv.ParseUint(e.at.name, 10, 64); err == nil && number > g.heard.Load() {
		g.heard.Store(number)
		close(*g.news.Swap(new(make(chan struct{}))))
	}
	return true
}

func (g *group) close() {
	g.events.Close()
	g.perch.Close()
}
