//go:build kernel

package bpf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// pinRoot is on a mount that is attached nowhere.
func pinRoot(t *testing.T) string {
	t.Helper()
	config, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	must(t, err)
	defer unix.Close(config)
	must(t, unix.FsconfigCreate(config))
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { unix.Close(mount) })
	return fmt.Sprintf("/proc/self/fd/%d/sightline", mount)
}

// armMany fills more than two shelves with tallies, and with tables.
func armMany(t *testing.T, k *Kernel) (subjects []*Subject) {
	t.Helper()
	for i := range uint64(150) {
		s, err := k.Arm(SubjectOptions{Cgroup: i + 1, Rules: allowList(fmt.Sprint(i), 1)})
		must(t, err)
		must(t, k.tallies.put(s.entry.Slot, cTally{Escapes: i + 1}))
		subjects = append(subjects, s)
	}
	return subjects
}

func TestEachSubjectHasItsOwnTallyOnAnyShelf(t *testing.T) {
	k := open(t)
	var all Tallies
	all.Read(k)
	subjects := armMany(t, k)
	all.Read(k)
	for _, s := range subjects {
		one, err := s.Tally()
		batched, batchErr := all.Of(s)
		if must(t, errors.Join(err, batchErr)); one.Escapes != s.entry.Cgroup || batched != one {
			t.Fatalf("subject %d has the tallies of %d and %d", s.entry.Cgroup, one.Escapes, batched.Escapes)
		}
	}
}

func TestAuditPutsBackAShelf(t *testing.T) {
	k := open(t)
	subjects := armMany(t, k)
	for _, name := range []string{"tallies", "tables"} {
		must(t, k.maps.Maps[name].Delete(uint32(1)))
		for _, want := range []int{len(subjects), 0} {
			if damaged, err := k.Audit(); err != nil || len(damaged) != want {
				t.Errorf("without a shelf of %s an audit gave %d subjects, %v; want %d", name, len(damaged), err, want)
			}
		}
	}
}

func TestEarlierSetsAreReadInEitherLayout(t *testing.T) {
	for _, name := range []string{"v3", layout} {
		t.Run(name, func(t *testing.T) {
			k, root := open(t), pinRoot(t)
			last := armMany(t, k)[149]
			pins, err := OpenPins(root)
			must(t, errors.Join(err, pins.PinMaps(k), pins.PinSubject(last.entry.Cgroup, last, nil)))
			if name == "v3" {
				flatten(t, &k.tallies, filepath.Join(pins.own.maps(), "tallies"))
				flatten(t, &k.headers, filepath.Join(pins.own.maps(), "tables"))
				must(t, os.Rename(filepath.Join(root, layout), filepath.Join(root, name)))
			}

			pins, err = OpenPins(root)
			must(t, err)
			earlier := pins.earlier[0]
			sealed, err := readSeal(earlier.cgroup(last.entry.Cgroup))
			must(t, err)
			if !pins.Legacy(last.entry.Cgroup, time.Now()).Escaped {
				t.Error("its tally was not read")
			}
			if id := last.entry.Table[StreamOpen]; !sealed.unchanged(earlier, StreamOpen, id) || sealed.unchanged(earlier, StreamOpen, id-1) {
				t.Error("its table is not told from its neighbour's")
			}
			must(t, pins.ReleaseAll())
			if left, _ := filepath.Glob(root + "/v3"); left != nil {
				t.Errorf("%s is left", left)
			}
		})
	}
}

// flatten pins in the place of shelves the plain array of layout v3.
func flatten[V comparable](t *testing.T, from *shelves[V], pin string) {
	t.Helper()
	spec := *from.spec
	spec.MaxEntries = 2048
	plain, err := ebpf.NewMap(&spec)
	must(t, err)
	defer plain.Close()
	entries, err := from.readAll(nil)
	must(t, err)
	for i, entry := range entries {
		must(t, plain.Put(uint32(i), &entry))
	}
	must(t, errors.Join(os.Remove(pin), plain.Pin(pin)))
}

func TestAFolderThatHasSettledIsStillMended(t *testing.T) {
	k := open(t)
	pins, err := OpenPins(pinRoot(t))
	must(t, err)
	changes := []func(*Subject, string) error{
		func(_ *Subject, folder string) error { return os.RemoveAll(folder) },
		func(s *Subject, folder string) error {
			return os.Remove(filepath.Join(folder, s.standing().seal(pins.opened)[0]))
		},
		func(s *Subject, _ string) error { return s.Rebind(2, allowList("other", 1)) },
		func(s *Subject, _ string) error {
			s.Broken()
			return nil
		},
	}
	subjects := armMany(t, k)[:len(changes)]
	pinAll := func() {
		for _, s := range subjects {
			must(t, pins.PinSubject(s.entry.Cgroup, s, nil))
		}
	}
	pinAll()
	time.Sleep(settling + 100*time.Millisecond)
	if pinAll(); len(pins.settled) != len(subjects) {
		t.Fatalf("%d folders have settled", len(pins.settled))
	}

	for i, s := range subjects {
		folder := pins.own.cgroup(s.entry.Cgroup)
		must(t, changes[i](s, folder))
		must(t, pins.PinSubject(s.entry.Cgroup, s, nil))
		for _, name := range s.standing().seal(pins.opened) {
			if _, err := os.Stat(filepath.Join(folder, name)); err != nil {
				t.Errorf("after change %d: %v", i, err)
			}
		}
	}
}
