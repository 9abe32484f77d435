//go:build kernel

package integrity

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func mount(tb testing.TB, source, target, fsType string, flags uintptr) {
	tb.Helper()
	must(tb, os.MkdirAll(target, 0o755), unix.Mount(source, target, fsType, flags, ""))
	tb.Cleanup(func() { must(tb, unix.Unmount(target, unix.MNT_DETACH)) })
}

func watching(t *testing.T) *rig {
	t.Parallel()
	return mounted(t)
}

// mounted makes a rig on a tmpfs of its own, so that no other file system is marked.
func mounted(tb testing.TB) *rig {
	dir := tb.TempDir()
	mount(tb, "tmpfs", dir, "tmpfs", 0)
	return newRig(tb, dir, backendFanotify)
}

// burst has changes seen in one pass, however slowly they are made, by holding the worker in a report.
func (r *rig) burst(change func()) {
	r.t.Helper()
	held, release := make(chan struct{}), make(chan struct{})
	var once sync.Once
	r.beforeReport = func(finding.Violation) { once.Do(func() { close(held); <-release }) }
	func() {
		defer close(release)
		must(r.t, os.Chtimes(r.path("w"), time.Now(), time.Now()))
		<-held
		change()
		must(r.t, r.supervisor.Round(r.t.Context()))
	}()
	r.found = slices.DeleteFunc(r.take(), func(v finding.Violation) bool { return v.Target == r.path("w") })
}

func TestKernelChanges(t *testing.T) {
	r := watching(t)
	for _, name := range []string{"edited", "removed", "renamed", "mode", "owner", "undone", "replaced", "leaves", "locked", "d/e/kept", "gone/file"} {
		r.write("w/"+name, name)
	}
	r.write("outside/d/file", "")
	r.opts.Exclude = []string{"*.swp"}
	r.start()
	r.burst(func() {
		r.write("w/.a/b/c\n\xff", "new")
		for i := range 1000 {
			r.write("w/edited", fmt.Sprint(i))
		}
		r.remove("w/removed")
		r.remove("w/gone")
		r.rename("w/renamed", "w/between")
		r.rename("w/between", "w/elsewhere")
		r.write("w/undone", "other")
		r.write("w/undone", "undone")
		r.write("w/draft", "replacement")
		r.rename("w/draft", "w/replaced")
		r.write("w/brief/file", "")
		r.remove("w/brief")
		r.rename("w/leaves", "outside/left")
		r.rename("outside/d", "w/entered")
		r.rename("w/d", "w/moved")
		r.write("w/moved/e/later", "")
		r.write("w/.a.swp", "")
		r.write("outside/noise", "")
		lock, err := os.OpenFile(r.path("w/locked"), os.O_RDWR, 0)
		must(t, err, lock.Close(), os.Chmod(r.path("w/mode"), 0o700), os.Chown(r.path("w/owner"), 5, 6))
	})
	for _, v := range r.found {
		equal(t, "who changed "+v.Target, v.Process.PID, uint32(os.Getpid()))
	}
	files := r.expect(
		"Created w/.a", "Created w/.a/b", "Created w/.a/b/c\n\xff", "Modified w/edited", "Removed w/removed", "Removed w/gone", "Removed w/gone/file",
		"Renamed w/elsewhere from w/renamed", "ModeChanged w/mode", "OwnerChanged w/owner", "Touched w/undone", "Modified w/replaced from w/draft",
		"Transient w/brief", "Transient w/brief/file", "Removed w/leaves", "Created w/entered", "Created w/entered/file",
		"Renamed w/moved from w/d", "Created w/moved/e/later")
	equal(t, "sums", []string{files["Modified w/edited"].Before, files["Modified w/edited"].After}, []string{sum("edited"), sum("999")})
	equal(t, "the owner", files["OwnerChanged w/owner"].OwnerAfter, "5:6")
	equal(t, "operations", files["Modified w/replaced from w/draft"].Operations, []string{"create", "write", "rename"})

	r.burst(func() {
		r.write("w/entered/file", "1")
		r.write("w/moved/e/kept", "1")
		r.write("outside/left", "1")
	})
	r.expect("Modified w/entered/file", "Modified w/moved/e/kept")
	r.scan()
	r.expect()
	equal(t, "gaps", len(r.gaps(true))+len(r.gaps(false)), 0)
}

func TestKernelOtherWaysToWrite(t *testing.T) {
	r := watching(t)
	for _, name := range []string{"linked", "twin", "mapped"} {
		r.write("w/"+name, "one")
	}
	must(t, os.Link(r.path("w/twin"), r.path("w/twin2")))
	r.start()

	file, err := os.OpenFile(r.path("w/mapped"), os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, 3, unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	r.burst(func() {
		must(t, os.Link(r.path("w/linked"), r.path("outside")))
		r.write("outside", "two")
		r.write("w/twin", "two")
		copy(memory, "two")
	})
	r.expect("Modified w/linked", "Modified w/twin", "Modified w/twin2")

	r.scan()
	equal(t, "the finder", r.expect("Modified w/mapped")["Modified w/mapped"].FoundBy, "scan")
	r.expectGap(false, coverage.UnobservedRoute, "w/mapped")
	copy(memory, "six")
	must(t, unix.Munmap(memory), file.Close())
	equal(t, "the finder", r.expect("Modified w/mapped")["Modified w/mapped"].FoundBy, "fanotify")
}

// quieten writes to an unwatched file until it is muted.
func (r *rig) quieten(name string) {
	r.t.Helper()
	r.await("the mark", func() bool {
		r.write(name, "noise")
		var stat unix.Stat_t
		infos, err := filepath.Glob("/proc/self/fdinfo/*")
		must(r.t, err, unix.Stat(r.path(name), &stat))
		mark := fmt.Sprintf("fanotify ino:%x sdev:%x ", stat.Ino, unix.Major(stat.Dev)<<20|unix.Minor(stat.Dev))
		return slices.ContainsFunc(infos, func(file string) bool {
			info, _ := os.ReadFile(file) // it may have been closed
			return strings.Contains(string(info), mark)
		})
	})
}

func TestKernelAMutedFileIsHeardOnceItIsWatched(t *testing.T) {
	r := watching(t)
	r.start()
	r.quieten("log")
	r.rename("log", "w/log")
	r.expect("Created w/log")
	must(t, os.Truncate(r.path("w/log"), 0)) // with no open, whose end would be heard anyway
	r.expect("Modified w/log")
}

func TestKernelAMissingFolderIsPickedUp(t *testing.T) {
	r := watching(t)
	r.opts.Folders = []string{r.path("a/b/late")}
	r.start()
	r.expectGap(true, coverage.FolderMissing, r.path("a/b/late"))

	must(t, os.MkdirAll(r.path("a/b/late"), 0o755), os.Symlink("text", r.path("a/b/late/link")))
	equal(t, "the finder", r.expect("Created a/b/late", "Created a/b/late/link")["Created a/b/late/link"].FoundBy, "fanotify")
	equal(t, "open gaps", r.gaps(true), nil)

	r.rename("a", "away")
	r.expect("Removed a/b/late", "Removed a/b/late/link")
	r.expectGap(true, coverage.FolderMissing, r.path("a/b/late"))
}

func TestKernelMountsAreFollowed(t *testing.T) {
	r := watching(t)
	r.write("w/mnt/hidden", "")
	r.write("w/original/file", "")
	for _, name := range []string{"w/second", "w/proc", "w/ram"} {
		must(t, os.Mkdir(r.path(name), 0o755))
	}
	mount(t, "proc", r.path("w/proc"), "proc", 0)
	mount(t, r.path("w/original"), r.path("w/second"), "", unix.MS_BIND)
	mount(t, "ramfs", r.path("w/ram"), "ramfs", 0)
	r.start()
	r.expectGap(true, coverage.ScanOnly, "is also mounted at")

	mount(t, "tmpfs", r.path("w/mnt"), "tmpfs", 0)
	r.await("the check", func() bool { return r.done("scanned") > 1 })
	r.expect("ModeChanged w/mnt", "Removed w/mnt/hidden")
	r.expectGap(false, coverage.UnobservedRoute, "mount")
	must(t, os.Symlink("text", r.path("w/mnt/link")))
	r.expect("Created w/mnt/link")
}

func TestKernelAnOverflowIsAGapAndIsMadeUpFor(t *testing.T) {
	r := watching(t)
	r.start()
	r.burst(func() {
		// The reader is held too, where it records its next event.
		r.sensor.queue.mu.Lock()
		defer r.sensor.queue.mu.Unlock()
		must(t, os.Mkdir(r.path("w/first"), 0o755))
		limit, err := os.ReadFile("/proc/sys/fs/fanotify/max_queued_events")
		var queue int
		_, unreadable := fmt.Sscan(string(limit), &queue)
		must(t, err, unreadable)
		for i := range queue + 2000 {
			must(t, unix.Mknod(r.path(fmt.Sprint("noise", i)), unix.S_IFREG, 0))
		}
		r.write("w/lost", "lost")
	})
	lost := r.expect("Created w/first", "Created w/lost")["Created w/lost"]
	equal(t, "the lost file", []string{lost.FoundBy, lost.After}, []string{"scan", sum("lost")})
	r.expectGap(false, coverage.EventsDropped, "overflowed")
	equal(t, "open gaps", r.gaps(true), nil)
}

func TestKernelAnUnknownProcessIsAGap(t *testing.T) {
	r := mounted(t) // alone, since a child holds the files of other tests open until its exec
	r.start()
	child := exec.CommandContext(t.Context(), "mkdir", r.path("w/new"))
	func() {
		r.sensor.queue.mu.Lock()
		defer r.sensor.queue.mu.Unlock()
		// More than one read takes, so that the child has ended when its event is read.
		for i := range 2000 {
			must(t, unix.Mknod(r.path(fmt.Sprint("w/", i)), unix.S_IFREG, 0))
		}
		must(t, child.Run())
	}()
	found := r.take()
	i := slices.IndexFunc(found, func(v finding.Violation) bool { return v.Target == r.path("w/new") })
	equal(t, "the process", found[i].Process, &finding.Process{PID: uint32(child.Process.Pid)})
	r.expectGap(false, coverage.EventsDropped, "not in this test")
}

func TestKernelTheCanaryNeedsTheMarkAndTheReader(t *testing.T) {
	r := watching(t)
	s := New(r.opts, r.setting())
	attached, err := s.Source().Attach(backendFanotify)
	must(t, err)
	defer attached.Close()
	read, err := attached.Listen()
	must(t, err)
	go func() { _ = read(t.Context()) }()
	r.await("a canary", func() bool { return attached.Probe(t.Context()) == nil })

	a, _ := attached.(*attachment)
	must(t, a.group.change(unix.FAN_MARK_FLUSH|unix.FAN_MARK_FILESYSTEM, 0, ""))
	if a.proved = false; attached.Probe(t.Context()) == nil {
		t.Error("the canary came back with no mark")
	}
}

func TestKernelAStoppingAgentReportsWhatWaits(t *testing.T) {
	r := watching(t)
	r.start()
	must(t, os.Mkdir(r.path("w/last"), 0o755), r.supervisor.Round(t.Context()))
	r.stop()
	r.start()
	r.expect("Created w/last")
}

// TestKernelNothingIsLeftForAScan changes files at random while passes run.
func TestKernelNothingIsLeftForAScan(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := watching(t)
			must(t, os.Mkdir(r.path("outside"), 0o755))
			r.start()
			random := rand.New(rand.NewPCG(seed, 0))
			name := func() string {
				file := []string{"w", "w", "w", "outside"}[random.IntN(4)]
				for range 1 + random.IntN(3) {
					file = filepath.Join(file, string(rune('a'+random.IntN(3))))
				}
				return r.path(file)
			}
			for i := range 3000 {
				// Most fail, for want of a folder.
				switch random.IntN(10) {
				case 0, 1, 2:
					_ = os.WriteFile(name(), fmt.Append(nil, i), 0o644)
				case 3, 4:
					_ = os.Mkdir(name(), 0o755)
				case 5, 6, 7:
					_ = unix.Rename(name(), name())
				case 8:
					_ = os.Remove(name())
				default:
					_ = os.RemoveAll(name())
				}
				if time.Sleep(time.Millisecond); i%500 == 499 {
					time.Sleep(quiet - time.Millisecond) // so that a pass begins as the changes go on
				}
			}

			found := r.take()
			if len(found) < 10 || slices.ContainsFunc(found, func(v finding.Violation) bool { return v.Process.PID != uint32(os.Getpid()) }) {
				t.Errorf("there are only %d findings, or one is not this process's", len(found))
			}
			r.scan()
			r.expect()
			equal(t, "gaps", r.gaps(false), nil)
		})
	}
}
