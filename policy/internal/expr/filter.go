package expr

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	schema "k8s.io/apiserver/pkg/cel"
)

// A condition runs for each event, so its budgets are smaller than those of a policy's lists.
const (
	maxConditionCost  = 100_000
	maxConditionBytes = 4 << 20
)

// evaluator is what all expressions about events are planned in. It never changes.
type evaluator struct {
	env       *cel.Env
	functions map[string]*decls.FunctionDecl
}

// sharedEvaluator is made when first needed. A program keeps its environment, which takes 200 kB.
var sharedEvaluator = sync.OnceValues(func() (evaluator, error) {
	env, err := newEnv(baselineMethods()...)
	if err != nil {
		return evaluator{}, err
	}
	return evaluator{env, env.Functions()}, nil
})

// perEvent compiles and evaluates expressions about an event.
type perEvent struct {
	// declared adds the variables to shared. Only checking needs it.
	shared, declared *cel.Env
	meter            meter
	// read holds the parts of the event that they use, each as a path that ends in a dot.
	read []string
}

func newPerEvent(event *schema.DeclType, variables ...cel.EnvOption) (perEvent, error) {
	shared, err := sharedEvaluator()
	if err != nil {
		return perEvent{}, err
	}
	p := perEvent{shared: shared.env, meter: meter{functions: shared.functions, limit: maxConditionBytes}}
	options, err := schema.NewDeclTypeProvider(event).EnvOptions(p.shared.CELTypeProvider())
	if err == nil {
		p.declared, err = p.shared.Extend(slices.Concat(options, variables, []cel.EnvOption{cel.Variable("event", event.CelType())})...)
	}
	if err != nil {
		return perEvent{}, fmt.Errorf("set up CEL: %w", err)
	}
	return p, nil
}

func (p *perEvent) compile(source string, result *cel.Type) (*cel.Ast, cel.Program, error) {
	checked, err := check(p.declared, source)
	if err != nil {
		return nil, nil, err
	}
	if kind := checked.OutputType(); !kind.IsAssignableType(result) {
		return nil, nil, invalidf("yields %s, not a %s", cel.FormatCELType(kind), result)
	}
	program, err := plan(p.shared, checked, &p.meter, maxConditionCost)
	if err != nil {
		return nil, nil, err
	}
	p.read = append(p.read, partsRead(checked)...)
	return checked, program, nil
}

// Conditions holds those of a monitorFilter. It is not safe for concurrent use.
type Conditions struct {
	perEvent
	programs []cel.Program
}

// NewConditions returns none.
func NewConditions() (*Conditions, error) {
	p, err := newPerEvent(filterEvent())
	if err != nil {
		return nil, err
	}
	return &Conditions{perEvent: p}, nil
}

// Add appends an expression that must yield a bool.
func (c *Conditions) Add(source string) error {
	_, program, err := c.compile(source, cel.BoolType)
	if err != nil {
		return explain(err, "a filter")
	}
	c.programs = append(c.programs, program)
	return nil
}

// explain adds to the error for a name that only a policy's other expressions have.
func explain(err error, user string) error {
	for _, name := range []string{"http", "resource", "json", "variables"} {
		if strings.Contains(err.Error(), "undeclared reference to '"+name+"'") {
			return invalidf("uses %s, which %s cannot: it runs for each event, and reads only that", name, user)
		}
	}
	return err
}

// partsRead follows each mention of event for as long as fields are chosen from it.
func partsRead(checked *cel.Ast) (parts []string) {
	for _, node := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		if strings.TrimPrefix(node.AsIdent(), ".") != "event" {
			continue
		}
		var part strings.Builder
		for parent, ok := node.Parent(); ok && parent.Kind() == ast.SelectKind; parent, ok = parent.Parent() {
			part.WriteString(parent.AsSelect().FieldName() + ".")
			if parent.AsSelect().IsTestOnly() {
				part.WriteString("has.") // it reads none of the value
			}
		}
		parts = append(parts, part.String())
	}
	return parts
}

// Reads reports whether an expression may read a field of the event, such as "net.domain".
func (p *perEvent) Reads(field string) bool {
	return slices.ContainsFunc(p.read, func(part string) bool { return strings.HasPrefix(field+".", part) })
}

// Holds evaluates the condition at a position, for an event that has the declared fields.
func (c *Conditions) Holds(position int, event map[string]any) (bool, error) {
	return c.holds(c.programs[position], map[string]any{"event": event})
}

func (p *perEvent) holds(program cel.Program, variables map[string]any) (bool, error) {
	result, err := p.evaluate(program, variables)
	if err != nil {
		return false, err
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the result is of type %s, not a bool", result.Type().TypeName())
	}
	return bool(holds), nil
}

func (p *perEvent) evaluate(program cel.Program, variables map[string]any) (ref.Val, error) {
	p.meter.used = 0
	result, _, err := program.Eval(variables)
	if tooCostly(err) {
		return nil, fmt.Errorf("it costs more than the limit of %d steps", maxConditionCost)
	}
	return result, err
}

// Unknown stands in an event for a field whose value is not known. A result that rests on it is an error.
func Unknown(why string) any { return types.NewErrFromString(why) }
