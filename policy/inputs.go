package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

// Inputs is what a policy has learned from outside itself. It can be stored as JSON, and serves a
// later generation of the policy too.
type Inputs struct {
	// Lists is a result of [Fetch].
	Lists map[string]List `json:"lists,omitempty"`
	// ClusterDomain ends the names of Services. It is empty where there is no cluster.
	ClusterDomain string `json:"clusterDomain,omitempty"`
	// Services is by namespace/name.
	Services map[string]Service `json:"services,omitempty"`
	// New is set if no generation of the policy has been in force here. Then a default deny waits for
	// the first attempt at its allow list, instead of cutting workloads off for that moment.
	New bool `json:"-"`
}

// List is the last good result of an expression that fetches.
type List struct {
	// Field is the expression's place in the policy.
	Field  string   `json:"field"`
	Values []string `json:"values,omitempty"`
	// Fetched is zero if there has been none.
	Fetched time.Time `json:"fetched,omitzero"`
	// Error is why the last attempt gave no newer one. It is printable.
	Error string `json:"error,omitempty"`
}

// Source does the I/O of expressions, and bounds its time and size.
type Source interface {
	// Get serves http.get.
	Get(url string) (status int, contentType string, body []byte, err error)
	// Resource serves resource.get, with an object as JSON.
	Resource(apiVersion, resource, namespace, name string) ([]byte, error)
}

// CompileWith is [Compile] for a policy that is to be put in force. What it needs and the inputs lack,
// or hold only as it once was, is in Unusable. The time serves to say how old that is.
func CompileWith(rp *v1alpha1.RuntimePolicy, inputs Inputs, now time.Time) (Policy, error) {
	return (&compiler{inputs: &inputs, now: now}).compile(rp)
}

// Fetch evaluates the expressions that fetch, and returns the lists for the next [Inputs]. One that
// fails keeps the values that it has in these.
func Fetch(rp *v1alpha1.RuntimePolicy, inputs Inputs, source Source, now time.Time) map[string]List {
	c := compiler{inputs: &inputs, now: now, source: source, fetched: map[string]List{}}
	_, _ = c.compile(rp) // what is wrong with the policy itself is for CompileWith to say
	return c.fetched
}

// list returns the values of an expression that fetches.
func (c *compiler) list(rule computed, e expr.Expression) []string {
	c.policy.Fetches = true
	if c.inputs == nil {
		return nil
	}
	key := string(rule.behavior) + "/" + e.Digest
	list, tried := c.inputs.Lists[key]
	if c.source != nil {
		if values, err := c.fetch(rule, e); err != nil {
			list.Error = oneLine(err)
		} else {
			list = List{Values: values, Fetched: c.now.UTC().Truncate(time.Millisecond)}
		}
		list.Field, tried = rule.at.String(), true
		c.fetched[key] = list
	}
	switch {
	case !tried:
		c.awaited++
		c.lack(rule.behavior, rule.at, "has not been fetched yet")
		// Until then an expression that has been edited has the values of the one that it replaces.
		for _, earlier := range c.inputs.Lists {
			if earlier.Field == rule.at.String() {
				return earlier.Values
			}
		}
	case list.Fetched.IsZero():
		c.lack(rule.behavior, rule.at, "failed: %s; %s", list.Error, rule.lost)
	case list.Error != "":
		c.lack(rule.behavior, rule.at, "keeps its list of %s, %s old: %s", list.Fetched.Format(time.RFC3339), age(c.now.Sub(list.Fetched)), list.Error)
	}
	return list.Values
}

// fetch takes a list with nothing usable in it for a failure: that is what a login page looks like.
func (c *compiler) fetch(rule computed, e expr.Expression) ([]string, error) {
	values, err := c.scope.Strings(e)
	if err != nil {
		return nil, err
	}
	values = slices.DeleteFunc(values, func(value string) bool { return strings.Trim(value, blanks) == "" })
	if len(values) > 0 && !slices.ContainsFunc(values, rule.valid) {
		return nil, errors.New("none of its values is valid; the first is " + quote(values[0]))
	}
	return values, c.room(len(values))
}

// age is coarse, because every node reports each change to it.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return "under 1 min"
	case d < 10*time.Minute:
		return "over 1 min"
	case d < time.Hour:
		return fmt.Sprintf("over %d min", d.Truncate(10*time.Minute)/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("over %d h", d/time.Hour)
	}
	return fmt.Sprintf("over %d days", d/day)
}

// lack notes an input that is missing or out of date.
func (c *compiler) lack(behavior coverage.Behavior, at *field.Path, format string, args ...any) {
	c.unusable(at, format, args...)
	if c.policy.Lacks == nil {
		c.policy.Lacks = map[coverage.Behavior]FieldError{}
	}
	if _, noted := c.policy.Lacks[behavior]; !noted {
		c.policy.Lacks[behavior] = FieldError{Field: at.String(), Message: fmt.Sprintf(format, args...)}
	}
}

func (c *compiler) checkInterval(interval *metav1.Duration, at *field.Path) {
	switch {
	case interval != nil && interval.Duration < 0:
		c.fail(at, `%q is negative; write a duration such as "5m"`, interval.Duration)
	case c.policy.Fetches && (interval == nil || interval.Duration == 0):
		c.warn(at, "is not set, so what expressions fetch is not refreshed")
	}
}
