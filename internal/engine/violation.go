package engine

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/policy"
)

// target is what an operation was aimed at.
type target struct {
	text string
	flow finding.Flow

	flags   finding.OpenFlags
	origin  finding.Provenance
	link    finding.Link
	command int64
}

// verdict returns an event's target and the bits that it violates. The tracepoint backend knows a
// script only by the path that it was run by, so that is resolved and judged here, if it is still there.
func (r *ruleset) verdict(event bpf.Event) (_ target, violated bpf.Mask, resolved bool) {
	if event.Operation.Stream() == bpf.StreamLink {
		return r.judgeLink(event)
	}
	if !event.Script {
		at := targetOf(event)
		at.text = r.programName(at.text, event.Applet)
		return at, event.Violated, true
	}
	// A script that is run from a descriptor has a name that means something else in this process.
	given := "/" + strings.TrimLeft(event.Path, "/")
	for _, own := range []string{"/dev/fd/", "/proc/self/fd/"} {
		if rest, ok := strings.CutPrefix(given, own); ok {
			given = fmt.Sprintf("/proc/%d/fd/%s", event.Process.PID, rest)
		}
	}
	file, err := r.root.Resolve(given)
	canonical := policy.Canonical(file, 0)
	rules, compileErr := r.judged()
	at := target{text: canonical}
	if len(r.watchers[bpf.StreamExec]) > 0 {
		at.origin = originOf(r.root, file)
	}
	return at, lookUp(rules.Exec, canonical, ""), err == nil && compileErr == nil && r.root.Exists(file)
}

type violation struct {
	finding.Violation
	// slipped is set if an enforce policy denies the operation, and it was let through.
	slipped bool
}

func (r *ruleset) violation(s *Subject, stream bpf.Stream, at target, violated bpf.Mask, refused bool, process *finding.Process) violation {
	v := violation{Violation: finding.Violation{
		Subject: s.name, Behavior: behaviorOf(stream), Target: cmp.Or(at.text, finding.Unresolved), Flow: at.flow,
		Flags: at.flags, Origin: at.origin, Link: at.link, Command: at.command,
		Count: 1, Time: time.Now(), Process: process,
	}}
	shown := -1
	for bit := range violated.All() {
		if after := bit - r.firstWatchBit(stream); after >= 0 {
			if i := r.watchers[stream][after]; i != shown && !refused {
				shown, v.Verdicts = i, append(v.Verdicts, finding.Verdict{Watcher: r.watches.Watches[i].Watcher})
			}
			continue
		}
		position, exception := bit, ""
		if bit >= len(r.Policies) {
			e := r.excuses[stream][bit-len(r.Policies)]
			position, exception = e.policy, e.name
		}
		p := &r.Policies[position]
		verdict := finding.Verdict{Policy: p.Name, Generation: p.Generation, Action: finding.WouldDeny, Exception: exception, Filter: p.Filter}
		switch {
		case stream == bpf.StreamDNS:
			verdict.Action = finding.Reported
		case !p.Enforces() || exception != "":
		case refused:
			verdict.Action = finding.Denied
		default:
			v.slipped = true
		}
		v.Verdicts = append(v.Verdicts, verdict)
	}
	return v
}

// programName gives a multi-call binary as the link that a rule knows it by, if one does.
func (r *ruleset) programName(file, invoked string) string {
	if invoked == "" {
		return file
	}
	if link, ok := r.Links[path.Join(file, invoked)]; ok {
		return link
	}
	return file
}

func targetOf(event bpf.Event) target {
	switch event.Operation.Stream() {
	case bpf.StreamNetwork:
		return target{text: event.Peer.String(), flow: finding.Flow{Peer: event.Peer, Domain: event.Domain}}
	case bpf.StreamProtocol:
		protocol := spoken(event.Protocol)
		return target{text: protocol.String(), flow: finding.Flow{Peer: event.Peer, Protocol: protocol.Kind, ALPN: protocol.ALPN}}
	case bpf.StreamDNS:
		return target{text: cmp.Or(event.Domain, ".")}
	case bpf.StreamSyscall, bpf.StreamCapability, bpf.StreamIngress:
		return target{text: nameOf(event.Operation.Stream(), event.Word), flow: finding.Flow{Peer: event.Peer}, command: int64(event.Command)}
	case bpf.StreamLink:
		return target{text: path.Clean(event.Path)}
	default:
		origins := [...]finding.Provenance{bpf.SourceImage: finding.FromImage, bpf.SourceElsewhere: finding.FromElsewhere}
		return target{text: event.Path, flags: finding.OpenFlags(event.Access), origin: origins[event.Source]}
	}
}

// behaviors has that of each stream.
func behaviors() []coverage.Behavior {
	return []coverage.Behavior{
		bpf.StreamOpen: coverage.Open, bpf.StreamExec: coverage.Exec, bpf.StreamNetwork: coverage.Network,
		bpf.StreamProtocol: coverage.Protocol, bpf.StreamDNS: coverage.DNS, bpf.StreamArgs: coverage.Exec,
		bpf.StreamSyscall: coverage.Syscall, bpf.StreamCapability: coverage.Capability, bpf.StreamIngress: coverage.Ingress, bpf.StreamLink: coverage.Link,
	}
}

func behaviorOf(stream bpf.Stream) coverage.Behavior { return behaviors()[stream] }

// StreamOf returns the stream in which a behavior's operations are judged.
func StreamOf(behavior coverage.Behavior) bpf.Stream {
	return bpf.Stream(slices.Index(behaviors(), behavior))
}
