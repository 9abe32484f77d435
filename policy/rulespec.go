package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

const (
	maxDescription = 1024
	maxTechniques  = 16
	maxCooldown    = 24 * time.Hour
)

var technique = regexp.MustCompile(`^(TA\d{4}|T\d{4}(\.\d{3})?)$`)

// Vocabulary holds the names that the targets of a rule may have.
type Vocabulary struct{ Syscalls, Capabilities []string }

// CompileRule validates a detection rule. Its error is a [FieldErrors] with every problem found.
// The apiVersion, kind and status are not examined.
func CompileRule(dr *v1alpha1.DetectionRule, words Vocabulary) (*Rule, error) {
	c, spec, at := &compiler{}, &dr.Spec, field.NewPath("spec")
	r := &Rule{
		Name: dr.Name, Generation: dr.Generation, Event: spec.Event, MITRE: slices.Clone(spec.MITRE),
		Scope:    cmp.Or(spec.Scope, v1alpha1.ScopeContainer),
		Severity: cmp.Or(spec.Severity, v1alpha1.SeverityMedium),
		Baseline: cmp.Or(spec.Baseline, v1alpha1.BaselineNone),
	}
	c.checkMetadata(&dr.ObjectMeta, "rule", field.NewPath("metadata"))
	if n := utf8.RuneCountInString(spec.Description); n > maxDescription {
		c.fail(at.Child("description"), "has %d characters; the limit is %d", n, maxDescription)
	}
	if oneOf(c, at.Child("scope"), r.Scope, "a scope", v1alpha1.ScopeContainer, v1alpha1.ScopeHost) {
		c.checkRuleSelectors(spec, at)
	}
	oneOf(c, at.Child("severity"), r.Severity, "a severity",
		v1alpha1.SeverityInfo, v1alpha1.SeverityLow, v1alpha1.SeverityMedium, v1alpha1.SeverityHigh, v1alpha1.SeverityCritical)
	oneOf(c, at.Child("baseline"), r.Baseline, "a use of a baseline", v1alpha1.BaselineRequired, v1alpha1.BaselineOptional, v1alpha1.BaselineNone)
	c.checkTechniques(spec.MITRE, at.Child("mitre"))
	if spec.Cooldown != nil {
		if r.Cooldown = spec.Cooldown.Duration; r.Cooldown < 0 || r.Cooldown > maxCooldown {
			c.fail(at.Child("cooldown"), `%q is out of range; write from "0s" to "24h"`, r.Cooldown)
		}
	}
	if oneOf(c, at.Child("event"), r.Event, "an event", coverage.Open, coverage.Exec, coverage.Network, coverage.Ingress,
		coverage.DNS, coverage.Syscall, coverage.Capability, coverage.Link) {
		c.compileTargets(r, spec.Targets, words, at.Child("targets"))
		c.compileExpressions(r, spec, at)
	}
	if len(c.errs) > 0 {
		return nil, c.errs
	}
	r.Warnings = c.policy.Warnings
	return r, nil
}

// oneOf reports whether a value is among the choices, and fails if it is not.
func oneOf[T ~string](c *compiler, at *field.Path, value T, noun string, choices ...T) bool {
	if slices.Contains(choices, value) {
		return true
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		if names[i] = string(choice); strings.EqualFold(names[i], string(value)) {
			c.fail(at, "%s is not %s; write %q", quote(string(value)), noun, choice)
			return false
		}
	}
	problem, last := quote(string(value))+" is not "+noun, len(names)-1
	if value == "" {
		problem = "is missing"
	}
	c.fail(at, "%s; write %s or %s", problem, strings.Join(names[:last], ", "), names[last])
	return false
}

func (c *compiler) checkRuleSelectors(spec *v1alpha1.DetectionRuleSpec, at *field.Path) {
	switch host := spec.Scope == v1alpha1.ScopeHost; {
	case host && (spec.PodSelector != nil || spec.NamespaceSelector != nil):
		c.fail(at.Child("scope"), "a Host rule selects no pods; use nodeSelector instead of podSelector and namespaceSelector")
	case !host && spec.NodeSelector != nil:
		c.fail(at.Child("nodeSelector"), `only a Host rule selects nodes; write "scope: Host", or remove nodeSelector`)
	}
	c.checkSelector(spec.PodSelector, at.Child("podSelector"))
	c.checkSelector(spec.NamespaceSelector, at.Child("namespaceSelector"))
	c.checkSelector(spec.NodeSelector, at.Child("nodeSelector"))
}

func (c *compiler) checkTechniques(ids []string, at *field.Path) {
	if len(ids) > maxTechniques {
		c.fail(at, "has %d entries; the limit is %d", len(ids), maxTechniques)
		return
	}
	for i, id := range ids {
		if !technique.MatchString(id) {
			c.fail(at.Index(i), `%s is not an ATT&CK id; write one such as "TA0002", "T1059" or "T1059.004"`, quote(id))
		}
	}
}

func (c *compiler) compileExpressions(r *Rule, spec *v1alpha1.DetectionRuleSpec, at *field.Path) {
	e, err := expr.NewRule(kindOf(r.Event), r.Learns())
	if err != nil {
		c.fail(at, "%s", oneLine(err))
		return
	}
	defer e.Done()
	r.expressions = e
	if strings.TrimSpace(spec.Condition) != "" {
		err = e.SetCondition(spec.Condition)
	} else if len(spec.Targets) == 0 {
		err = errors.New(`is missing; write a condition or list targets, or write "true" to report every operation`)
	}
	if err != nil {
		c.fail(at.Child("condition"), "%s", oneLine(err))
	} else if r.Learns() && len(e.Consults) == 0 {
		c.warn(at.Child("baseline"), "is %s, but the condition asks the baseline about nothing", r.Baseline)
	}
	if strings.TrimSpace(spec.Message) == "" {
		return
	}
	if err := e.SetMessage(spec.Message); err != nil {
		hint := ""
		if !strings.ContainsAny(spec.Message, `"'`) {
			hint = `; a message is CEL, so plain text needs quotes of its own: "'like this'"`
		}
		c.fail(at.Child("message"), "%s%s", oneLine(err), hint)
	}
}

func (c *compiler) compileTargets(r *Rule, values []string, words Vocabulary, at *field.Path) {
	if len(values) > maxValues {
		c.fail(at, "has %d values; the limit is %d", len(values), maxValues)
		return
	}
	switch t := &r.Targets; r.Event {
	case coverage.Network:
		t.Peers = parseTargets(c, r.Event, values, at, parseNetwork)
	case coverage.DNS:
		t.Names = parseTargets(c, r.Event, values, at, parseDomain)
	case coverage.Ingress:
		t.Words = parseTargets(c, r.Event, values, at, parseServedPort)
	case coverage.Syscall:
		t.Words = parseTargets(c, r.Event, values, at, parseWord(words.Syscalls, `a syscall; write its name in lower case, such as "ptrace"`))
	case coverage.Capability:
		t.Words = parseTargets(c, r.Event, values, at, parseWord(words.Capabilities, `a capability; write its name without "CAP_", such as "SYS_ADMIN"`))
	default:
		t.Paths = parseTargets(c, coverage.Open, values, at, parsePath)
	}
}

// parseTargets reads values as a deny list does, in which "*" stands for all.
func parseTargets[T comparable](c *compiler, behavior coverage.Behavior, values []string, at *field.Path, parse parser[T]) []T {
	var read Rules[T]
	m := newMerger(c, behavior, &read, parse)
	if m.addLiterals(values, at, m.deny); read.DefaultDeny {
		return nil
	}
	return read.Deny
}

func parseWord(known []string, expected string) parser[string] {
	return func(value string) (string, string, error) {
		if !slices.Contains(known, value) {
			return "", "", errors.New("is not " + expected)
		}
		return value, "", nil
	}
}

func parseServedPort(value string) (port, warning string, err error) {
	protocol, digits, _ := strings.Cut(strings.ToLower(value), "/")
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || protocol != "tcp" && protocol != "udp" {
		return "", "", errors.New(`is not a port with its protocol; write one such as "tcp/8080" or "udp/53"`)
	}
	return fmt.Sprintf("%s/%d", protocol, number), "", nil
}
