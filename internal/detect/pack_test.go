package detect_test

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/policyfile"
)

func pack(t *testing.T) policyfile.Bundle {
	bundle := policyfile.Load([]string{"../../charts/sightline/rules"}, nil)
	if err := bundle.Err(); err != nil || len(bundle.Notes) > 0 || len(bundle.Rules) == 0 {
		t.Fatal(err, bundle.Notes)
	}
	return bundle
}

func TestPackIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(manual), "| Rule | Reports |")
	bundle := pack(t)
	if rows := strings.Count(table, "\n| `"); rows != len(detect.InScope(bundle.Rules, v1alpha1.ScopeContainer)) {
		t.Errorf("the manual has %d rules", rows)
	}
	for i, r := range bundle.Rules {
		name, onHost := strings.CutPrefix(r.Name, "host-")
		_, row, _ := strings.Cut(table, "\n| `"+name+"` |")
		row, _, _ = strings.Cut(row, "\n")
		spec := bundle.RuleSources[i].Object.Spec
		switch {
		case onHost != (r.Scope == v1alpha1.ScopeHost) || spec.Description == "" || spec.Message == "" || len(r.MITRE) == 0 || r.Cooldown == 0:
			t.Errorf("%s is incomplete: %+v", r.Name, spec)
		case !strings.Contains(row, string(r.Severity)) || onHost && strings.HasSuffix(row, "| |") || !onHost && !strings.Contains(row, "| "+string(r.Baseline)+" |"):
			t.Errorf("%s has the row %q", r.Name, row)
		}
	}
}

// The kernel tests trigger each rule. These are the forms of its pattern that they leave out.
func TestPackPatterns(t *testing.T) {
	const projected = "/var/lib/kubelet/pods/0b5e/volumes/kubernetes.io~projected/kube-api-access-x/token"
	link := func(source string) finding.Violation {
		v := did(coverage.Link, "/tmp/a")
		v.Link = finding.Link{Kind: finding.SymbolicLink, Source: source}
		return v
	}
	by := func(program string, v finding.Violation) finding.Violation {
		v.Process.Path, v.Command = program, 5
		return v
	}
	open := func(path string) finding.Violation { return did(coverage.Open, path) }
	reach := func(address string) finding.Violation {
		return did(coverage.Network, netip.AddrPortFrom(netip.MustParseAddr(address), 80).String())
	}
	rules := pack(t).Rules
	for name, tc := range map[string]struct{ reported, quiet []finding.Violation }{
		"unexpected-arguments": {
			[]finding.Violation{did(coverage.Exec, "/bin/busybox", "ls", "-a"), did(coverage.Exec, "/bin/busybox")},
			[]finding.Violation{did(coverage.Exec, "/bin/busybox", "ls", "-l"), did(coverage.Exec, "/bin/busybox", "sh"), did(coverage.Exec, "/bin/other")},
		},
		"service-account-token-read": {
			[]finding.Violation{open("/run/secrets/eks.amazonaws.com/serviceaccount/token"), open("/var/run/secrets/azure/tokens/azure-identity-token"), open("/host" + projected)},
			[]finding.Violation{open("/app/token"), open("/run/secrets/vault/token")},
		},
		"host-service-account-token-read": {[]finding.Violation{open(projected)}, []finding.Violation{by("/usr/bin/kubelet", open(projected))}},
		"process-environment-read": {
			[]finding.Violation{open("/proc/1/task/1/environ"), open("/host/proc/1/environ")},
			[]finding.Violation{open("/proc/self/task/9/environ"), open("/app/1/environ")},
		},
		"sensitive-file-link": {
			[]finding.Violation{link("/host/etc/gshadow-"), link("/etc/sudoers.d/a"), link("/home/a/.ssh/id_rsa"), link("/run/secrets/kubernetes.io/serviceaccount/token")},
			[]finding.Violation{link("/etc/shadow.4711"), link("/usr/share/netc/shadow"), link("/etc/sudoers.dist")},
		},
		"host-bpf-program-load":    {[]finding.Violation{by("/tmp/a", did(coverage.Syscall, "bpf"))}, []finding.Violation{by("memfd:crun_cloned:/proc/self/exe", did(coverage.Syscall, "bpf"))}},
		"host-program-from-memory": {[]finding.Violation{did(coverage.Exec, "memfd:")}, []finding.Violation{did(coverage.Exec, "memfd:runc_cloned:/proc/self/exe")}},
		"host-unexpected-egress":   {[]finding.Violation{reach("198.51.100.1"), reach("2001:db8::1")}, []finding.Violation{reach("10.244.0.7"), reach("fd00::7")}},
	} {
		r := rules[slices.IndexFunc(rules, func(r *detect.Rule) bool { return r.Name == name })]
		set := detect.Watches(detect.Subject{Rules: []*detect.Rule{r}, Index: learned(t, v1alpha1.Learned{}), Ledger: coverage.New(coverage.Options{})})
		for i, v := range slices.Concat(tc.reported, tc.quiet) {
			if found := verdicts(set, v); (len(found) == 1) != (i < len(tc.reported)) || r.Failure() != nil {
				t.Errorf("%s: %s %s gives %v, %v", name, v.Target, v.Link.Source, found, r.Failure())
			}
		}
	}
}
