//go:build kernel

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// inImage gives sightline and its command a root like a container's: a fresh overlay on a folder and on
// the kit. Well-known paths are then the test's own files.
func (inv *invocation) inImage(image folder) *invocation {
	inv.Path, inv.Args = inv.kit.tests(), slices.Concat([]string{inv.kit.tests(), roleImage, image.dir, kit("/").sightline()}, inv.Args[1:])
	inv.kit = "/"
	return inv
}

// enterImage takes the folder and then a command. It keeps the working folder.
func enterImage(args []string) error {
	runtime.LockOSThread() // as in isolate
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("unshare: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	layers := filepath.Join(here, "layers")
	root, upper, work := layers+"/root", layers+"/upper", layers+"/work"
	mount := func(source, target, fsType string, flags uintptr, options string) {
		if err == nil {
			if err = errors.Join(os.MkdirAll(target, 0o755), unix.Mount(source, target, fsType, flags, options)); err != nil {
				err = fmt.Errorf("mount %s: %w", target, err)
			}
		}
	}
	mount("tmpfs", layers, "tmpfs", 0, "")
	err = errors.Join(err, os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755))
	mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s:%s,upperdir=%s,workdir=%s", args[0], os.Getenv(kitVariable), upper, work))
	for _, dir := range []string{"/proc", "/sys", "/dev"} {
		mount(dir, root+dir, "", unix.MS_BIND|unix.MS_REC, "")
	}
	mount("tmpfs", root+"/dev/shm", "tmpfs", 0, "")
	mount(here, root+here, "", unix.MS_BIND, "")
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Chdir(root), unix.PivotRoot(".", ".")); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir(here), os.Setenv(kitVariable, "/")); err != nil {
		return fmt.Errorf("leave the old root: %w", err)
	}
	return syscall.Exec(args[1], args[1:], os.Environ())
}
