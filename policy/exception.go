package policy

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

const (
	maxExceptions = 64
	maxReason     = 1024
)

// Exception is the values that one of a policy's exceptions excuses.
type Exception[T comparable] struct {
	Name   string
	Values []T
	// Expires is when it lapses.
	Expires time.Time
}

// Excepted returns the values of all the exceptions.
func (r Rules[T]) Excepted() (values []T) {
	for _, e := range r.Except {
		values = append(values, e.Values...)
	}
	return values
}

// Exceptions returns the time at which each exception lapses, by its name.
func (p Policy) Exceptions() map[string]time.Time {
	expiries := map[string]time.Time{}
	p.Open.noteExpiries(expiries)
	p.Exec.noteExpiries(expiries)
	p.Network.noteExpiries(expiries)
	p.Protocol.noteExpiries(expiries)
	p.DNS.noteExpiries(expiries)
	return expiries
}

func (r Rules[T]) noteExpiries(into map[string]time.Time) {
	for _, e := range r.Except {
		into[e.Name] = e.Expires
	}
}

// Excepting returns the policy with only the named exceptions.
func (p Policy) Excepting(names []string) Policy {
	p.Open, p.Exec, p.Network = p.Open.keep(names), p.Exec.keep(names), p.Network.keep(names)
	p.Protocol, p.DNS = p.Protocol.keep(names), p.DNS.keep(names)
	return p
}

func (r Rules[T]) keep(names []string) Rules[T] {
	r.Except = slices.DeleteFunc(slices.Clone(r.Except), func(e Exception[T]) bool { return !slices.Contains(names, e.Name) })
	return r
}

// excepter adds an exception to the rules of one behavior.
type excepter func(e v1alpha1.Exception, expires time.Time, at *field.Path)

func (c *compiler) compileExceptions(exceptions []v1alpha1.Exception, at *field.Path, behaviors map[coverage.Behavior]excepter) {
	if len(exceptions) > maxExceptions {
		c.fail(at, "has %d entries; the limit is %d", len(exceptions), maxExceptions)
		return
	}
	for i, e := range exceptions {
		entry := at.Index(i)
		if slices.ContainsFunc(exceptions[:i], func(earlier v1alpha1.Exception) bool { return earlier.Name == e.Name }) {
			c.fail(entry.Child("name"), "%s is also the name of an earlier exception; rename one", quote(e.Name))
		} else if len(validation.IsDNS1123Label(e.Name)) > 0 {
			c.fail(entry.Child("name"), `%s is not a name; write up to 63 lower-case letters, digits and "-"`, quote(e.Name))
		}
		c.checkSelector(e.PodSelector, entry.Child("podSelector"))
		c.checkSelector(e.NamespaceSelector, entry.Child("namespaceSelector"))
		expires := c.parseExpiry(e, entry.Child("expires"))
		switch except := behaviors[coverage.Behavior(e.Behavior)]; {
		case except == nil:
			c.fail(entry.Child("behavior"), "%s is not a behavior; write open, exec, network, protocol or dns", quote(e.Behavior))
		case len(e.Values) == 0:
			c.fail(entry.Child("values"), "is missing; list what the exception excuses")
		default:
			except(e, expires, entry)
		}
		if strings.TrimSpace(e.Reason) == "" {
			c.fail(entry.Child("reason"), "is missing; say why the exception is needed")
		} else if n := utf8.RuneCountInString(e.Reason); n > maxReason {
			c.fail(entry.Child("reason"), "has %d characters; the limit is %d", n, maxReason)
		}
	}
}

func (c *compiler) parseExpiry(e v1alpha1.Exception, at *field.Path) time.Time {
	written := e.Expires
	expires, err := e.Expiry()
	_, notDate := time.Parse(time.DateOnly, written)
	switch {
	case written == "":
		c.fail(at, `is missing; write when the exception lapses, such as "2030-01-31T18:00:00Z"`)
	case notDate == nil:
		c.fail(at, "%s has no time of day or zone; write %s for its start in UTC", quote(written), quote(written+"T00:00:00Z"))
	case err != nil:
		c.fail(at, `%s is not a time; write one with its zone, such as "2030-01-31T18:00:00Z" or "2030-01-31T18:00:00+01:00"`, quote(written))
	}
	return expires.UTC()
}
