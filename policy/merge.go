package policy

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

const blanks = " \t\r\n"

// parser reads one value. Its warning and error follow the quoted value in a sentence.
type parser[T comparable] func(value string) (parsed T, warning string, err error)

// merger folds the entries of one kind into one [Rules].
type merger[T comparable] struct {
	compiler *compiler
	behavior coverage.Behavior
	into     *Rules[T]
	parse    parser[T]
	// expand, if it is set, takes the values that stand for several.
	expand      func(value string, at *field.Path) (values []T, taken bool)
	deny, allow side[T]
	// waiting is set while the default deny waits for an allow list; see [Inputs.New].
	waiting bool
}

// side is the deny half or the allow half of a [Rules].
type side[T comparable] struct {
	star *bool
	list *[]T
	seen map[T]bool
	// lost says what follows if an expression fails.
	lost string
}

func newMerger[T comparable](c *compiler, behavior coverage.Behavior, into *Rules[T], parse parser[T]) *merger[T] {
	return &merger[T]{
		compiler: c, behavior: behavior, into: into, parse: parse,
		deny: side[T]{&into.DefaultDeny, &into.Deny, map[T]bool{}, "it denies nothing"},
		// Lifting the default deny instead would let a typing error open everything.
		allow: side[T]{&into.AllowAll, &into.Allow, map[T]bool{}, "it allows nothing, and a default deny still holds"},
	}
}

func (m *merger[T]) add(rules *v1alpha1.Rules, at *field.Path) {
	if rules == nil {
		return
	}
	c := m.compiler
	m.addRule(rules.Deny, at.Child("deny"), m.deny)
	awaited := c.awaited
	m.addRule(rules.Allow, at.Child("allow"), m.allow)
	if m.waiting = m.waiting || c.awaited > awaited && c.inputs.New; m.waiting {
		m.into.DefaultDeny = false
	}
}

func (m *merger[T]) addRule(rule *v1alpha1.Rule, at *field.Path, to side[T]) {
	if rule == nil {
		return
	}
	c := m.compiler
	m.addLiterals(rule.Values, at.Child("values"), to)
	if rule.Expression == "" {
		return
	}
	m.into.Computed = true
	at = at.Child("expression")
	// Text that is split at commas or lines leaves blanks round its pieces, and empty ones.
	for _, value := range c.evaluate(computed{rule.Expression, at, m.behavior, to.lost, m.valid}) {
		if value = strings.Trim(value, blanks); value == "" {
			continue
		}
		if err := m.addValue(value, at, to); err != nil {
			c.unusable(at, "%s is left out: it %v", quote(value), err)
		}
	}
}

func (m *merger[T]) addLiterals(values []string, at *field.Path, to side[T]) {
	for i, value := range values {
		if err := m.addValue(value, at.Index(i), to); err != nil {
			m.compiler.fail(at.Index(i), "%s %v", quote(value), err)
		}
	}
}

// tidy drops what cannot be part of a value, but clings to one that was cut out of a printed list.
// A path may hold any of it.
func (m *merger[T]) tidy(value string) string {
	if m.behavior == coverage.Open || m.behavior == coverage.Exec {
		return value
	}
	if value = strings.Trim(value, blanks+`"'`); strings.Contains(value, ":") {
		return value
	}
	return strings.Trim(value, blanks+`"'[]`)
}

func (m *merger[T]) valid(value string) bool {
	value = m.tidy(strings.Trim(value, blanks))
	_, _, err := m.parse(value)
	return err == nil || value == "*"
}

func (m *merger[T]) addValue(value string, at *field.Path, to side[T]) error {
	if value = m.tidy(value); value == "*" {
		*to.star = true
		return nil
	}
	if m.expand != nil {
		if values, taken := m.expand(value, at); taken {
			m.into.Computed = true
			to.add(values...)
			return nil
		}
	}
	parsed, warning, err := m.parse(value)
	if err != nil {
		return err
	}
	if warning != "" {
		m.compiler.warn(at, "%s %s", quote(value), warning)
	}
	to.add(parsed)
	return nil
}

func (s side[T]) add(values ...T) {
	for _, value := range values {
		if !s.seen[value] {
			s.seen[value] = true
			*s.list = append(*s.list, value)
		}
	}
}

func (m *merger[T]) except(e v1alpha1.Exception, expires time.Time, at *field.Path) {
	if !m.into.Active() {
		m.compiler.warn(at, "has no effect, since no %s rule of the policy can be violated", m.behavior)
	}
	exception, star := Exception[T]{Name: e.Name, Expires: expires}, false
	computed := m.into.Computed // a Service here is no reason to cover the behavior
	m.addLiterals(e.Values, at.Child("values"), side[T]{star: &star, list: &exception.Values, seen: map[T]bool{}})
	if star {
		m.compiler.fail(at.Child("values"), `has "*", but an exception names what it excuses; "/**" is every path, and "0.0.0.0/0" and "::/0" are every address`)
	}
	m.into.Computed, m.into.Except = computed, append(m.into.Except, exception)
}
