// Package policy validates a RuntimePolicy, compiles it into sets of rules and
// judges operations against them. It does the same for a DetectionRule.
package policy

import (
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// MaxPathLen is the length in bytes of the longest path that a rule can name:
// the kernel's PATH_MAX without the terminating NUL.
const MaxPathLen = 4095

// Policy is a valid RuntimePolicy, with all its entries of one kind merged.
type Policy struct {
	Name string
	// Generation is 0 for a file that gives none.
	Generation int64
	// Mode is never empty.
	Mode       v1alpha1.Mode
	Open, Exec Rules[Path]
	Network    Rules[Network]
	Protocol   Rules[Protocol]
	// DNS has DefaultDeny set by an allow list too: what is not expected is reported.
	DNS Rules[Domain]
	// Warnings lists values that are valid, but may not mean what they seem to.
	Warnings []FieldError
	// Unusable lists the expressions that failed, and the bad values that others
	// gave. The rest of the policy holds without them. There are at most 20.
	Unusable []FieldError

	// Filter is the monitorFilter, or nil.
	Filter *Filter
	// Fetches is set if an expression calls http.get or resource.get.
	Fetches bool
	// Services holds the namespace/name of each one that a value names, if [Inputs] has a ClusterDomain.
	Services []string
	// Lacks says, for a behavior, why its rules are not up to date with [Inputs]. That costs coverage.
	Lacks map[coverage.Behavior]FieldError
}

// Rules is what a policy says about one behavior.
type Rules[T comparable] struct {
	// DefaultDeny is set by "*" in a deny list.
	DefaultDeny bool
	// AllowAll is set by "*" in an allow list.
	AllowAll bool
	// Deny and Allow hold the other values, once each, in the order written.
	Deny, Allow []T
	// Computed is set if either list has an expression or a Service, whatever it yielded.
	Computed bool
	// Except holds what still violates the rules, but is neither refused nor a finding.
	Except []Exception[T]
}

// Active reports whether the behavior has to be covered: because an operation
// can violate the rules, or because they rest on an expression.
func (r Rules[T]) Active() bool {
	return r.Computed || len(r.Deny) > 0 || r.DefaultDeny && !r.AllowAll
}

// Form is the way in which a [Path] matches.
type Form uint8

const (
	// Exact matches one path. "/a/b" has the Text "/a/b".
	Exact Form = iota
	// Below matches a folder and all that is under it. "/dir/**" has the Text
	// "/dir", and "/**" has the Text "/".
	Below
	// Named matches a last component anywhere. "**/name" has the Text "name".
	Named
	// Applet matches a multi-call binary invoked by one name. It is made when
	// a rule is armed, never parsed. Text is "<resolved binary>/<invoked name>".
	Applet
)

// Path is a value of an open or exec rule.
type Path struct {
	Form Form
	// Text may hold any byte but NUL, so escape it before it is shown.
	Text string
}

// String returns the value as a policy writes it.
func (p Path) String() string {
	switch p.Form {
	case Below:
		return strings.TrimSuffix(p.Text, "/") + "/**"
	case Named:
		return "**/" + p.Text
	default:
		return p.Text
	}
}
