package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

const (
	// MaxDomainLen is the length of the longest name that DNS can carry, without its trailing dot.
	MaxDomainLen = 253
	maxLabelLen  = 63
)

// Domain is a value of a dns rule, or the name in a network rule.
type Domain struct {
	// Name is in lower case, with no trailing dot.
	Name string
	// Below is set by "*.", which matches the names under Name, at any depth, and not Name itself.
	Below bool
}

// String returns the value as a policy writes it.
func (d Domain) String() string {
	if d.Below {
		return "*." + d.Name
	}
	return d.Name
}

// Matches reports whether the value covers a name that is in lower case, with no trailing dot.
func (d Domain) Matches(name string) bool {
	if d.Below {
		return strings.HasSuffix(name, "."+d.Name)
	}
	return d.Name != "" && name == d.Name
}

// parseDomain reads any value of a dns rule but "*". It has no warning.
func parseDomain(value string) (d Domain, warning string, err error) {
	if _, err := netip.ParseAddr(value); err == nil {
		return Domain{}, "", errors.New("is an address, not a name; use network for it")
	}
	if strings.Contains(value, "://") {
		return Domain{}, "", errors.New(`is a URL; write only its host, such as "api.example.com"`)
	}
	d.Name, d.Below = strings.CutPrefix(strings.TrimSuffix(value, "."), "*.")
	if len(d.String()) > MaxDomainLen {
		return Domain{}, "", fmt.Errorf("is longer than %d bytes, which no name can be", MaxDomainLen)
	}
	for label := range strings.SplitSeq(d.Name, ".") {
		if err := checkLabel(label); err != nil {
			return Domain{}, "", err
		}
	}
	d.Name = strings.ToLower(d.Name)
	return d, "", nil
}

func checkLabel(label string) error {
	switch {
	case label == "":
		return errors.New(`has an empty label; write a name such as "api.example.com" or "*.example.com"`)
	case len(label) > maxLabelLen:
		return fmt.Errorf("has a label of more than %d bytes, which no name can have", maxLabelLen)
	}
	for _, r := range label {
		switch {
		case r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z', r >= '0' && r <= '9', r == '-', r == '_':
		case r == '*':
			return errors.New(`has a wildcard that is not its whole first label, as in "*.example.com"`)
		case r > '~':
			return errors.New(`is not ASCII; write an international name as it is asked, in its "xn--" form`)
		default:
			return fmt.Errorf("has %q; a name holds letters, digits, hyphens and underscores", r)
		}
	}
	return nil
}
