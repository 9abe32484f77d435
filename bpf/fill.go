package bpf

// MapFill is how many entries a map holds, and how many it can.
type MapFill struct {
	Name              string
	Entries, Capacity uint64
}

// Fills returns the maps that refuse an entry when they are full, at a cost in coverage.
func (k *Kernel) Fills() []MapFill {
	k.mu.Lock()
	defer k.mu.Unlock()

	var paths, addresses, names int
	for _, t := range k.tables {
		paths, addresses, names = paths+len(t.paths), addresses+len(t.addresses), names+len(t.names)
	}
	fill := func(name string, entries int) MapFill {
		return MapFill{name, uint64(entries), uint64(k.maps.Maps[name].MaxEntries())}
	}
	return []MapFill{
		fill("subjects", len(k.subjects)),
		{"tables", uint64(len(k.tableIDs) + 1), uint64(k.headers.capacity())}, // the first stands for no rules
		fill("path_rules", paths),
		fill("address_rules", addresses),
		fill("name_rules", names),
		fill("lessons", k.lessons),
	}
}
