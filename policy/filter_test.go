package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

func filterOf(expressions ...string) (*Filter, error) {
	written := &v1alpha1.MonitorFilter{}
	for i, expression := range expressions {
		written.Expressions = append(written.Expressions, v1alpha1.NamedExpression{Name: fmt.Sprint("e", i), Expression: expression})
	}
	compiled, err := Compile(&v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.RuntimePolicySpec{MonitorFilter: written}})
	return compiled.Filter, err
}

func mustFilter(t *testing.T, expressions ...string) *Filter {
	t.Helper()
	f, err := filterOf(expressions...)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func eventOf(behavior coverage.Behavior) Event {
	return Event{
		Behavior: behavior, Time: noon(), Path: "/p", Peer: netip.MustParseAddrPort("[::ffff:192.0.2.1]:443"), Domain: "d.example", Protocol: "tls", ALPN: "h2",
		PID: 7, Comm: "c", Argv: []string{"python", "-m", "b"}, Count: 3, WouldDeny: true, Pod: &Pod{
			Namespace: "1", Name: "2", UID: "3", Container: "4", ContainerID: "5", OwnerKind: "6", OwnerName: "7", NodeName: "8", ServiceAccount: "9",
			Labels: map[string]string{"app": "a"},
		},
	}
}

func TestAFilterSeesTheWholeEvent(t *testing.T) {
	common := []string{
		"event.time == timestamp('2030-01-01T12:00:00Z') && event.comm == 'c' && event.pid == 7 && event.count == 3 && event.wouldDeny && !event.kernelDenied",
		`cel.bind(p, event.pod, p.namespace + p.name + p.uid + p.container + p.containerID + p.ownerKind + p.ownerName + p.nodeName + p.serviceAccount) == '123456789'`,
		"event.pod.labels['app'] == 'a' && !has(event.pod.labels.other)",
		"[has(event.open), has(event.exec), has(event.net), has(event.dns), has(event.protocol)].filter(b, b).size() == 1",
	}
	for behavior, own := range map[coverage.Behavior]string{
		coverage.Open:     "event.kind == 'open' && event.open.path == '/p'",
		coverage.Exec:     "event.kind == 'exec' && event.exec.filename == '/p' && event.exec.argv.indexOf('-m') == 1",
		coverage.Network:  "event.kind == 'net' && cidr('192.0.2.0/24').containsIP(event.net.destIP) && event.net.destPort == 443 && event.net.domain == 'd.example'",
		coverage.DNS:      "event.kind == 'dns' && event.dns.qname.find('[a-z]+$') == 'example'",
		coverage.Protocol: "event.kind == 'protocol' && event.protocol.protocol == 'tls' && event.protocol.alpn == 'h2'",
	} {
		for _, expression := range append([]string{own}, common...) {
			if passes, err := mustFilter(t, "true", expression).Passes(eventOf(behavior)); !passes || err != nil {
				t.Errorf("%s, %s: got %t, %v", behavior, expression, passes, err)
			}
			if passes, err := mustFilter(t, "true", "!("+expression+")").Passes(eventOf(behavior)); passes || err != nil {
				t.Errorf("%s, not %s: got %t, %v", behavior, expression, passes, err)
			}
		}
	}
}

func TestAFilterFailsOpen(t *testing.T) {
	for _, tc := range []struct {
		expression, message string
		edit                func(*Event)
	}{
		{"event.open.path == ''", "no such key: open", func(*Event) {}},
		{"event.pod.labels['\\x1b'] == ''", `no such key: \x1b`, func(*Event) {}},
		{"dyn(event.pid)", "not a bool", func(*Event) {}},
		{"cel.bind(l, lists.range(100), l.all(a, l.all(b, l.all(c, c >= 0)))) && false", "100000 steps", func(*Event) {}},
		{"cel.bind(s, lists.range(2000).map(i, 'aa').join(), s.replace('', s) == '')", "4 MiB", func(*Event) {}},
		{"event.exec.argv.exists(a, a == 'x')", "not all the arguments", func(e *Event) { e.Argv = nil }},
		{"event.comm == 'x'", "the process is not known", func(e *Event) { e.PID = 0 }},
		{"event.pod.name == 'x'", "the pod is not known", func(e *Event) { e.Pod = nil }},
		{"event.pod.ownerKind == 'x'", "has not told of the pod", func(e *Event) { e.Pod.Partial = true }},
	} {
		event := eventOf(coverage.Exec)
		tc.edit(&event)
		passes, err := mustFilter(t, tc.expression, "false").Passes(event)
		if !passes || err == nil || !strings.Contains(err.Error(), tc.message) {
			t.Errorf("%s: got %t, %v", tc.expression, passes, err)
			continue
		}
		checkPrintable(t, err.Error())
	}
}

func TestAFilterHasItsBudgetForEachEvent(t *testing.T) {
	f := mustFilter(t, "lists.range(1000).map(i, string(i)).size() == 0")
	for range 200 {
		if passes, err := f.Passes(eventOf(coverage.Open)); passes || err != nil {
			t.Fatalf("got %t, %v", passes, err)
		}
	}
}

func TestAFilterSaysWhatItReads(t *testing.T) {
	for expression, want := range map[string][3]bool{
		"has(event.net) && event.net.destPort == 1 && event.pod.name == 'pid'": {},
		"event.comm == ''":                        {true, false, false},
		"[1].exists(i, i == event.pid)":           {true, false, false},
		"event.time.getHours() < 6":               {false, true, false},
		"cel.bind(n, event.net, n.domain == '')":  {false, false, true},
		"cel.bind(e, event, e.open.path == '/a')": {true, true, true},
	} {
		f := mustFilter(t, "true", expression)
		if got := [3]bool{f.ReadsProcess(), f.ReadsTime(), f.ReadsDomain()}; got != want {
			t.Errorf("%s: reads process, time and domain: %v", expression, got)
		}
	}
}

func TestAMistakeInAFilterRefusesThePolicy(t *testing.T) {
	for expression, message := range map[string]string{
		" ":                               "is missing",
		"event.comm":                      "yields string, not a bool",
		"event.exec.args == []":           "undefined field 'args'",
		"http.get('a').statusCode == 200": "uses http, which a filter cannot",
		"json.unmarshal('true')":          "uses json, which a filter cannot",
		"variables.a":                     "uses variables, which a filter cannot",
	} {
		_, err := filterOf("true", expression)
		got, _ := errors.AsType[FieldErrors](err)
		if len(got) != 1 || got[0].Field != "spec.monitorFilter.expressions[1].expression" || !strings.Contains(got[0].Message, message) {
			t.Errorf("%s: got %v, want %q", expression, err, message)
		}
	}
}
