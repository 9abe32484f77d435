// Package policyfile reads RuntimePolicy and DetectionRule objects from YAML and JSON files,
// says where each problem with them lies, and writes them back as YAML.
package policyfile

import (
	"errors"
	"strconv"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

// Bundle is what a set of files holds.
type Bundle struct {
	// Policies are the valid policies, in the order read. There may be none
	// even without an error, as when every document is of another kind.
	Policies []policy.Policy
	// Sources has the origin of each of Policies, at the same index.
	Sources []Source
	// Rules are the valid detection rules, and RuleSources their origins.
	Rules       []*detect.Rule
	RuleSources []RuleSource
	// Errors make the input as a whole invalid.
	Errors []Problem
	// Notes are warnings, and mentions of what was skipped.
	Notes []Problem
}

// Err returns all of Errors as one error with a line for each, or nil.
func (b Bundle) Err() error {
	errs := make([]error, len(b.Errors))
	for i, problem := range b.Errors {
		errs[i] = errors.New(problem.String())
	}
	return errors.Join(errs...)
}

// Source is a valid policy as it was written.
type Source struct {
	Position
	// Object has the current apiVersion and an explicit mode. It has no status,
	// and no metadata but its name, labels and annotations.
	Object *v1alpha1.RuntimePolicy
}

// RuleSource is a valid rule as it was written, with its defaults filled in.
type RuleSource struct {
	Position
	Object *v1alpha1.DetectionRule
}

// Position is a place in the input.
type Position struct {
	// File is the path as given, unescaped, or "<stdin>".
	File string
	// Line counts from 1, and is 0 for the file as a whole.
	Line int
}

// String returns "file:line", safe to print.
func (p Position) String() string {
	if p.Line == 0 {
		return text.Safe(p.File)
	}
	return text.Safe(p.File) + ":" + strconv.Itoa(p.Line)
}

// Problem is an error or a note.
type Problem struct {
	Position
	// Field is the path from the root of the document, if there is one.
	Field string
	// Message, like Field, is printable and holds one line.
	Message string
}

// String returns "file:line: field: message", safe to print.
func (p Problem) String() string {
	parts := []string{p.Position.String(), p.Field, p.Message}
	if p.Field == "" {
		parts = []string{parts[0], p.Message}
	}
	return strings.Join(parts, ": ")
}

// maxShown is how many bytes of a user's text a message repeats.
const maxShown = 100

// quote renders a user's value for a message: escaped, and cut if it is long.
func quote(s string) string {
	if len(s) > maxShown {
		return strconv.Quote(s[:maxShown]) + "..."
	}
	return strconv.Quote(s)
}

// brief is quote without the quotes, where s needs none.
func brief(s string) string {
	if s == "" || len(s) > maxShown {
		return quote(s)
	}
	return text.Safe(s)
}
