//go:build kernel

package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"testing"
)

const (
	fileSource    = "openexec-observe"
	argsSource    = "exec-trace"
	networkSource = "egress-observe"
	dnsSource     = "dnsquery"
	linkSource    = "link-trace"
)

// diagnosis is what `doctor -o json` prints.
type diagnosis struct {
	Kernel, State string
	Sources       []sourceHealth
	Enforcement   []struct {
		Behavior behavior
		health
		Limits []string
	}
	Facts struct {
		Kernel, Cgroups, Lockdown string
		LSMs                      []string
		Variables                 map[string]string
	}
}

type sourceHealth struct {
	Source string
	health
	Rejected []health
}

type health struct{ State, Backend, Reason, Message, Remedy string }

func (m machine) doctor(t *testing.T, flags ...string) diagnosis {
	t.Helper()
	return diagnose(m.sightline(t, slices.Concat([]string{"doctor"}, m.flags, flags)...))
}

// diagnose runs a doctor, and checks that its exit status agrees with what it prints.
func diagnose(inv *invocation) (d diagnosis) {
	inv.t.Helper()
	r := inv.execute("-o", "json")
	must(inv.t, json.Unmarshal([]byte(r.stdout), &d))
	want := 1
	if d.State == covered {
		want = 0
	}
	equal(inv.t, "the exit status of a doctor that says "+d.State, r.status, want)
	return d
}

func (d diagnosis) source(t *testing.T, name string) sourceHealth {
	t.Helper()
	i := slices.IndexFunc(d.Sources, func(s sourceHealth) bool { return s.Source == name })
	if i < 0 {
		t.Fatalf("doctor says nothing of %s: %+v", name, d)
	}
	return d.Sources[i]
}

func (s sourceHealth) rejectedBackends() (backends []string) {
	for _, rejection := range s.Rejected {
		backends = append(backends, rejection.Backend)
	}
	return backends
}

func (h health) checkBlind(t *testing.T, reason string, words ...string) {
	t.Helper()
	if h.State != blind || h.Reason != reason || h.Remedy == "" {
		t.Errorf("got %+v, want Blind for %s, with a remedy", h, reason)
	}
	contains(t, "the message", h.Message, words...)
}

func testDoctor(t *testing.T, m machine) {
	sources := map[string]string{
		fileSource: m.backend, argsSource: tracepoint, networkSource: "cgroup", dnsSource: "cgroup",
		"syscall-trace": tracepoint, "ingress-observe": "cgroup", linkSource: tracepoint, "network-flows": "cgroup",
	}
	enforcers := map[behavior]string{opens: m.backend, execs: m.backend, network: "cgroup", "protocol": "cgroup"}
	if m.backend == tracepoint {
		enforcers[opens], enforcers[execs] = "fanotify", "fanotify"
	}

	t.Run("json", func(t *testing.T) {
		d := m.doctor(t)
		if m.name == guestLockdown {
			equal(t, "state", d.State, blind)
			d.source(t, linkSource).checkBlind(t, "KernelUnsupported", "lockdown")
			delete(sources, linkSource)
		} else {
			equal(t, "state", d.State, covered)
		}
		if capabilities := d.source(t, "capability-trace"); capabilities.State != covered || m.name != host && capabilities.Backend != "fexit" {
			t.Errorf("got %+v, want it Covered, and in a guest by fexit", capabilities)
		}
		equal(t, "kernel", d.Kernel+"\n", readFile(t, "/proc/sys/kernel/osrelease"))
		equal(t, "facts", []string{d.Facts.Kernel, d.Facts.Variables["net.ipv4.ping_group_range"]}, []string{d.Kernel, "0 0"})
		if m.name != host {
			equal(t, "cgroups", d.Facts.Cgroups, "unified")
			equal(t, "bpf is a security module", slices.Contains(d.Facts.LSMs, "bpf"), m.name != guestNoLSM)
			equal(t, "locked down", d.Facts.Lockdown == "confidentiality", m.name == guestLockdown)
		}
		for name, backend := range sources {
			equal(t, name, d.source(t, name).health, health{State: covered, Backend: backend})
		}
		got := map[behavior]string{}
		for _, e := range d.Enforcement {
			got[e.Behavior] = e.Backend
			if e.State != covered || len(e.Limits) == 0 {
				t.Errorf("got %+v, want it Covered and with its limits", e)
			}
		}
		equal(t, "enforcement", got, enforcers)

		// Each backend that is better than the one in use was tried, unless the flag ruled it out.
		var better []string
		if order := []string{lsm, fmodRet, tracepoint}; m.flags == nil {
			better = order[:max(0, slices.Index(order, m.backend))]
		}
		files := d.source(t, fileSource)
		equal(t, "rejected backends", files.rejectedBackends(), better)
		for _, rejection := range files.Rejected {
			if rejection.Reason == "" || rejection.Message == "" {
				t.Errorf("a backend was rejected without a cause: %+v", rejection)
			}
		}
	})

	if m.name != host {
		return
	}
	t.Run("text", func(t *testing.T) {
		r := m.sightline(t, "doctor").execute()
		equal(t, "exit status", r.status, 0)
		hasRow := func(name, backend string) {
			if !regexp.MustCompile(`(?m)^ +` + name + ` +Covered +` + backend + `$`).MatchString(r.stdout) {
				t.Errorf("no row gives %s as Covered by %s:\n%s", name, backend, r.stdout)
			}
		}
		for name, backend := range sources {
			hasRow(name, backend)
		}
		for b, backend := range enforcers {
			hasRow(string(b), backend)
		}
	})
}
