package policy

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

const (
	maxBehaviors = 64
	maxValues    = 20_000
)

// Compile validates a policy, evaluates its expressions and merges its
// behaviors. The result depends on nothing but the policy: an expression that
// fetches is only checked, and a Service's name is a domain like any other. Its
// error is a [FieldErrors] with every problem found. The apiVersion, kind and
// status are not examined.
func Compile(rp *v1alpha1.RuntimePolicy) (Policy, error) {
	return (&compiler{}).compile(rp)
}

// compiler gathers the result of one compilation.
type compiler struct {
	inputs *Inputs // nil if the policy is only checked
	now    time.Time
	// source, if it is set, is where the inputs' lists are fetched from, to be put in fetched.
	source  Source
	fetched map[string]List

	policy    Policy
	errs      FieldErrors
	scope     *expr.Scope // nil until an expression is met
	values    int         // all the literal ones, and those computed so far
	unusables int
	awaited   int // the inputs that have had no attempt yet
}

func (c *compiler) compile(rp *v1alpha1.RuntimePolicy) (Policy, error) {
	c.policy = Policy{Name: rp.Name, Generation: rp.Generation, Mode: cmp.Or(rp.Spec.Mode, v1alpha1.ModeMonitor)}
	spec := field.NewPath("spec")
	c.checkMetadata(&rp.ObjectMeta, "policy", field.NewPath("metadata"))
	c.checkMode(spec.Child("mode"))
	c.checkSelectors(&rp.Spec, spec)
	c.defineVariables(rp.Spec.Variables, spec.Child("variables"))
	c.compileBehaviors(&rp.Spec, spec)
	c.checkInterval(rp.Spec.EvaluationInterval, spec.Child("evaluationInterval"))
	c.compileFilter(rp.Spec.MonitorFilter, spec.Child("monitorFilter"))
	if len(c.errs) > 0 {
		return Policy{}, c.errs
	}
	return c.policy, nil
}

func (c *compiler) warn(at *field.Path, format string, args ...any) {
	c.policy.Warnings = append(c.policy.Warnings, FieldError{Field: at.String(), Message: fmt.Sprintf(format, args...)})
}

func (c *compiler) fail(at *field.Path, format string, args ...any) {
	c.errs = append(c.errs, FieldError{Field: at.String(), Message: fmt.Sprintf(format, args...)})
}

func (c *compiler) enforcing() bool { return c.policy.Mode == v1alpha1.ModeEnforce }

func (c *compiler) checkMode(at *field.Path) {
	mode := string(c.policy.Mode)
	switch lower := v1alpha1.Mode(strings.ToLower(mode)); {
	case lower != v1alpha1.ModeMonitor && lower != v1alpha1.ModeEnforce:
		c.fail(at, `%s is not a mode; write "monitor" or "enforce"`, quote(mode))
	case lower != c.policy.Mode:
		c.fail(at, "%s is not a mode; write %q, in lower case", quote(mode), lower)
	}
}

func (c *compiler) compileBehaviors(spec *v1alpha1.RuntimePolicySpec, root *field.Path) {
	behaviors, at := spec.Behaviors, root.Child("behaviors")
	if len(behaviors) > maxBehaviors {
		c.fail(at, "has %d entries; the limit is %d, so merge the entries of one kind", len(behaviors), maxBehaviors)
		return
	}
	if c.values = countValues(spec); c.values > maxValues {
		c.fail(at, "has %d values; the limit is %d in one policy", c.values, maxValues)
		return
	}
	open := newMerger(c, coverage.Open, &c.policy.Open, parsePath)
	exec := newMerger(c, coverage.Exec, &c.policy.Exec, parsePath)
	network := newMerger(c, coverage.Network, &c.policy.Network, parseDestination)
	network.expand = c.expandService
	protocol := newMerger(c, coverage.Protocol, &c.policy.Protocol, parseProtocol)
	dns := newMerger(c, coverage.DNS, &c.policy.DNS, parseDomain)
	dns.allow.lost = "it expects no name"
	for i, b := range behaviors {
		entry := at.Index(i)
		c.checkOneKind(b, entry)
		open.add(b.Open, entry.Child("open"))
		exec.add(b.Exec, entry.Child("exec"))
		network.add(b.Network, entry.Child("network"))
		protocol.add(b.Protocol, entry.Child("protocol"))
		switch {
		case b.DNS == nil:
		case c.enforcing():
			c.fail(entry.Child("dns"), "dns only monitors, so an enforce policy cannot have it; use network to refuse a destination")
		default:
			// The allow list is the expected set, so it brings its own default deny.
			c.policy.DNS.DefaultDeny = c.policy.DNS.DefaultDeny || hasValues(b.DNS.Allow)
			dns.add(b.DNS, entry.Child("dns"))
		}
	}
	c.compileExceptions(spec.Exceptions, root.Child("exceptions"), map[coverage.Behavior]excepter{
		coverage.Open: open.except, coverage.Exec: exec.except, coverage.Network: network.except,
		coverage.Protocol: protocol.except, coverage.DNS: dns.except,
	})
}

func (c *compiler) checkOneKind(b v1alpha1.Behavior, at *field.Path) {
	var names []string
	for _, k := range kindsOf(b) {
		if k.rules != nil {
			names = append(names, k.name)
		}
	}
	switch {
	case len(names) == 0:
		c.fail(at, `needs exactly one of open, exec, network, protocol or dns; an empty one is written "open: {}"`)
	case len(names) > 1:
		c.fail(at, "has %s, but an entry takes exactly one kind; give each its own entry", strings.Join(names, " and "))
	}
}

type behaviorKind struct {
	name  string
	rules *v1alpha1.Rules
}

func kindsOf(b v1alpha1.Behavior) []behaviorKind {
	return []behaviorKind{{"open", b.Open}, {"exec", b.Exec}, {"network", b.Network}, {"protocol", b.Protocol}, {"dns", b.DNS}}
}

// listsOf returns the deny and allow lists that are set.
func listsOf(rules *v1alpha1.Rules) []*v1alpha1.Rule {
	var lists []*v1alpha1.Rule
	if rules != nil && rules.Deny != nil {
		lists = append(lists, rules.Deny)
	}
	if rules != nil && rules.Allow != nil {
		lists = append(lists, rules.Allow)
	}
	return lists
}

func countValues(spec *v1alpha1.RuntimePolicySpec) int {
	n := 0
	for _, e := range spec.Exceptions {
		n += len(e.Values)
	}
	for _, b := range spec.Behaviors {
		for _, k := range kindsOf(b) {
			for _, list := range listsOf(k.rules) {
				n += len(list.Values)
			}
		}
	}
	return n
}

func hasValues(list *v1alpha1.Rule) bool {
	return list != nil && (len(list.Values) > 0 || list.Expression != "")
}
