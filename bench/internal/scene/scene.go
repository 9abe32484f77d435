// Package scene lays out the files that the benchmark's workloads touch, and the policies that they run under.
package scene

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// In a file's name # stands for a number below Variants.
const (
	// ShortFile and LongFile have 4 and 9 names, and match no rule.
	ShortFile = "/srv/app/data/index#.db"
	LongFile  = "/srv/app/vendor/lib/python3.11/site-packages/urllib3/util/connection#.py"
	// MountedFile is across a mount point.
	MountedFile = "/mnt/app/data/index#.db"
	// ReportedFile is in ReportedFolder, which the policy Monitor matches.
	ReportedFile   = ReportedFolder + "/audit#.log"
	ReportedFolder = "/srv/app/logs"
	// Program does nothing.
	Program = "/srv/app/bin/true"
	// Domain may be asked for.
	Domain = "api.example.test"

	// These violate a policy.
	DeniedFile    = "/srv/app/keys/0/tls.key"
	DeniedProgram = "/srv/app/tools/0/true"
	DeniedPeer    = "127.9.0.1:9"
	DeniedDomain  = "denied.invalid"

	// Busybox is a copy that any applet can be run from.
	Busybox = "/srv/busybox"
	// Monitor is the name of the policy that reports files.
	Monitor = "monitor"
	// Variants is how many files there are of each shape.
	Variants = 10
)

// Variant returns one of the files of a shape.
func Variant(file string, i int) string {
	return strings.Replace(file, "#", strconv.Itoa(i%Variants), 1)
}

// Create makes the files, in a guest or in mount and network namespaces that have nothing else in them.
func Create(busybox string) error {
	program, err := os.ReadFile(busybox)
	if err != nil {
		return err
	}
	if err := isolate(); err != nil {
		return err
	}
	files := map[string][]byte{Busybox: program, Program: program, DeniedProgram: program}
	for _, file := range []string{ShortFile, LongFile, MountedFile, ReportedFile, DeniedFile} {
		for i := range Variants {
			files[Variant(file, i)] = nil
		}
	}
	for file, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o755)); err != nil {
			return err
		}
	}
	return nil
}

// InGuest tells whether this is one of the lab's guests.
func InGuest() bool {
	cmdline, _ := os.ReadFile("/proc/cmdline") // every guest has it
	return strings.Contains(string(cmdline), "sightline.lab")
}

func isolate() error {
	if InGuest() {
		return cover("/mnt")
	}
	for _, kind := range []string{"mnt", "net"} {
		own, ownErr := os.Readlink("/proc/self/ns/" + kind)
		parents, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", os.Getppid(), kind))
		if err := errors.Join(ownErr, err); err != nil || own == parents {
			return errors.Join(errors.New("this runs only in a guest, or under unshare --mount --net"), err)
		}
	}
	return errors.Join(cover("/srv"), cover("/mnt"), raiseLoopback())
}

func cover(folder string) error {
	if err := errors.Join(os.MkdirAll(folder, 0o755), unix.Mount("tmpfs", folder, "tmpfs", 0, "")); err != nil {
		return fmt.Errorf("mount %s: %w", folder, err)
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
