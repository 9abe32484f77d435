package engine

import (
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
)

// Limits returns the routes that a backend is known not to judge. docs/platforms.md explains each.
func Limits(behavior coverage.Behavior, backend string) []string {
	if backend == "" {
		return []string{}
	}
	switch behavior {
	case coverage.Network:
		return []string{"packet-socket", "inherited-socket", "lingering-data", "unseen-answer", "own-resolver"}
	case coverage.Protocol:
		return []string{"packet-socket", "inherited-socket", "lingering-data", "first-data", "older-exchange"}
	case coverage.DNS:
		return []string{"packet-socket", "inherited-socket", "encrypted-dns", "other-port", "local-resolver"}
	default:
	}

	limits := []string{"hard-link", "rename", "bind-mount", "case-fold", "inherited-descriptor"}
	if behavior == coverage.Exec {
		limits = []string{"hard-link", "rename", "bind-mount", "case-fold", "ld.so", "applet-name"}
	}
	switch {
	case bpf.Hooks(backend) != bpf.Tracepoint:
		return limits
	case behavior == coverage.Exec:
		return append(limits, "memfd", "later-mount", "nested-script")
	default:
		return append(limits, "procfs", "special-file", "later-mount", "replaced-descriptor")
	}
}
