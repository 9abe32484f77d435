package expr

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"
)

const (
	// MaxLength is the size in bytes of the longest expression.
	MaxLength  = 64 << 10
	maxNesting = 64
)

// An InvalidError is a mistake in an expression's text, as opposed to a failure to evaluate it.
type InvalidError struct{ message string }

func (e InvalidError) Error() string { return e.message }

func invalidf(format string, args ...any) error { return InvalidError{fmt.Sprintf(format, args...)} }

// newEnv has what every expression may use, and the given additions.
func newEnv(additions ...cel.EnvOption) (*cel.Env, error) {
	env, err := cel.NewEnv(append([]cel.EnvOption{
		cel.ParserRecursionLimit(maxNesting),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Bindings(), ext.Encoders(), ext.Lists(ext.ListsMaxRangeSize(maxItems)), ext.Math(),
		ext.Regex(), ext.Sets(), ext.Strings(), ext.TwoVarComprehensions(),
		library.CIDR(), library.Format(), library.IP(), library.Lists(), library.Quantity(), library.Regex(),
		library.SemverLib(), library.URLs(),
	}, additions...)...)
	if err != nil {
		return nil, fmt.Errorf("set up CEL: %w", err)
	}
	return env, nil
}

func check(env *cel.Env, source string) (*cel.Ast, error) {
	if len(source) > MaxLength {
		return nil, invalidf("is %d bytes long; the limit is %d", len(source), MaxLength)
	}
	checked, issues := env.Compile(source)
	if issues.Err() == nil {
		return checked, nil
	}
	// The other issues mostly follow from the first.
	first := issues.Errors()[0]
	if first.Location.Line() < 1 {
		return nil, invalidf("is not valid CEL: %s", first.Message)
	}
	return nil, invalidf("is not valid CEL at %d:%d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
}

// plan returns a program that the meter is charged for, and that stops at a cost.
func plan(env *cel.Env, checked *cel.Ast, m *meter, cost uint64) (cel.Program, error) {
	metered := func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		return m.decorate(step, checked.NativeRep().GetType(step.ID()))
	}
	program, err := env.Program(checked, cel.CustomDecoratorV2(metered), cel.CostTracking(kubernetesCosts{}), cel.CostLimit(cost))
	if err != nil {
		return nil, invalidf("is not valid CEL: %v", err)
	}
	return program, nil
}

// kubernetesCosts prices the functions of the Kubernetes libraries whose work grows with their arguments.
// The API server's estimator also prices some of cel-go's, which know their own cost.
type kubernetesCosts struct{}

func (kubernetesCosts) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	switch function {
	case "find", "findAll", "isSorted", "sum", "min", "max", "includes", "url", "quantity", "isQuantity", "semver", "isSemver", "validate":
		return (&library.CostEstimator{}).CallCost(function, overload, args, result)
	}
	return nil
}

func tooCostly(err error) bool {
	cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err)
	return ok && cancelled.Cause == interpreter.CostLimitExceeded
}
