package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// page gives one answer to every request.
type page struct {
	status            int
	contentType, body string
	err               error
}

func (p page) Get(string) (int, string, []byte, error) {
	return p.status, p.contentType, []byte(p.body), p.err
}

func (p page) Resource(_, _, _, _ string) ([]byte, error) { return []byte(p.body), p.err }

func noon() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

func blocking(t *testing.T, expression string) *v1alpha1.RuntimePolicy {
	object := objectOf(t, withSpec(`evaluationInterval: 1m, variables: [{name: feed, expression: "http.get('https://feed.example')"}],
		behaviors: [{network: {deny: {values: [192.0.2.1]}}}]`))
	object.Spec.Behaviors[0].Network.Deny.Expression = expression
	return object
}

func refresh(t *testing.T, object *v1alpha1.RuntimePolicy, inputs *Inputs, from Source, now time.Time) Policy {
	t.Helper()
	inputs.Lists = Fetch(object, *inputs, from, now)
	return compileWith(t, object, *inputs, now)
}

func compileWith(t *testing.T, object *v1alpha1.RuntimePolicy, inputs Inputs, now time.Time) Policy {
	t.Helper()
	compiled, err := CompileWith(object, inputs, now)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func TestCheckingFetchesNothingAndKeepsTheDependency(t *testing.T) {
	got, err := Compile(objectOf(t, withSpec(`behaviors: [{exec: {deny: {expression: "resource.get('v1', 'configmaps', 'a', 'b').data.c.split(',')"}}}]`)))
	if err != nil || !got.Fetches || !got.Exec.Active() || len(got.Unusable) > 0 || !strings.Contains(fmt.Sprint(got.Warnings), "is not refreshed") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnswersAreDecoded(t *testing.T) {
	const lines = "variables.feed.body.split('\\n')"
	for name, tc := range map[string]struct {
		expression string
		answer     page
		want       string
	}{
		"JSON":                {"variables.feed.body.map(x, string(x))", page{200, "application/json", `["192.0.2.2"]`, nil}, " 192.0.2.2"},
		"JSON served as text": {"variables.feed.body.ips", page{200, "text/plain", "\uFEFF {\"ips\": [\"192.0.2.2\"]}", nil}, " 192.0.2.2"},
		"lines":               {lines, page{200, "", "\uFEFF192.0.2.2\r\n\r\n 192.0.2.3 \r\n", nil}, " 192.0.2.2 192.0.2.3"},
		"text with a bracket": {lines, page{200, "", "[2001:db8::1]:443\n", nil}, " [2001:db8::1]:443"},
		"a printed list":      {"variables.feed.body.split(',')", page{200, "", `['192.0.2.2', '192.0.2.3']`, nil}, " 192.0.2.2 192.0.2.3"},
		"an empty list":       {lines, page{200, "", "\n", nil}, ""},
		"a status":            {"variables.feed.statusCode == 404 ? ['192.0.2.4'] : variables.feed.body", page{status: 404}, " 192.0.2.4"},
		"an object":           {"json.unmarshal(resource.get('v1', 'configmaps', 'a', 'b').data.ips)", page{body: `{"data": {"ips": "[\"::1\"]"}}`}, " ::1"},
	} {
		got := refresh(t, blocking(t, tc.expression), &Inputs{}, tc.answer, noon())
		if fmt.Sprint(got.Network.Deny) != "[192.0.2.1"+tc.want+"]" || len(got.Unusable) > 0 {
			t.Errorf("%s: got %v, %v", name, got.Network.Deny, got.Unusable)
		}
	}
}

func TestAFailedRefreshKeepsTheLastGoodList(t *testing.T) {
	object := blocking(t, "variables.feed.body.split('\\n')")
	for message, bad := range map[string]page{
		`http.get: no \x1b route`:     {err: errors.New("no \x1b route")},
		"the answer has status 503":   {status: 503, body: "192.0.2.9"},
		"the answer is not JSON":      {200, "application/json", `["192.0.2.9`, nil},
		"none of its values is valid": {200, "text/html", "<html>\n<p>Sign in", nil},
		"no such overload":            {200, "", `{"error": "try later"}`, nil},
		"bring the policy to 20001":   {200, "", strings.Repeat("::1\n", maxValues), nil},
		"the limit of 30000 items":    {200, "", strings.Repeat("\n", 40_000), nil},
	} {
		var inputs Inputs
		first := refresh(t, object, &inputs, bad, noon())
		if lack := first.Lacks[coverage.Network]; len(first.Network.Deny) != 1 || !strings.Contains(lack.Message, message) || len(first.Unusable) != 1 {
			t.Errorf("%s, at first: got %v, %v", message, first.Network.Deny, first.Unusable)
		}
		if good := refresh(t, object, &inputs, page{200, "", "192.0.2.2", nil}, noon()); len(good.Lacks)+len(good.Unusable) > 0 {
			t.Errorf("%s, once mended: got %v", message, good.Unusable)
		}
		got := refresh(t, object, &inputs, bad, noon().Add(3*time.Hour+time.Minute))
		lack := got.Lacks[coverage.Network].Message
		if fmt.Sprint(got.Network.Deny) != "[192.0.2.1 192.0.2.2]" || !strings.Contains(lack, "2030-01-01T12:00:00Z, over 3 h old") || !strings.Contains(lack, message) {
			t.Errorf("%s: got %v, %s", message, got.Network.Deny, lack)
		}
		checkPrintable(t, lack)
	}
}

func TestAFeedCanFillAPolicy(t *testing.T) {
	var body strings.Builder
	for i := range maxValues - 1 {
		fmt.Fprintf(&body, "198.18.%d.%d\n", i/256, i%256)
	}
	object := blocking(t, "variables.feed.body.split('\\n').filter(line, !line.startsWith('#'))")
	if got := refresh(t, object, &Inputs{}, page{200, "", body.String(), nil}, noon()); len(got.Network.Deny) != maxValues {
		t.Errorf("got %d values, %v", len(got.Network.Deny), got.Unusable)
	}
}

func TestAListOutlivesAnEdit(t *testing.T) {
	object, inputs := blocking(t, "variables.feed.body"), Inputs{}
	refresh(t, object, &inputs, page{200, "", `["192.0.2.2"]`, nil}, noon())

	object.Spec.Behaviors = append([]v1alpha1.Behavior{{Open: &v1alpha1.Rules{}}}, object.Spec.Behaviors...)
	if got := compileWith(t, object, inputs, noon()); len(got.Network.Deny) != 2 || len(got.Lacks) > 0 {
		t.Errorf("moved: got %v, %v", got.Network.Deny, got.Lacks)
	}
	object.Spec.Behaviors = object.Spec.Behaviors[1:]
	object.Spec.Variables[0].Expression = "http.get('https://other.example')"
	if got := compileWith(t, object, inputs, noon()); len(got.Network.Deny) != 2 || len(got.Lacks) != 1 {
		t.Errorf("another feed, not fetched yet: got %v, %v", got.Network.Deny, got.Lacks)
	}
	if got := refresh(t, object, &inputs, page{status: 500}, noon()); len(got.Network.Deny) != 1 || len(got.Lacks) != 1 {
		t.Errorf("another feed, which fails: got %v, %v", got.Network.Deny, got.Lacks)
	}
}

func TestOnlyANewDefaultDenyWaitsForItsAllowList(t *testing.T) {
	object := objectOf(t, withSpec(`behaviors: [{exec: {allow: {expression: "http.get('https://a.example').body"}}}, {exec: {deny: {values: ["*", /a]}}}]`))
	inputs := Inputs{New: true}
	if got := compileWith(t, object, inputs, noon()); got.Exec.DefaultDeny || len(got.Exec.Deny) != 1 || len(got.Lacks) != 1 {
		t.Errorf("new: got %+v, %v", got.Exec, got.Lacks)
	}
	if got := compileWith(t, object, Inputs{}, noon()); !got.Exec.DefaultDeny {
		t.Errorf("edited: got %+v", got.Exec)
	}
	if got := refresh(t, object, &inputs, page{status: 500}, noon()); !got.Exec.DefaultDeny || len(got.Lacks) != 1 {
		t.Errorf("after a failure: got %+v, %v", got.Exec, got.Lacks)
	}
}

func TestServicesBecomeAddresses(t *testing.T) {
	addr := netip.MustParseAddr
	endpoints := []Endpoint{
		{Addr: addr("10.1.0.1"), Hostname: "db-0", Ports: map[uint16][]uint16{80: {8080}}}, {Addr: addr("10.1.0.2"), Ports: map[uint16][]uint16{80: {8081}}},
	}
	inputs := Inputs{ClusterDomain: "corp.test", Services: map[string]Service{
		"ns/web":   {Exists: true, ClusterIPs: []netip.Addr{addr("10.96.0.1"), addr("fd00::1")}, Endpoints: endpoints},
		"ns/db":    {Exists: true, Endpoints: endpoints},
		"ns/idle":  {Exists: true},
		"ns/alias": {Exists: true, Alias: "db.example"},
		"ns/gone":  {},
		"ns/old":   {Exists: true, ClusterIPs: []netip.Addr{addr("10.96.0.2")}, Error: "forbidden"},
	}}
	for _, tc := range []struct {
		value, want, problem string
		gap                  bool
	}{
		{value: "WEB.ns.svc.corp.test.", want: "10.96.0.1 fd00::1 10.1.0.1 10.1.0.2"},
		{value: "web.ns.svc.corp.test:80", want: "10.96.0.1:80 [fd00::1]:80 10.1.0.1:8080 10.1.0.2:8081"},
		{value: "db.ns.svc.corp.test:5432", want: "10.1.0.1:5432 10.1.0.2:5432"},
		{value: "db-0.db.ns.svc.corp.test", want: "10.1.0.1"},
		{value: "10-1-0-2.web.ns.svc.corp.test:80", want: "10.1.0.2:80"},
		{value: "db-1.db.ns.svc.corp.test", problem: "has no ready endpoint db-1"},
		{value: "idle.ns.svc.corp.test", problem: "no cluster IP and no ready endpoint"},
		{value: "alias.ns.svc.corp.test", problem: `only stands for "db.example"`},
		{value: "gone.ns.svc.corp.test", problem: "Service ns/gone does not exist"},
		{value: "old.ns.svc.corp.test", want: "10.96.0.2", problem: "forbidden", gap: true},
		{value: "new.ns.svc.corp.test", problem: "has not been looked up yet", gap: true},
	} {
		got := compileWith(t, objectOf(t, withSpec(`behaviors: [{network: {deny: {values: ["`+tc.value+`"]}}}]`)), inputs, noon())
		problems := FieldErrors(got.Unusable).Error()
		if fmt.Sprint(got.Network.Deny) != "["+tc.want+"]" || !strings.Contains(problems, tc.problem) || (problems == "") != (tc.problem == "") ||
			(len(got.Lacks) > 0) != tc.gap || len(got.Services) != 1 || !got.Network.Active() {
			t.Errorf("%s: got %v, %q, %v, %v", tc.value, got.Network.Deny, problems, got.Lacks, got.Services)
		}
	}
}

func TestShortFormsOfServices(t *testing.T) {
	for name, want := range map[string]bool{
		"redis": true, "redis.default": true, "redis.default.svc": true, "db-0.db.shop.svc": true,
		"": false, "localhost": false, "example.com": false, "feed.example": false, "github.io": false, "redis.default.svc.cluster.local": false,
	} {
		if got := isShortForm(Domain{Name: name}); got != want {
			t.Errorf("%q: got %t", name, got)
		}
	}
}
