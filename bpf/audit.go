package bpf

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

// Audit compares every subject's entries with what was stored, and puts back what differs. It
// returns the subjects whose entries were wrong, and what was wrong with each. It also forgets the
// names that have expired.
func (k *Kernel) Audit() (map[*Subject]error, error) {
	k.mu.Lock()
	defer k.mu.Unlock()

	toAll := errors.Join(k.tallies.audit(), k.headers.audit())
	if !holds(k.maps.Maps["settings"], uint32(0), k.settings) {
		toAll = errors.Join(toAll, errors.New("the settings in the kernel were changed"))
	}
	broken, err := k.auditTables()
	// What the programs remember cannot be checked, so none of it outlasts an audit. This follows the clock too.
	if err = errors.Join(err, k.storeSettings(), k.forget()); err != nil {
		return nil, err
	}
	damaged := map[*Subject]error{}
	for _, s := range k.subjects {
		if toAll != nil {
			damaged[s] = toAll
		}
		for _, t := range s.tables {
			if err := broken[t]; err != nil {
				damaged[s] = err
			}
		}
		if err := errors.Join(s.auditHoles(), s.auditNotes()); err != nil {
			damaged[s] = err
		}
		if !holds(k.maps.Maps["subjects"], s.entry.Cgroup, s.entry) {
			damaged[s] = errors.Join(errors.New("its entry in the subjects map was removed or changed"),
				put(k.maps.Maps["subjects"], s.entry.Cgroup, s.entry, "subjects"), k.storeSettings())
		}
	}
	return damaged, nil
}

func (k *Kernel) auditTables() (map[*table]error, error) {
	byID := map[uint32]*table{}
	for _, t := range k.tables {
		byID[t.id] = t
	}

	counts := entryCounts{map[*table]int{}, map[*table]int{}}
	err := errors.Join(
		auditEntries(k.maps.Maps["path_rules"], counts, func(key cPathKey, rule cRule) (*table, bool) {
			t := byID[key.Table]
			key.Table = 0
			return t, t != nil && t.paths[key] == rule
		}),
		auditEntries(k.maps.Maps["address_rules"], counts, func(key cAddressKey, rule cRule) (*table, bool) {
			t := byID[key.Table]
			key.Table = 0
			return t, t != nil && t.addresses[key] == rule
		}),
		auditEntries(k.maps.Maps["name_rules"], counts, func(key cNameKey, id uint64) (*table, bool) {
			t := byID[uint32(key.Table)]
			key.Table = 0
			return t, t != nil && t.names[key] == id
		}),
	)
	if err != nil {
		return nil, err
	}

	broken := map[*table]error{}
	for _, t := range k.tables {
		missing, wrong := t.entries()-counts.right[t], counts.wrong[t]
		if missing != 0 || wrong != 0 {
			broken[t] = errors.Join(fmt.Errorf("%d of its rules were removed, changed or added", max(missing, wrong)), k.store(t))
		} else if !k.headers.holds(t.id, t.header) {
			broken[t] = errors.Join(errors.New("its rule table was changed"), k.store(t))
		}
	}
	return broken, nil
}

type entryCounts struct{ right, wrong map[*table]int }

// auditEntries counts a map's entries by their table, and removes those that it should not have.
func auditEntries[K, V comparable](m *ebpf.Map, counts entryCounts, check func(K, V) (*table, bool)) error {
	var strays []error
	err := each(m, func(key K, value V) {
		if t, ok := check(key, value); ok {
			counts.right[t]++
		} else {
			counts.wrong[t]++
			strays = append(strays, remove(m, key))
		}
	})
	return errors.Join(append(strays, err)...)
}

func holds[K, V comparable](m *ebpf.Map, key K, want V) bool {
	var got V
	return m.Lookup(&key, &got) == nil && got == want
}
