// Package finding declares what the engine reports.
package finding

import (
	"net/netip"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
)

// Action is what happened to an operation that violates a policy.
type Action string

// The actions.
const (
	Denied Action = "Denied"
	// WouldDeny is for a monitor policy, and for an enforce policy in an enforcement gap.
	WouldDeny Action = "WouldDeny"
	// Reported is for a behavior that cannot be refused, such as dns.
	Reported Action = "Reported"
)

// Violation is one or more equal operations of a subject that violate policies. Each verdict
// adds Count to one finding.
type Violation struct {
	Subject  string
	Behavior coverage.Behavior
	// Target is a path, address:port, protocol or domain name; a syscall's or a capability's name, such
	// as "ptrace" or "SYS_ADMIN"; for ingress the local port, such as "tcp/8080"; for link the new
	// path. Like all that a workload controls, it may hold any bytes.
	Target string
	// Flow is set for network, protocol and ingress.
	Flow Flow
	// Flags is set for open, Origin for exec and Link for link.
	Flags  OpenFlags
	Origin Provenance
	Link   Link
	// Command is the first argument of the syscalls bpf, prctl, ptrace and unshare.
	Command int64
	// Reading is set if a sensor made this, and not the engine. It is then never taken for a repeat.
	Reading  *Reading
	Verdicts []Verdict
	Count    uint64
	// Time is that of the first operation, or for repeats the time at which they were collected.
	Time time.Time
	// Since is set for repeats, none of which is older.
	Since time.Time
	// Process made the first such operation. It is never nil, and must not be changed.
	Process *Process
}

// Flow describes a connection or an exchange of datagrams. What is not known is zero.
type Flow struct {
	Peer netip.AddrPort
	// Domain is the name that the subject asked for and was given Peer's address.
	Domain string
	// Protocol is as a rule names it, but without the ALPN: "tls", not "tls/h2".
	Protocol, ALPN string
}

// Verdict is one policy's part in a violation.
type Verdict struct {
	Policy string
	// Generation is that of the policy which was in force. It is zero for a file that gives none.
	Generation int64
	Action     Action
	// Exception names the one that excuses the operation. Such a verdict is no finding.
	Exception string
	// Filter is the policy's monitorFilter, which has yet to be applied, or nil.
	Filter *policy.Filter
	// Watcher, if set, has yet to see the operation, and its answer takes the place of this verdict.
	Watcher Watcher
	// Detection is set if Policy names a detection rule.
	Detection *Detection
}

// Watcher is shown the operations that it asked for.
type Watcher interface {
	// See returns a verdict if the operation is a finding. It must not block, and may be called concurrently.
	See(Violation) (Verdict, bool)
}

// Process is who made an operation. For an exec it is the program that was, or would have been,
// started. It is zero for a packet that the kernel sent on its own time.
type Process struct {
	PID, UID uint32
	Comm     string
	Path     string
	Args     []string
	// ArgsCut is set if there were more arguments than Args.
	ArgsCut bool
	// Parents is the chain of parents, nearest first.
	Parents []Parent
}

// Parent is one process in a chain of parents.
type Parent struct {
	PID  uint32
	Comm string
}
