package bpf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"
)

// CanaryDNSPort is read as DNS, like 53, for a subject that is the canary.
const CanaryDNSPort = uint16(cLimitCANARY_DNS_PORT)

// encodeAddress returns an address's words and its family.
func encodeAddress(address netip.Addr) (words [4]uint32, family uint16) {
	for i, word := range slices.Collect(slices.Chunk(address.AsSlice(), 4)) {
		words[i] = binary.NativeEndian.Uint32(word)
	}
	if address.Is4() {
		return words, 4
	}
	return words, 6
}

func (n *cName) decode() string {
	return backwards(string(n.Key.Text[:min(int(n.Len), len(n.Key.Text))]))
}

// Learned reports whether the subject has been given an address for a name since some time on CLOCK_BOOTTIME.
func (s *Subject) Learned(address netip.Addr, name string, since time.Duration) bool {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	words, family := encodeAddress(address)
	var lesson cLesson
	for key := (cLessonKey{Cgroup: s.entry.Cgroup, Address: words, Family: uint32(family)}); s.kernel.maps.Maps["lessons"].Lookup(&key, &lesson) == nil; key.Slot++ {
		if lesson.Name.decode() == name {
			return time.Duration(lesson.Learned) >= since
		}
	}
	return false
}

// forget removes the names that have expired or whose subject is gone, and gives their room back to
// each subject's budget. Those of other cgroups stay: an earlier process may have learned them.
func (k *Kernel) forget() error {
	defer clear(k.departed)
	if !k.names {
		return nil
	}
	// These are read first, so a name that is learned meanwhile is counted twice, and never not at all.
	tallies, err := k.tallies.readAll(nil)
	if err != nil {
		return err
	}

	now, held := uint64(uptime()), map[uint64]uint64{}
	present, stale := map[cLessonKey]bool{}, []cLessonKey{}
	errs := []error{each(k.maps.Maps["lessons"], func(key cLessonKey, lesson cLesson) {
		present[key] = true
		held[key.Cgroup]++
		if lesson.Expires <= now || k.departed[key.Cgroup] {
			stale = append(stale, key)
		}
	})}

	// The kernel stops at an address's first empty slot, so only its last can go.
	slices.SortFunc(stale, func(a, b cLessonKey) int { return cmp.Compare(b.Slot, a.Slot) })
	for _, key := range stale {
		next := key
		if next.Slot++; present[next] {
			continue
		}
		gone, err := k.forgetLesson(key, now)
		if errs = append(errs, err); gone {
			delete(present, key)
			held[key.Cgroup]--
		}
	}
	k.lessons = len(present)
	for slot, s := range k.subjects {
		errs = append(errs, put(k.maps.Maps["forgotten"], slot, tallies[slot].Learned-held[s.entry.Cgroup], "subjects"))
	}
	return errors.Join(errs...)
}

// forgetLesson puts back a slot that the kernel has filled anew since it was read.
func (k *Kernel) forgetLesson(key cLessonKey, now uint64) (gone bool, _ error) {
	var lesson cLesson
	lessons := k.maps.Maps["lessons"]
	isLive := func() bool { return lesson.Expires > now && !k.departed[key.Cgroup] }
	err := lessons.Lookup(&key, &lesson)
	if err == nil && !isLive() {
		if err = lessons.LookupAndDelete(&key, &lesson); err == nil && isLive() {
			err = lessons.Update(&key, &lesson, ebpf.UpdateNoExist)
		}
	}
	if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) && !errors.Is(err, ebpf.ErrKeyExist) {
		return false, fmt.Errorf("forget a name: %w", err)
	}
	return !isLive(), nil
}
