package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// readSecurity adds what securityfs tells. If the host has not mounted that, it makes a mount that is attached nowhere.
func (v View) readSecurity(f *v1alpha1.HostFacts) {
	dir := string(v) + "/root/sys/kernel/security"
	modules, err := readFile(dir + "/lsm")
	if err != nil {
		var mount int
		if mount, err = mountSecurity(); err == nil {
			defer unix.Close(mount)
			dir = fmt.Sprint("/proc/self/fd/", mount)
			modules, err = readFile(dir + "/lsm")
		}
	}
	if err != nil {
		note(f, "lsms", err)
		note(f, "lockdown", err)
		return
	}
	f.LSMs = strings.FieldsFunc(fit(modules), func(r rune) bool { return r == ',' })

	levels, err := readFile(dir + "/lockdown")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		f.Lockdown, err = "unavailable", nil
	case err == nil:
		f.Lockdown, err = chosen(levels)
	}
	note(f, "lockdown", err)
}

func mountSecurity() (int, error) {
	context, err := unix.Fsopen("securityfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("open securityfs, which the host has not mounted: %w", err)
	}
	defer unix.Close(context)
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, fmt.Errorf("create securityfs: %w", err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return -1, fmt.Errorf("mount securityfs: %w", err)
	}
	return mount, nil
}

// chosen returns the word in brackets, as in "none [integrity] confidentiality".
func chosen(levels string) (string, error) {
	_, rest, _ := strings.Cut(levels, "[")
	level, _, ok := strings.Cut(rest, "]")
	if !ok || level == "" {
		return "", fmt.Errorf("no level is chosen in %q", levels)
	}
	return fit(level), nil
}
