package bpf

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

type digest [sha256.Size]byte

// table is a Table as the kernel holds it. Subjects whose tables are equal share one.
type table struct {
	header    cTable
	paths     map[cPathKey]cRule // keyed with table 0
	addresses map[cAddressKey]cRule
	names     map[cNameKey]uint64

	digest digest
	id     uint32
	users  int
}

func newTable[V Value](from Table[V]) *table {
	t := &table{
		header:    cTable{DefaultDeny: cMask{Word: from.DefaultDeny}, Enforcing: cMask{Word: from.Enforcing}, Apart: uint8(from.Apart)},
		paths:     map[cPathKey]cRule{},
		addresses: map[cAddressKey]cRule{},
		names:     map[cNameKey]uint64{},
	}
	t.header.ExceptionCount = uint8(len(from.Exceptions))
	for i, e := range from.Exceptions {
		expires := min(max(e.Expires.Unix(), 0), math.MaxUint32)
		t.header.Exceptions[i] = cException{Expires: uint32(expires), Bit: uint16(e.Bit), Policy: uint16(e.Policy)}
	}
	w := &from.Watches
	t.header.Yielding.Word, t.header.ByProcess.Word, t.header.ByTime.Word = w.Yielding, w.ByProcess, w.ByTime
	for i, mask := range w.ByAccess {
		t.header.ByAccess[i].Word = mask
	}
	if w.All != (Mask{}) {
		t.header.Watched = 1
	}
	if w.Noted {
		t.header.Noted = 1
	}
	if len(from.Exceptions) > 0 || from.Apart != ApartNever || w.ByProcess.Or(w.ByTime) != (Mask{}) {
		t.header.Refined = 1
	}
	return t
}

func (t *table) entries() int { return len(t.paths) + len(t.addresses) + len(t.names) }

// isEmpty is true of a table that the kernel has no use for.
func (t *table) isEmpty() bool {
	return t.entries() == 0 && t.header.DefaultDeny.Word == Mask{} && t.header.Learns|t.header.Remembers|t.header.Watched|t.header.Noted == 0
}

func encodeRule(r Rule) cRule { return cRule{Deny: cMask{Word: r.Deny}, Allow: cMask{Word: r.Allow}} }

// canMatch is false for a value that is longer than anything the kernel hashes.
func (p Path) canMatch() bool {
	const pathBytes, nameBytes = 8 * pathWords, 256
	switch p.Form {
	case Named:
		return len(p.Text) < nameBytes
	case Applet:
		return len(path.Dir(p.Text)) < pathBytes && len(path.Base(p.Text)) < nameBytes
	default:
		return len(p.Text) < pathBytes
	}
}

func (s *cSecret) encodePaths(from Table[Path]) *table {
	t := newTable(from)
	rules := map[Path]Rule{}
	for value, rule := range from.Rules {
		if !value.canMatch() {
			continue
		}
		rules[value] = rules[value].Or(rule)
		switch value.Form {
		case Below:
			folder := Path{Exact, value.Text}
			rules[folder] = rules[folder].Or(rule)
			end := len(strings.TrimSuffix(value.Text, "/"))
			t.header.FolderEnds[end/8%len(t.header.FolderEnds)] |= 1 << (end % 8)
		case Named:
			t.header.NameLengths |= 1 << (len(value.Text) % 64)
		case Applet:
			t.header.HasApplets = 1
		case Exact:
		}
	}
	for value, rule := range rules {
		hash := s.hash(value)
		t.paths[cPathKey{Hash: hash, Form: uint32(value.Form)}] = encodeRule(rule)
		for _, bit := range []uint64{hash[0]>>20 + uint64(value.Form), hash[0] >> 33, hash[0] >> 46} {
			t.admit(bit)
		}
	}
	return t
}

// admit sets a bit of the filter.
func (t *table) admit(bit uint64) {
	t.header.Filter[bit/64%uint64(len(t.header.Filter))] |= 1 << (bit % 64)
}

// fixedBits is those of the table, the port and the family, which come before the address in its key.
const fixedBits = 64

// encodeAddresses gives each entry the rules of the wider prefixes too, since a trie finds only the longest.
func encodeAddresses(from Table[Address], learn, remember bool) *table {
	t := newTable(from)
	if remember {
		t.header.Remembers = 1
	}
	if learn {
		t.header.Learns, t.header.Refined = 1, 1
	}
	named := patterns{}
	for value, rule := range from.Rules {
		if value.Port != 0 {
			t.header.HasPorts = 1
		}
		if !value.Prefix.IsValid() {
			named.add(value.Domain.pattern(), value.Port, rule)
			continue
		}
		address := value.Prefix.Addr()
		for bits := range value.Prefix.Bits() {
			rule = rule.Or(from.Rules[Address{Prefix: netip.PrefixFrom(address, bits).Masked(), Port: value.Port}])
		}
		key := cAddressKey{PrefixBits: uint32(fixedBits + value.Prefix.Bits()), To: cEndpoint{Port: value.Port}}
		key.To.Address, key.To.Family = encodeAddress(address)
		t.addresses[key] = encodeRule(rule)
	}
	return named.into(t)
}

// bytesOf views a generated struct, which has neither pointers nor unnamed padding.
func bytesOf[T cTable | cPathKey | cAddressKey | cNameKey | cRule | cRecord | cTarget | cWord | cParent](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

func (t *table) sum() digest {
	entries := make([]string, 0, t.entries())
	for key, rule := range t.paths {
		entries = append(entries, "p"+string(bytesOf(&key))+string(bytesOf(&rule)))
	}
	for key, rule := range t.addresses {
		entries = append(entries, "a"+string(bytesOf(&key))+string(bytesOf(&rule)))
	}
	for key := range t.names {
		entries = append(entries, "n"+string(bytesOf(&key)))
	}
	slices.Sort(entries)

	hash := sha256.New()
	hash.Write(bytesOf(&t.header))
	for _, entry := range entries {
		hash.Write([]byte(entry))
	}
	return digest(hash.Sum(nil))
}

// hold returns the kernel's copy of t, storing it if no other subject has. No subject can see a
// table before it is whole. An empty table needs no copy.
func (k *Kernel) hold(t *table) (*table, error) {
	if t.isEmpty() {
		return nil, nil
	}
	t.digest = t.sum()
	if shared, ok := k.tables[t.digest]; ok {
		shared.users++
		return shared, nil
	}

	limit := k.headers.capacity()
	for t.id == 0 || k.tableIDs[t.id] {
		t.id++
	}
	if t.id >= limit {
		return nil, fmt.Errorf("%w for more than %d different rule tables", ErrFull, limit-1)
	}
	if k.generation += maxSets; k.generation < maxSets {
		k.generation += maxSets // 0 is what a new flow is marked with
	}
	t.header.Generation, t.users = k.generation, 1
	k.tables[t.digest], k.tableIDs[t.id] = t, true
	if err := k.store(t); err != nil {
		return nil, errors.Join(err, k.release(t))
	}
	return t, nil
}

func (k *Kernel) store(t *table) error {
	for key, rule := range t.paths {
		key.Table = t.id
		if err := put(k.maps.Maps["path_rules"], key, rule, "path rules"); err != nil {
			return err
		}
	}
	for key, rule := range t.addresses {
		key.Table = t.id
		if err := put(k.maps.Maps["address_rules"], key, rule, "network rules"); err != nil {
			return err
		}
	}
	for key, id := range t.names {
		key.Table = uint16(t.id)
		if err := put(k.maps.Maps["name_rules"], key, id, "name rules"); err != nil {
			return err
		}
	}
	return k.headers.put(t.id, t.header)
}

func put[K, V comparable](m *ebpf.Map, key K, value V, what string) error {
	err := m.Put(&key, &value)
	switch {
	case errors.Is(err, unix.E2BIG), errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("%w for more than %d %s", ErrFull, m.MaxEntries(), what)
	case err != nil:
		return fmt.Errorf("store %s: %w", what, err)
	}
	return nil
}

// release undoes hold. No running program may be using the table. If its entries cannot be
// removed, its id is never used again.
func (k *Kernel) release(t *table) error {
	if t == nil {
		return nil
	}
	if t.users--; t.users > 0 {
		return nil
	}
	delete(k.tables, t.digest)
	for key := range t.paths {
		key.Table = t.id
		if err := remove(k.maps.Maps["path_rules"], key); err != nil {
			return err
		}
	}
	for key := range t.addresses {
		key.Table = t.id
		if err := remove(k.maps.Maps["address_rules"], key); err != nil {
			return err
		}
	}
	for key := range t.names {
		key.Table = uint16(t.id)
		if err := remove(k.maps.Maps["name_rules"], key); err != nil {
			return err
		}
	}
	delete(k.tableIDs, t.id)
	return nil
}
