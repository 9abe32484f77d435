package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/test/faults/schedule"
)

const (
	pins = "/sys/fs/bpf/sightline"
	// junk is in every key that fill adds, after four bytes that tell them apart.
	junk = "junk"
)

func pick[T any](among []T, choice int) (picked T, _ error) {
	if len(among) == 0 {
		return picked, schedule.ErrVoid
	}
	return among[choice%len(among)], nil
}

func detachCanary(choice int) error {
	cgroup, err := canaryCgroup()
	if err != nil {
		return err
	}
	id, err := inode(cgroup)
	if err != nil {
		return err
	}
	return detach(id, choice)
}

func detachSubject(s subject, choice int) error {
	id, err := s.cgroupID()
	if err != nil {
		return err
	}
	return detach(id, choice)
}

// detach takes one link off a cgroup or, every other time, all of them.
func detach(cgroup uint64, choice int) error {
	var attached []link.Link
	var links link.Iterator
	defer links.Close()
	for links.Next() {
		if info, err := links.Link.Info(); err == nil && info.Cgroup() != nil && info.Cgroup().CgroupId == cgroup {
			attached = append(attached, links.Take())
		}
	}
	// The kernel says EAGAIN of a link that is just being made.
	if err := links.Err(); err != nil && !errors.Is(err, unix.EAGAIN) {
		return err
	}
	one, err := pick(attached, choice/2)
	if err != nil {
		return err
	}
	if choice%2 == 0 {
		return one.Detach()
	}
	for _, l := range attached {
		err = errors.Join(err, l.Detach())
	}
	return err
}

func pinned(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(pins, "v*/*", pattern)) // it fails only for a bad pattern
	return found
}

// deletePin chooses among the shared links, the subjects' links and the maps, and then among those.
func deletePin(choice int) error {
	patterns := []string{"links/*", "cgroups/*/*", "maps/*"}
	pin, err := pick(pinned(patterns[choice%len(patterns)]), choice/len(patterns))
	if err != nil {
		return err
	}
	return voided(os.Remove(pin))
}

func deletePins() error {
	if len(pinned("*")) == 0 {
		return schedule.ErrVoid
	}
	// An agent may be pinning again already.
	if err := os.RemoveAll(pins); !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}

// moveLayout makes the pins look like those of an earlier or a later release.
func moveLayout(by int) error {
	sets := pinned("")
	if len(sets) == 0 {
		return nil
	}
	from := filepath.Dir(sets[0])
	var version int
	if _, err := fmt.Sscanf(filepath.Base(from), "v%d", &version); err != nil {
		return err
	}
	return unix.Rename(from, filepath.Join(pins, fmt.Sprint("v", version+by)))
}

// eachMap changes the pinned maps of a name. It is void if every change is.
func eachMap(name string, change func(*ebpf.Map) error) error {
	result := schedule.ErrVoid
	for _, pin := range pinned("maps/" + name) {
		m, err := ebpf.LoadPinnedMap(pin, nil)
		if err == nil {
			err = change(m)
			m.Close()
		}
		if err = voided(err); err == nil {
			result = nil
		} else if !errors.Is(err, schedule.ErrVoid) {
			return fmt.Errorf("%s: %w", pin, err)
		}
	}
	return result
}

func removeEntry(s subject, m *ebpf.Map) error {
	id, err := s.cgroupID()
	if err != nil {
		return err
	}
	if err = m.Delete(id); errors.Is(err, ebpf.ErrKeyNotExist) {
		return schedule.ErrVoid
	}
	return err
}

func removeSubject(s subject) error {
	return eachMap("subjects", func(m *ebpf.Map) error { return removeEntry(s, m) })
}

// crowdOut gives the place of a subject's entry to another, in a map that is full.
func crowdOut(s subject) error {
	return eachMap("subjects", func(m *ebpf.Map) error {
		return errors.Join(fill(m), mended(removeEntry(s, m)), fill(m))
	})
}

func removeRules(choice int) error {
	names := []string{"path_rules", "address_rules", "name_rules"}
	return eachMap(names[choice%len(names)], func(m *ebpf.Map) error { return removeIf(m, func([]byte) bool { return true }) })
}

func fill(m *ebpf.Map) error {
	key, value := make([]byte, m.KeySize()), make([]byte, m.ValueSize())
	copy(key[4:], junk)
	for n := range m.MaxEntries() + 1 {
		binary.NativeEndian.PutUint32(key, n)
		if err := m.Update(key, value, ebpf.UpdateNoExist); errors.Is(err, unix.E2BIG) {
			return nil
		} else if err != nil && !errors.Is(err, ebpf.ErrKeyExist) {
			return err
		}
	}
	return errors.New("the map does not fill")
}

func empty(m *ebpf.Map) error {
	return removeIf(m, func(key []byte) bool { return bytes.HasPrefix(key[4:], []byte(junk)) })
}

func removeIf(m *ebpf.Map, unwanted func(key []byte) bool) error {
	var keys [][]byte
	var key, value []byte
	entries := m.Iterate()
	for entries.Next(&key, &value) {
		if unwanted(key) {
			keys = append(keys, slices.Clone(key))
		}
	}
	for _, key := range keys {
		if err := m.Delete(key); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
	}
	return entries.Err()
}
