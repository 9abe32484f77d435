package policy

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

// Event is what a filter, or a detection rule, sees of an operation.
type Event struct {
	Behavior coverage.Behavior
	Time     time.Time
	// Path is that of an open, an exec or a new link. It is also the name of a syscall or a
	// capability, and the "tcp/8080" of ingress.
	Path string
	Peer netip.AddrPort
	// Domain is the name that was asked for: in a question, or before Peer was reached.
	Domain string
	// Protocol is "tls", not "tls/h2".
	Protocol, ALPN string
	// PID is 0 if the process is not known.
	PID  uint32
	Comm string
	// Argv is nil unless all the arguments of an exec are known.
	Argv  []string
	Count uint64
	// KernelDenied is set if it was refused, for whichever policy.
	KernelDenied, WouldDeny bool
	// Pod is zero for a subject that is no container, and nil if it is not known.
	Pod *Pod

	// Only rules see the rest.

	UID uint32
	// Program is the path of the process's program, or empty if that is not known.
	Program string
	// Parents holds the names of its parents, nearest first.
	Parents []string
	// Flags are an open's, by name.
	Flags []string
	// Invoked is an exec's first argument or, as in `busybox ls`, the one that chooses the applet.
	Invoked string
	// Origin says where an exec's file lies: "image", "elsewhere" or "unknown".
	Origin string
	// Command is the first argument of a syscall that has commands.
	Command int64
	// LinkKind is "hard", "symbolic" or "rename", and LinkSource what is linked to or renamed.
	LinkKind, LinkSource string
}

// Pod is a container and its pod.
type Pod struct {
	Namespace, Name, UID     string
	Container, ContainerID   string
	OwnerKind, OwnerName     string
	NodeName, ServiceAccount string
	Labels                   map[string]string
	// Partial is set while only the container runtime has told of it, which knows no owner or account.
	Partial bool
}

type fields = map[string]any

// kindOf returns the name of a behavior's part of an event.
func kindOf(b coverage.Behavior) string {
	if b == coverage.Network {
		return "net"
	}
	return string(b)
}

// fields holds more than any one expression may read: the declared type of event decides that.
func (e Event) fields() fields {
	kind := kindOf(e.Behavior)
	all := fields{
		"kind": kind, kind: e.part(), "time": e.Time, "count": int64(e.Count), "kernelDenied": e.KernelDenied, "wouldDeny": e.WouldDeny,
		"pid": int64(e.PID), "comm": e.Comm, "uid": int64(e.UID), "program": e.Program, "parents": e.Parents, "pod": e.Pod.fields(),
	}
	if e.Program == "" {
		all["program"] = expr.Unknown("the process's program is not known")
	}
	if e.PID == 0 {
		unknown := expr.Unknown("the process is not known")
		all["pid"], all["comm"], all["uid"], all["parents"] = unknown, unknown, unknown, unknown
	}
	return all
}

func (e Event) part() fields {
	switch e.Behavior {
	case coverage.Open:
		return fields{"path": e.Path, "flags": e.Flags}
	case coverage.Exec:
		exec := fields{"filename": e.Path, "argv": e.Argv, "argvKnown": e.Argv != nil, "invoked": e.Invoked, "origin": e.Origin}
		if e.Argv == nil {
			exec["argv"] = expr.Unknown("not all the arguments are known")
		}
		// A container has an image, so a rule about that must not pass over it in silence.
		if e.Origin == "unknown" && (e.Pod == nil || e.Pod.ContainerID != "") {
			exec["origin"] = expr.Unknown("the container's root is no overlay, so its image cannot be told from later files")
		}
		return exec
	case coverage.Network:
		return fields{"destIP": e.Peer.Addr().Unmap().String(), "destPort": int64(e.Peer.Port()), "domain": e.Domain}
	case coverage.Protocol:
		return fields{"protocol": e.Protocol, "alpn": e.ALPN}
	case coverage.DNS:
		return fields{"qname": e.Domain}
	case coverage.Ingress:
		protocol, digits, _ := strings.Cut(e.Path, "/")
		port, _ := strconv.ParseInt(digits, 10, 64) // zero for a protocol that has no ports
		return fields{"protocol": protocol, "port": port, "peerIP": e.Peer.Addr().Unmap().String()}
	case coverage.Link:
		return fields{"kind": e.LinkKind, "source": e.LinkSource, "path": e.Path}
	default:
		return fields{"name": e.Path, "command": e.Command}
	}
}

func (p *Pod) fields() any {
	if p == nil {
		return expr.Unknown("the pod is not known")
	}
	all := fields{
		"namespace": p.Namespace, "name": p.Name, "uid": p.UID, "container": p.Container, "containerID": p.ContainerID,
		"ownerKind": p.OwnerKind, "ownerName": p.OwnerName, "nodeName": p.NodeName, "serviceAccount": p.ServiceAccount, "labels": p.Labels,
	}
	if p.Partial {
		unknown := expr.Unknown("the API server has not told of the pod yet")
		all["ownerKind"], all["ownerName"], all["serviceAccount"] = unknown, unknown, unknown
	}
	return all
}
