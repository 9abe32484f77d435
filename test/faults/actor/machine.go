package main

import (
	"errors"
	"os"
	"regexp"
	"time"

	"golang.org/x/sys/unix"
)

const (
	state     = "/var/lib/sightline"
	journal   = state + "/journal.json"
	offSwitch = state + "/off"
	ballast   = state + "/ballast"
)

var formatVersion = regexp.MustCompile(`^\{"version":\d`)

// fillDisk needs the state folder to be a small file system of its own.
func fillDisk() error {
	file, err := os.Create(ballast)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, size := range []int{1 << 20, 512} {
		for block := make([]byte, size); err == nil; {
			_, err = file.Write(block)
		}
		if !errors.Is(err, unix.ENOSPC) {
			return err
		}
		err = nil
	}
	return nil
}

func truncateJournal() error {
	info, err := os.Stat(journal)
	if err != nil {
		return err
	}
	return os.Truncate(journal, info.Size()/2)
}

// laterJournal makes it look like a later release's. It writes in place, which needs no free space.
func laterJournal() error {
	content, err := os.ReadFile(journal)
	if err != nil {
		return err
	}
	header := formatVersion.Find(content)
	if header == nil {
		return errors.New("the journal does not begin with its version")
	}
	file, err := os.OpenFile(journal, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte("9"), int64(len(header)-1))
	return errors.Join(err, file.Close())
}

// stepClock sets the clock in one call, so that a step and its opposite cancel exactly.
func stepClock(by time.Duration) error {
	_, err := unix.Adjtimex(&unix.Timex{Modes: unix.ADJ_SETOFFSET, Time: unix.NsecToTimeval(by.Nanoseconds())})
	return err
}
