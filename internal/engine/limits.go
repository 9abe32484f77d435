package engine

import (
	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
)

// Limits returns the routes that a backend is known not to judge. docs/platforms.md explains each.
func Limits(behavior coverage.Behavior, backend string) []string {
	if backend == "" || behavior.Source() == "" {
		return []string{}
	}
	switch behavior {
	case coverage.Network:
		return []string{"packet-socket", "inherited-socket", "lingering-data", "unseen-answer", "own-resolver"}
	case coverage.Protocol:
		return []string{"packet-socket", "inherited-socket", "lingering-data", "first-data", "older-exchange"}
	case coverage.DNS:
		return []string{"packet-socket", "inherited-socket", "encrypted-dns", "other-port", "local-resolver"}
	case coverage.Ingress:
		return []string{"packet-socket", "inherited-socket", "other-transport", "older-exchange"}
	case coverage.Flow:
		return []string{"packet-socket", "inherited-socket", "forwarded-packet"}
	case coverage.Malware:
		return []string{"interpreted", "library", "other-root", "swapped-file", "nested-script"}
	case coverage.Syscall:
		return []string{"seccomp", "io-uring"}
	case coverage.Link:
		return []string{"io-uring", "bind-mount", "replaced-path"}
	case coverage.Capability:
		if bpf.Hooks(backend) == bpf.Tracepoint {
			return []string{"borrowed-credentials", "memory-check"}
		}
		return []string{"borrowed-credentials", "quiet-check"}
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
