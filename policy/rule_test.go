package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

func compileRule(spec v1alpha1.DetectionRuleSpec) (*Rule, error) {
	object := &v1alpha1.DetectionRule{Spec: spec}
	object.Name = "r"
	return CompileRule(object, Vocabulary{Syscalls: []string{"bpf", "ptrace"}, Capabilities: []string{"BPF"}})
}

func ruleOf(t *testing.T, spec string) (*Rule, error) {
	t.Helper()
	var written v1alpha1.DetectionRuleSpec
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &written); err != nil {
		t.Fatal(err)
	}
	return compileRule(written)
}

func mustRule(t *testing.T, event coverage.Behavior, condition string) *Rule {
	t.Helper()
	r, err := compileRule(v1alpha1.DetectionRuleSpec{Event: event, Condition: condition, Baseline: v1alpha1.BaselineOptional})
	if err != nil {
		t.Fatalf("%s: %v", condition, err)
	}
	return r
}

func TestRuleMistakes(t *testing.T) {
	const valid = "event: open, condition: 'true', "
	for _, tc := range []struct{ spec, field, message string }{
		{"condition: 'true'", "event", "is missing; write open, exec, network"},
		{"event: protocol, condition: 'true'", "event", `"protocol" is not an event`},
		{"event: Exec, condition: 'true'", "event", `write "exec"`},
		{valid + "scope: host", "scope", `write "Host"`},
		{valid + "scope: Host, podSelector: {}", "scope", "use nodeSelector"},
		{valid + "nodeSelector: {}", "nodeSelector", "only a Host rule"},
		{valid + "scope: Host, nodeSelector: {matchLabels: {'a b': c}}", "nodeSelector.matchLabels", "is not valid"},
		{valid + "severity: Severe", "severity", "Info, Low, Medium, High or Critical"},
		{valid + "baseline: required", "baseline", `write "Required"`},
		{valid + "mitre: [T1059, '1059']", "mitre[1]", "not an ATT&CK id"},
		{valid + "cooldown: -1s", "cooldown", "out of range"},
		{valid + "cooldown: 25h", "cooldown", "out of range"},
		{valid + "message: a file was opened", "message", "needs quotes of its own"},
		{valid + "message: event.pid", "message", "yields int, not a string"},
		{valid + "targets: [etc/shadow]", "targets[0]", "relative path"},
		{"event: syscall, targets: [PTRACE]", "targets[0]", "in lower case"},
		{"event: capability, targets: [CAP_BPF]", "targets[0]", `without "CAP_"`},
		{"event: ingress, targets: ['8080']", "targets[0]", `"tcp/8080"`},
		{"event: network, targets: [192.0.2.0/33]", "targets[0]", "prefix length"},
		{"event: dns, targets: [192.0.2.1]", "targets[0]", "not a name"},
		{"event: open", "condition", "is missing"},
		{"event: open, condition: event.open.path", "condition", "yields string, not a bool"},
		{"event: open, condition: \"event.exec.filename == ''\"", "condition", "event.open.{flags, path}"},
		{"event: open, condition: baseline.opened('/a')", "condition", `needs "baseline: Required"`},
		{"event: open, condition: \"http.get('a') == {}\"", "condition", "which a rule cannot"},
		{"event: open, baseline: Required, condition: \"baseline.opened('/a', ['O_RDWR'])\"", "condition", `"O_RDWR" is not a flag`},
		{"event: open, baseline: Required, condition: baseline.reached('example.com')", "condition", "reachedName takes a name"},
		{"event: open, baseline: Required, condition: \"baseline.reached('::1', 65536)\"", "condition", "65536 is not a port"},
	} {
		_, err := ruleOf(t, tc.spec)
		problems, _ := errors.AsType[FieldErrors](err)
		if len(problems) != 1 || problems[0].Field != "spec."+tc.field || !strings.Contains(problems[0].Message, tc.message) {
			t.Errorf("%s: got %v, want %q at %s", tc.spec, err, tc.message, tc.field)
		}
	}
}

func TestRuleTargets(t *testing.T) {
	for spec, want := range map[string]string{
		"event: link, targets: [/a/**, '**/b', /a/**]":       "{[/a/** **/b] [] [] []}",
		"event: network, targets: ['*.a.test:443', '::1']":   "{[] [*.a.test:443 ::1] [] []}",
		"event: dns, targets: [A.test.]":                     "{[] [] [a.test] []}",
		"event: ingress, targets: [TCP/080, udp/53, tcp/80]": "{[] [] [] [tcp/80 udp/53]}",
		"event: syscall, targets: [bpf, '*']":                "{[] [] [] []}",
	} {
		r, err := ruleOf(t, spec)
		if err != nil {
			t.Fatalf("%s: %v", spec, err)
		}
		holds, err := r.Holds(eventOf(r.Event), nil)
		if got := fmt.Sprint(r.Targets); got != want || !holds || err != nil {
			t.Errorf("%s: got %s, which holds: %t, %v", spec, got, holds, err)
		}
	}
}

func TestARuleSeesTheWholeEvent(t *testing.T) {
	const common = "event.uid == 9 && event.program == '/c' && event.parents == ['sh'] && event.pid == 7 && event.pod.name == '2' && "
	for behavior, own := range map[coverage.Behavior]string{
		coverage.Open:       "event.open.flags == ['read', 'write'] && event.open.path == 'tcp/80'",
		coverage.Exec:       "event.exec.origin == 'image' && event.exec.invoked == 'py' && event.exec.argvKnown && event.exec.argv[2] == 'b'",
		coverage.Network:    "event.kind == 'net' && event.net.destIP == '192.0.2.1' && event.net.domain == 'd.example'",
		coverage.Ingress:    "event.ingress.protocol == 'tcp' && event.ingress.port == 80 && event.ingress.peerIP == '192.0.2.1'",
		coverage.DNS:        "event.dns.qname == 'd.example'",
		coverage.Syscall:    "event.syscall.name == 'tcp/80' && event.syscall.command == 5",
		coverage.Capability: "event.capability.name == 'tcp/80'",
		coverage.Link:       "event.link.kind == 'hard' && event.link.source == '/s' && event.link.path == 'tcp/80'",
	} {
		e := eventOf(behavior)
		e.Path, e.UID, e.Program, e.Parents, e.Flags = "tcp/80", 9, "/c", []string{"sh"}, []string{"read", "write"}
		e.Origin, e.Invoked, e.Command, e.LinkKind, e.LinkSource = "image", "py", 5, "hard", "/s"
		if holds, err := mustRule(t, behavior, common+own).Holds(e, nil); !holds || err != nil {
			t.Errorf("%s: got %t, %v", own, holds, err)
		}
	}
}

func TestARuleThatCannotTellFails(t *testing.T) {
	unsure := Event{Behavior: coverage.Exec, Path: "\x1b", Origin: "unknown", Pod: &Pod{ContainerID: "c", Partial: true}}
	for condition, want := range map[string]string{
		"'a' in event.exec.argv":                                 "not all the arguments",
		"event.comm == 'a'":                                      "the process is not known",
		"event.program == 'a'":                                   "program is not known",
		"event.exec.origin == 'elsewhere'":                       "no overlay",
		"event.pod.ownerKind == 'Job'":                           "has not told of the pod",
		"baseline.reached(event.exec.filename)":                  `"\x1b" is not an IP address`,
		"baseline.opened('/a', ['read', dyn(1)])":                "not a string",
		"dyn(baseline) == dyn(baseline)":                         "can only be asked",
		"lists.range(999).all(a, lists.range(999).all(b, true))": "limit",
	} {
		if holds, err := mustRule(t, coverage.Exec, condition).Holds(unsure, nil); holds || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %t, %v; want %q", condition, holds, err, want)
		}
	}
	// A command or a host has no image.
	unsure.Pod = &Pod{}
	if holds, err := mustRule(t, coverage.Exec, "event.exec.origin == 'unknown'").Holds(unsure, nil); !holds || err != nil {
		t.Errorf("got %t, %v", holds, err)
	}
}

func TestWhatARuleLetsTheKernelKeep(t *testing.T) {
	const known = "baseline.opened(event.open.path)"
	for _, tc := range []struct {
		event     coverage.Behavior
		condition string
		want      bool
	}{
		{coverage.Open, "!" + known, true},
		{coverage.Open, "event.uid == 0 && (event.pid > 1 && !baseline.opened(event.open.path, event.open.flags))", true},
		{coverage.Open, "!(event.uid == 0 || " + known + ")", true},
		{coverage.Open, "event.uid == 0 || !" + known, false},
		{coverage.Open, "!(event.uid == 0 && " + known + ")", false},
		{coverage.Open, "!!" + known, false},
		{coverage.Open, "!baseline.opened(event.open.path, ['write'])", false},
		{coverage.Open, "!baseline.opened(event.program)", false},
		{coverage.Open, "!baseline.ran(event.open.path)", false},
		{coverage.Open, "cel.bind(event, {'open': {'path': '/a'}}, !" + known + ")", false},
		{coverage.Exec, "!baseline.ranAs(event.exec.filename, event.exec.invoked)", true},
		{coverage.Exec, "!baseline.ran(event.exec.filename, event.exec.argv)", false},
		{coverage.Network, "!baseline.reached(event.net.destIP)", true},
		{coverage.Network, "!baseline.reachedName(event.net.domain)", false},
		{coverage.Ingress, "!baseline.accepted(event.ingress.protocol, event.ingress.port)", true},
	} {
		if got := mustRule(t, tc.event, tc.condition).SparesKnown(); got != tc.want {
			t.Errorf("%s: got %t", tc.condition, got)
		}
	}
}

func TestWhatARuleReads(t *testing.T) {
	for spec, want := range map[string][]bool{
		"condition: event.net.destPort == 1":                {false, false, false},
		"condition: event.uid == 0":                         {true, false, false},
		"condition: 'true', message: event.comm":            {true, false, false},
		"condition: 'true', message: string(event.time)":    {false, true, false},
		"condition: \"event.net.domain == ''\"":             {false, false, true},
		"targets: [a.test]":                                 {false, false, true},
		"condition: 'cel.bind(e, event, e.net.destPort>0)'": {true, true, true},
	} {
		r, err := ruleOf(t, "event: network, "+spec)
		if err != nil {
			t.Fatalf("%s: %v", spec, err)
		}
		if diff := cmp.Diff(want, []bool{r.ReadsProcess(), r.ReadsTime(), r.UsesNames()}); diff != "" {
			t.Errorf("%s: the process, the time and names:\n%s", spec, diff)
		}
	}
}

func FuzzRule(f *testing.F) {
	f.Add("!baseline.reached(event.net.destIP, event.net.destPort)", "event.comm", "192.0.2.1:443")
	f.Add("baseline.opened('/a', [?optional.none(), 'read']) || !baseline.completed()", "string(dyn(baseline))", "*")
	f.Add("!(!(true))", "type(baseline) == int ? 'a' : '%s'.format([dyn(baseline)])", "")
	f.Fuzz(func(t *testing.T, condition, message, target string) {
		r, err := compileRule(v1alpha1.DetectionRuleSpec{
			Event: coverage.Network, Baseline: v1alpha1.BaselineOptional, Condition: condition, Message: message, Targets: []string{target},
		})
		errs := []error{err}
		if err == nil {
			e := Event{Behavior: coverage.Network, Peer: netip.MustParseAddrPort("[::1]:1"), Domain: target}
			_, unjudged := r.Holds(e, nil)
			_, unsaid := r.Says(e, nil)
			errs = []error{unjudged, unsaid}
		}
		if err := errors.Join(errs...); err != nil && strings.ContainsAny(err.Error(), "\x1b\x00\r") {
			t.Errorf("%q is not printable", err)
		}
	})
}
