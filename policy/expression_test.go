package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

const denyField = "spec.behaviors[0].open.deny.expression"

// denying has a literal beside the expression. Variables are written "name=expression".
func denying(expression string, variables ...string) *v1alpha1.RuntimePolicy {
	object := &v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}}
	object.Spec.Behaviors = []v1alpha1.Behavior{{Open: &v1alpha1.Rules{Deny: &v1alpha1.Rule{Values: []string{"/literal"}, Expression: expression}}}}
	for _, variable := range variables {
		name, source, _ := strings.Cut(variable, "=")
		object.Spec.Variables = append(object.Spec.Variables, v1alpha1.NamedExpression{Name: name, Expression: source})
	}
	return object
}

func denied(p Policy) string { return strings.Trim(fmt.Sprint(p.Open.Deny), "[]") }

// doubling defines v0 as seed, and each next variable from the one before, which stands for $.
func doubling(seed, step string, times int) []string {
	variables := []string{"v0=" + seed}
	for i := range times {
		variables = append(variables, fmt.Sprintf("v%d=%s", i+1, strings.ReplaceAll(step, "$", fmt.Sprintf("variables.v%d", i))))
	}
	return variables
}

func TestExpressionsYieldValues(t *testing.T) {
	variables := []string{"users=['a', 'b']", "homes=variables.users.map(u, '/home/' + u)", "m={'z': 1, 'y': 2, 'x': 3, 'w': 4, 'v': 5}"}
	for expression, want := range map[string]string{
		`variables.homes + ['/literal', '/home//a']`:                                                                                  "/home/a /home/b",
		`'/a,/B'.lowerAscii().replace('a', 'c').split(',')`:                                                                           "/c /b",
		`[['', 'a', 'b'].join('/'), ['/', 'c'].join()]`:                                                                               "/a/b /c",
		`[regex.replace('/a1', '[0-9]', '/**')]`:                                                                                      "/a/**",
		`cel.bind(l, ['/b', '/a', '/b'], l.distinct().sort())`:                                                                        "/a /b",
		`sets.contains([1, 2], [1]) ? ['/%d'.format(['ab'.indexOf('b')])] : []`:                                                       "/1",
		`[string(base64.decode('L2E=')), '/' + string(math.abs(-2))]`:                                                                 "/a /2",
		`[{'a': '/a'}[?'b'].orValue('/none')]`:                                                                                        "/none",
		`json.unmarshal('{"b": ["/b"], "a": ["/a"]}').transformList(k, v, v[0])`:                                                      "/a /b",
		`['/' + string(json.unmarshal('{"n": [443]}').n[0] + 1)]`:                                                                     "/444",
		`' /a,\n/b\r\n,'.split(',')`:                                                                                                  "/a /b",
		`['192.0.2.1', 'x', '198.51.100.1'].filter(s, isIP(s) && cidr('192.0.2.0/24').containsIP(s)).map(s, '/' + s)`:                 "/192.0.2.1",
		`[url('https://a.example/b?c').getEscapedPath(), ['/y', '/x'].min(), '/%d'.format([['a', 'b'].indexOf('b')])]`:                "/b /x /1",
		`'x /a1 y /b2'.findAll('/[a-z][0-9]')`:                                                                                        "/a1 /b2",
		`quantity('1Ki').asInteger() == 1024 && semver('1.2.3').major() == 1 && !format.uuid().validate('').hasValue() ? [] : ['/k']`: "/k",
		`dyn(['/a'])`:                 "/a",
		`variables.m.map(k, '/' + k)`: "/v /w /x /y /z",
		`variables.m.transformMap(k, v, v * 2).transformList(k, v, '/' + k + string(v))`:                 "/v10 /w8 /x6 /y4 /z2",
		`variables.m == {'v': 5, 'w': 4, 'x': 3, 'y': 2, 'z': 1} && has(variables.m.v) ? ['/same'] : []`: "/same",
	} {
		got, err := Compile(denying(expression, variables...))
		if err != nil || len(got.Unusable) > 0 || denied(got) != "/literal "+want {
			t.Errorf("%s: got %s, %v, %v; want %s", expression, denied(got), got.Unusable, err, want)
		}
	}
}

func TestAnExpressionThatYieldsNothingKeepsItsDependency(t *testing.T) {
	got, err := Compile(objectOf(t, withSpec(`behaviors: [{open: {}}, {exec: {deny: {expression: "[]"}}}, {network: {allow: {expression: "[]"}}}]`)))
	if want := []coverage.Behavior{coverage.Exec, coverage.Network}; err != nil || !slices.Equal(got.Behaviors(), want) || len(got.Unusable) > 0 {
		t.Errorf("got %v, %v, %v; want %v", got.Behaviors(), got.Unusable, err, want)
	}
}

func TestAMistakeInAnExpressionRefusesThePolicy(t *testing.T) {
	for _, tc := range []struct {
		object         *v1alpha1.RuntimePolicy
		field, message string
	}{
		{denying("['/a',\n  '/b'"), denyField, "is not valid CEL at 2:7: Syntax error"},
		{denying("\x1b[2J"), denyField, `\x1b`},
		{denying("['/a'] + 1"), denyField, "no matching overload"},
		{denying("'/a'"), denyField, "put it in [brackets]"},
		{denying("[1]"), denyField, "yields list(int), not a list(string)"},
		{denying("variables.n", "n=1"), denyField, "yields int"},
		{denying("variables.typo", "n=1"), denyField, "undeclared reference"},
		{denying("['a'].filter(s, s.matches('('))"), denyField, "invalid matches argument"},
		{denying(strings.Repeat("[", 1000)), denyField, "recursion"},
		{denying("[]" + strings.Repeat(" ", expr.MaxLength)), denyField, "the limit is 65536"},
		{denying("variables.a", "a=variables.b", "b=[]"), "spec.variables[0].expression", "undeclared reference"},
		{denying("[]", "a=1", "a=2"), "spec.variables[1].name", "an earlier variable"},
		{denying("[]", "a-b=1"), "spec.variables[0].name", `"a-b" is not a name`},
		{denying("[]", "a="), "spec.variables[0].expression", "is missing"},
		{denying("[]", doubling("1", "$", maxVariables)...), "spec.variables", "the limit is 64"},
		{denying("http.get('https://feed.example').statusCode + ''"), denyField, "yields"},
		{denying("[http.get('https://feed.example').body.find('(')]"), denyField, "missing closing )"},
		{denying("http.get(1).body"), denyField, "no matching overload"},
		{denying("variables.a", "a=resource.get('v1', 'configmaps', 'a')"), "spec.variables[0].expression", "no matching overload"},
	} {
		_, err := Compile(tc.object)
		got, _ := errors.AsType[FieldErrors](err)
		if len(got) != 1 || got[0].Field != tc.field || !strings.Contains(got[0].Message, tc.message) {
			t.Errorf("error %v, want one at %s with %q", err, tc.field, tc.message)
			continue
		}
		checkPrintable(t, err.Error())
	}
}

func TestTheRestHoldsWhenAnExpressionFails(t *testing.T) {
	const memory = "the limit of 32 MiB"
	long := doubling("'aaaaaaaaaaaaaaaa'", "$ + $", 14)
	for name, tc := range map[string]struct {
		object  *v1alpha1.RuntimePolicy
		message string
	}{
		"error":          {denying("['/a', ['/b'][1]]"), "index out of bounds: 1; it denies nothing"},
		"escape":         {denying(`[{'a': '/a'}['\x1b\n']]`), `no such key: \x1b\n`},
		"item":           {denying("['/a', 1]"), "item 1 of the result is of type int"},
		"dyn":            {denying("dyn(1)"), "the result is of type int"},
		"variable":       {denying("[string(variables.n)]", "n=1 / 0"), "variables.n has no value"},
		"values":         {denying("lists.range(200).map(a, '/a,').join().replace(',', lists.range(100).map(b, ',').join('/b')).split(',')"), "bring the policy to 20002"},
		"steps":          {denying("cel.bind(l, lists.range(100), l.all(a, l.all(b, l.all(c, c >= 0)))) ? ['/a'] : []"), "1000000 steps"},
		"doubled list":   {denying("variables.v50", doubling("['/a']", "$ + $", 50)...), "30000 items"},
		"nested list":    {denying("variables.v50 == variables.v50 ? ['/a'] : []", doubling("[1]", "dyn([$, $])", 50)...), memory},
		"replace":        {denying("[variables.v14.replace('', variables.v14)]", long...), memory},
		"regex":          {denying("[regex.replace(variables.v14, 'a', variables.v14)]", long...), memory},
		"join":           {denying("[variables.v10.split('').join(variables.v14)]", long...), memory},
		"findAll":        {denying("variables.v14.findAll('a')", long...), "30000 items"},
		"not JSON":       {denying("json.unmarshal('[')"), "json.unmarshal: the text is not JSON"},
		"much JSON":      {denying("json.unmarshal('[' + variables.v16 + '1]')", doubling("'1,1,1,1,1,1,1,1,'", "$ + $", 16)...), memory},
		"distinct":       {denying("lists.range(30000).distinct().map(i, '/a')"), memory},
		"absorbed by or": {denying("variables.v14.replace('', variables.v14) == '' || true ? ['/a'] : []", long...), memory},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Compile(tc.object)
			problems := FieldErrors(got.Unusable).Error()
			if err != nil || denied(got) != "/literal" || !strings.Contains(problems, tc.message) {
				t.Fatalf("got %.100s, %v, and unusable:\n%s\nwant %q", denied(got), err, problems, tc.message)
			}
			checkPrintable(t, got.Unusable[0].Error())
		})
	}
}

func TestADefaultDenyOutlivesItsAllowList(t *testing.T) {
	got, err := Compile(objectOf(t, withSpec(`behaviors: [{exec: {deny: {expression: "['*']"}, allow: {values: [/app], expression: "['/sh', [''][1]]"}}}]`)))
	if err != nil {
		t.Fatal(err)
	}
	if set := (Set{got}); len(set.Exec("/app", "app")) != 0 || len(set.Exec("/sh", "sh")) != 1 {
		t.Errorf("rules: %+v", got.Exec)
	}
	want := []FieldError{{"spec.behaviors[0].exec.allow.expression", "failed: index out of bounds: 1; it allows nothing, and a default deny still holds"}}
	if diff := cmp.Diff(want, got.Unusable); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadValuesAreLeftOutAndCounted(t *testing.T) {
	got, err := Compile(denying("lists.range(100).map(i, 'a/' + string(i)) + ['/good']"))
	if err != nil || denied(got) != "/literal /good" || len(got.Unusable) != maxUnusable {
		t.Fatalf("got %s, %v, %v", denied(got), got.Unusable, err)
	}
	want := []FieldError{
		{denyField, `"a/0" is left out: it is a relative path; start it with "/"`},
		{denyField, "81 more problems are not shown, from here on"},
	}
	if diff := cmp.Diff(want, []FieldError{got.Unusable[0], got.Unusable[maxUnusable-1]}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnExpressionCanFillAPolicy(t *testing.T) {
	got, err := Compile(denying(fmt.Sprintf("lists.range(%d).map(i, '/srv/tenants/' + string(i) + '/secrets/**')", maxValues-1)))
	if err != nil || len(got.Open.Deny) != maxValues {
		t.Errorf("got %d values, %v, %v", len(got.Open.Deny), got.Unusable, err)
	}
}

func TestLiteralsNeedNoCEL(t *testing.T) {
	object := denying("")
	// Setting CEL up takes thousands of allocations.
	if n := testing.AllocsPerRun(3, func() { _, _ = Compile(object) }); n > 200 {
		t.Errorf("%v allocations", n)
	}
}
