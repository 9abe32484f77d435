package finding

import (
	"fmt"
	"slices"
	"strings"
)

// OpenFlags is what an open asked for.
type OpenFlags uint8

// The flags.
const (
	Read OpenFlags = 1 << iota
	Write
	Create
	Truncate
	Append

	AllFlags = Read | Write | Create | Truncate | Append
)

func flagNames() []string { return []string{"read", "write", "create", "truncate", "append"} }

// Names returns the flags that are set, in lower case and in the order of their values.
func (f OpenFlags) Names() (names []string) {
	for bit, name := range flagNames() {
		if f&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// ParseOpenFlags is the inverse of Names.
func ParseOpenFlags(names []string) (flags OpenFlags, _ error) {
	for _, name := range names {
		bit := slices.Index(flagNames(), name)
		if bit < 0 {
			return 0, fmt.Errorf("%q is not an open flag; use %s", name, strings.Join(flagNames(), ", "))
		}
		flags |= 1 << bit
	}
	return flags, nil
}

// Provenance is where a program came from.
type Provenance uint8

// The provenances.
const (
	// FromUnknown is for a subject whose root is no overlay, and so has no image to compare with.
	FromUnknown Provenance = iota
	// FromImage is a lower layer of the overlay that is the subject's root.
	FromImage
	// FromElsewhere is that overlay's upper layer, another mount, or memory.
	FromElsewhere
)

// String returns "unknown", "image" or "elsewhere".
func (p Provenance) String() string { return [...]string{"unknown", "image", "elsewhere"}[p] }

// Link is a new name for a file.
type Link struct {
	Kind LinkKind
	// Source is the path that is linked to or renamed.
	Source string
}

// LinkKind is the way in which a file gets a new name.
type LinkKind string

// The kinds.
const (
	HardLink     LinkKind = "hard"
	SymbolicLink LinkKind = "symbolic"
	Rename       LinkKind = "rename"
)

// Unresolved is the target of an operation whose path could not be built.
const Unresolved = "(unresolved)"
