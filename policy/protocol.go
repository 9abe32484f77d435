package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxALPNLen is the length in bytes of the longest ALPN that a rule can name.
const MaxALPNLen = 63

// The kinds of protocol. No rule can name Unclassified, so only a default deny applies to it.
const (
	TLS          = "tls"
	QUIC         = "quic"
	SSH          = "ssh"
	DNS          = "dns"
	HTTP1        = "http/1.1"
	HTTP2        = "http/2"
	Unclassified = "unclassified"
)

// Protocol is what a flow speaks, or the value of a protocol rule.
type Protocol struct {
	Kind string
	// ALPN is the first that a TLS client offers. A rule without one matches whatever is offered.
	ALPN string
}

// String returns the value as a policy writes it.
func (p Protocol) String() string {
	if p.ALPN == "" {
		return p.Kind
	}
	return p.Kind + "/" + p.ALPN
}

// Matches reports whether the value covers what a flow speaks.
func (p Protocol) Matches(spoken Protocol) bool {
	return p.Kind == spoken.Kind && (p.ALPN == "" || p.ALPN == spoken.ALPN)
}

// parseProtocol reads any value of a protocol rule but "*". It has no warning.
func parseProtocol(value string) (p Protocol, warning string, err error) {
	kinds := []string{TLS, QUIC, SSH, DNS, HTTP1, HTTP2}
	alpn, isALPN := strings.CutPrefix(value, TLS+"/")
	switch {
	case slices.Contains(kinds, value):
		return Protocol{Kind: value}, "", nil
	case slices.Contains(kinds, strings.ToLower(value)):
		return Protocol{}, "", fmt.Errorf("is not a protocol; write %q, in lower case", strings.ToLower(value))
	case value == Unclassified:
		return Protocol{}, "", errors.New(`cannot be named: only a default deny, "*", applies to it`)
	case !isALPN:
		return Protocol{}, "", errors.New("is not a protocol; write tls, tls/<alpn>, quic, ssh, dns, http/1.1 or http/2")
	case alpn == "" || len(alpn) > MaxALPNLen:
		return Protocol{}, "", fmt.Errorf(`needs an ALPN of 1 to %d bytes, as in "tls/h2"; "tls" matches any`, MaxALPNLen)
	case strings.ContainsFunc(alpn, func(r rune) bool { return r <= ' ' || r > '~' || r == '*' || r == '?' }):
		return Protocol{}, "", errors.New(`has an ALPN with a wildcard, a space or a byte that is not printable ASCII; "tls" matches any`)
	}
	return Protocol{Kind: TLS, ALPN: alpn}, "", nil
}
