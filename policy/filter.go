package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

const (
	maxConditions    = 64
	maxConditionName = 63
)

// Filter is a monitorFilter. It is safe for concurrent use, and a nil one passes everything.
type Filter struct {
	names []string

	mu         sync.Mutex
	conditions *expr.Conditions
}

// Event is what a filter sees of an operation that violates its policy.
type Event struct {
	Behavior coverage.Behavior
	Time     time.Time
	// Path is that of an open or exec.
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

// ReadsProcess reports whether the filter may tell equal operations of two processes apart.
func (f *Filter) ReadsProcess() bool { return f.reads("pid") || f.reads("comm") }

// ReadsTime reports whether it may tell any two operations apart.
func (f *Filter) ReadsTime() bool { return f.reads("time") }

// ReadsDomain reports whether it may read the name by which a destination was reached.
func (f *Filter) ReadsDomain() bool { return f.reads("net.domain") }

func (f *Filter) reads(field string) bool { return f != nil && f.conditions.Reads(field) }

// Passes reports whether an event is to be reported. The conditions are tried in order. If one fails,
// or rests on something that is not known, the event passes, and the printable error says why.
func (f *Filter) Passes(event Event) (bool, error) {
	if f == nil {
		return true, nil
	}
	fields := event.fields()
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, name := range f.names {
		holds, err := f.conditions.Holds(i, fields)
		if err != nil {
			return true, fmt.Errorf("monitorFilter %s failed, so the finding was reported: %s", quote(name), oneLine(err))
		}
		if !holds {
			return false, nil
		}
	}
	return true, nil
}

type fields = map[string]any

func (e Event) fields() fields {
	all := fields{
		"time": e.Time, "pid": int64(e.PID), "comm": e.Comm, "count": int64(e.Count),
		"kernelDenied": e.KernelDenied, "wouldDeny": e.WouldDeny, "pod": e.Pod.fields(),
	}
	if e.PID == 0 {
		unknown := expr.Unknown("the process is not known")
		all["pid"], all["comm"] = unknown, unknown
	}
	kind := string(e.Behavior)
	switch e.Behavior {
	case coverage.Open:
		all[kind] = fields{"path": e.Path}
	case coverage.Exec:
		exec := fields{"filename": e.Path, "argv": e.Argv}
		if e.Argv == nil {
			exec["argv"] = expr.Unknown("not all the arguments are known")
		}
		all[kind] = exec
	case coverage.Network:
		kind = "net"
		all[kind] = fields{"destIP": e.Peer.Addr().Unmap().String(), "destPort": int64(e.Peer.Port()), "domain": e.Domain}
	case coverage.Protocol:
		all[kind] = fields{"protocol": e.Protocol, "alpn": e.ALPN}
	case coverage.DNS:
		all[kind] = fields{"qname": e.Domain}
	}
	all["kind"] = kind
	return all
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

func (c *compiler) compileFilter(written *v1alpha1.MonitorFilter, at *field.Path) {
	if written == nil {
		return
	}
	if c.enforcing() {
		c.fail(at, "an enforce policy reports every refusal; remove monitorFilter")
		return
	}
	at = at.Child("expressions")
	if n := len(written.Expressions); n == 0 || n > maxConditions {
		c.fail(at, "has %d entries; write from 1 to %d, or remove monitorFilter", n, maxConditions)
		return
	}
	conditions, err := expr.NewConditions()
	if err != nil {
		c.fail(at, "%s", oneLine(err))
		return
	}
	f := &Filter{conditions: conditions}
	for i, e := range written.Expressions {
		entry := at.Index(i)
		switch {
		case e.Name == "" || utf8.RuneCountInString(e.Name) > maxConditionName:
			c.fail(entry.Child("name"), "must have from 1 to %d characters", maxConditionName)
		case slices.Contains(f.names, e.Name):
			c.fail(entry.Child("name"), "%s is also the name of an earlier expression; rename one", quote(e.Name))
		}
		f.names = append(f.names, e.Name)
		if strings.TrimSpace(e.Expression) == "" {
			c.fail(entry.Child("expression"), "is missing")
		} else if err := conditions.Add(e.Expression); err != nil {
			c.fail(entry.Child("expression"), "%s", oneLine(err))
		}
	}
	c.policy.Filter = f
}
