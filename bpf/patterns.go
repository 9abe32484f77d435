package bpf

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// patterns holds rules for texts, by their port. A pattern that ends in a NUL matches one text, and
// any other the texts that it begins: see name_key in c/layout.h.
type patterns map[string]map[uint16]Rule

func backwards(text string) string {
	reversed := []byte(text)
	slices.Reverse(reversed)
	return string(reversed)
}

func (d Domain) pattern() string {
	if d.Below {
		return backwards(d.Name) + "."
	}
	return backwards(d.Name) + "\x00"
}

func (p Protocol) pattern() string {
	if p.ALPN == "" {
		return string(rune(p.Kind))
	}
	return string(rune(p.Kind)) + p.ALPN + "\x00"
}

// add leaves out a pattern that is longer than any text.
func (p patterns) add(pattern string, port uint16, rule Rule) {
	if len(pattern) > len(cNameKey{}.Text) {
		return
	}
	if p[pattern] == nil {
		p[pattern] = map[uint16]Rule{}
	}
	p[pattern][port] = p[pattern][port].Or(rule)
}

// into puts the patterns in a table. A trie finds only the narrowest, so each gets the rules of the
// wider ones too. A pattern's id is the same in every table, as the names that are learned keep it.
func (p patterns) into(t *table) *table {
	const tableBits, idBits = 16, 64
	for pattern := range p {
		sum := sha256.Sum256([]byte(pattern))
		id := binary.NativeEndian.Uint64(sum[:])
		name := cNameKey{PrefixBits: uint32(tableBits + 8*len(pattern))}
		copy(name.Text[:], pattern)
		t.names[name] = id

		ports := map[uint16]Rule{}
		for end := range len(pattern) {
			for port, rule := range p[pattern[:end+1]] {
				ports[port] = ports[port].Or(rule)
			}
		}
		for port, rule := range ports {
			to := cEndpoint{Port: port, Family: uint16(cLimitFAMILY_NAME), Address: [4]uint32{uint32(id), uint32(id >> 32)}}
			t.addresses[cAddressKey{PrefixBits: fixedBits + idBits, To: to}] = encodeRule(rule)
		}
	}
	return t
}

func encodeDomains(from Table[Domain]) *table {
	named := patterns{}
	for value, rule := range from.Rules {
		named.add(value.pattern(), 0, rule)
	}
	return named.into(newTable(from))
}

func encodeProtocols(from Table[Protocol]) *table {
	t, named := newTable(from), patterns{}
	for value, rule := range from.Rules {
		named.add(value.pattern(), 0, rule)
		if value.ALPN != "" {
			t.header.HasAlpn = 1
		}
	}
	return named.into(t)
}
