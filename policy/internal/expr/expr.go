// Package expr checks and evaluates the CEL expressions of one policy. Those that fetch nothing give
// the same results everywhere, so agents and the controller agree without talking to each other.
package expr

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// maxCost is what all of a policy's expressions may spend, in CEL's units of about one step.
const maxCost = 1_000_000

// Scope holds the variables defined so far, and what is left of the policy's budgets.
type Scope struct {
	env       *cel.Env
	source    Source
	variables map[string]any
	defined   map[string]Expression
	cost      uint64
	meter     meter
}

// Expression has passed the type check.
type Expression struct {
	// Fetches is set if it calls http.get or resource.get, or reads a variable that does.
	Fetches bool
	// Digest stands for its text, and for that of the variables which it reads.
	Digest string

	checked *cel.Ast
}

// NewScope returns a scope with no variables. With a nil source, what fetches can only be checked.
func NewScope(source Source) (*Scope, error) {
	s := &Scope{source: source, variables: map[string]any{}, defined: map[string]Expression{}}
	env, err := newEnv(s.functions()...)
	if err != nil {
		return nil, err
	}
	s.env, s.meter = env, meter{functions: env.Functions(), limit: maxBytes}
	return s, nil
}

// Define makes the result of source known to later expressions as variables.<name>. It does so even
// if it returns an error, so that only the expressions that read the variable fail with it. The
// failure of one that fetches is told only by those.
func (s *Scope) Define(name, source string) error {
	name = "variables." + name
	kind := cel.DynType
	var value ref.Val
	e, err := s.check(source)
	if err == nil {
		kind = e.checked.OutputType()
		value, err = s.evaluate(e)
	}
	switch {
	case err != nil && e.Fetches:
		value, err = types.NewErr("%s: %v", name, err), nil
	case err != nil:
		value = types.NewErr("%s has no value", name)
	}
	env, envErr := s.env.Extend(cel.Variable(name, kind))
	if envErr != nil {
		return invalidf("cannot be declared: %v", envErr)
	}
	s.env, s.variables[name], s.defined[name] = env, value, e
	return err
}

// List checks an expression that must yield a list(string).
func (s *Scope) List(source string) (Expression, error) {
	e, err := s.check(source)
	if err != nil {
		return e, err
	}
	// A dyn may turn out to be right.
	switch kind := e.checked.OutputType(); {
	case kind.IsAssignableType(cel.ListType(cel.StringType)):
		return e, nil
	case kind.IsExactType(cel.StringType):
		return e, invalidf("yields a string, not a list(string); put it in [brackets]")
	default:
		return e, invalidf("yields %s, not a list(string)", cel.FormatCELType(kind))
	}
}

// Strings evaluates what List has checked.
func (s *Scope) Strings(e Expression) ([]string, error) {
	result, err := s.evaluate(e)
	if err != nil {
		return nil, err
	}
	list, ok := result.(traits.Lister)
	if !ok {
		return nil, fmt.Errorf("the result is of type %s, not a list(string)", result.Type().TypeName())
	}
	var values []string
	for it := list.Iterator(); it.HasNext() == types.True; {
		item := it.Next()
		value, ok := item.(types.String)
		if !ok {
			return nil, fmt.Errorf("item %d of the result is of type %s, not a string", len(values), item.Type().TypeName())
		}
		values = append(values, string(value))
	}
	return values, nil
}

func (s *Scope) check(source string) (Expression, error) {
	checked, err := check(s.env, source)
	if err != nil {
		return Expression{}, err
	}
	e, read := Expression{checked: checked}, map[string]string{}
	for _, reference := range checked.NativeRep().ReferenceMap() {
		if variable, ok := s.defined[reference.Name]; ok {
			e.Fetches, read[reference.Name] = e.Fetches || variable.Fetches, variable.Digest
		}
		e.Fetches = e.Fetches || slices.Contains(reference.OverloadIDs, httpGet) || slices.Contains(reference.OverloadIDs, resourceGet)
	}
	text := fmt.Appendf(nil, "%q", source)
	for _, name := range slices.Sorted(maps.Keys(read)) {
		text = fmt.Appendf(text, " %s=%s", name, read[name])
	}
	e.Digest = fmt.Sprintf("%.16x", sha256.Sum256(text))
	if e.Fetches {
		// Planning finds some mistakes, and such an expression may not be evaluated here.
		if _, err := plan(s.env, checked, &s.meter, maxCost); err != nil {
			return Expression{}, err
		}
	}
	return e, nil
}

func (s *Scope) evaluate(e Expression) (ref.Val, error) {
	if e.Fetches && s.source == nil {
		return nil, errNoSource
	}
	program, err := plan(s.env, e.checked, &s.meter, maxCost-s.cost)
	if err != nil {
		return nil, err
	}
	value, details, err := program.Eval(s.variables)
	if tooCostly(err) {
		s.cost = maxCost
		return nil, fmt.Errorf("the policy's expressions cost more than the limit of %d steps", maxCost)
	}
	if details != nil && details.ActualCost() != nil {
		s.cost = min(maxCost, s.cost+*details.ActualCost())
	}
	return value, err
}
