package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/sightline-runtime/sightline/coverage"
)

// Rule holds the condition and the message of a detection rule. It is not safe for concurrent use.
type Rule struct {
	perEvent
	kind               string
	hasBaseline        bool
	condition, message cel.Program

	// Consults holds the behaviors that the condition asks the baseline about.
	Consults []coverage.Behavior
	// Excuses is set if the condition is false of every operation whose target the baseline knows.
	Excuses bool
}

// NewRule returns a rule about one kind of event, such as "net", that holds always and says nothing.
func NewRule(kind string, hasBaseline bool) (*Rule, error) {
	var variables []cel.EnvOption
	if hasBaseline {
		variables = append(variables, cel.Variable("baseline", baselineType()))
	}
	p, err := newPerEvent(ruleEvent(kind), variables...)
	if err != nil {
		return nil, err
	}
	return &Rule{perEvent: p, kind: kind, hasBaseline: hasBaseline}, nil
}

// SetCondition takes an expression that must yield a bool.
func (r *Rule) SetCondition(source string) error {
	checked, program, err := r.compile(source, cel.BoolType)
	if err != nil {
		return err
	}
	r.condition, r.Excuses = program, excuses(checked.NativeRep().Expr())
	for _, l := range lookups() {
		if len(l.calls(checked)) > 0 && !slices.Contains(r.Consults, l.behavior) {
			r.Consults = append(r.Consults, l.behavior)
		}
	}
	return nil
}

// SetMessage takes an expression that must yield a string.
func (r *Rule) SetMessage(source string) (err error) {
	_, r.message, err = r.compile(source, cel.StringType)
	return err
}

// Done lets go of what only compiling needs.
func (r *Rule) Done() { r.declared = nil }

func (r *Rule) compile(source string, result *cel.Type) (*cel.Ast, cel.Program, error) {
	checked, program, err := r.perEvent.compile(source, result)
	if err != nil {
		return nil, nil, r.explain(err)
	}
	return checked, program, checkLiterals(checked)
}

func (r *Rule) explain(err error) error {
	switch said := err.Error(); {
	case !r.hasBaseline && strings.Contains(said, "undeclared reference to 'baseline'"):
		return invalidf(`reads the baseline, so the rule needs "baseline: Required" or "baseline: Optional"`)
	case strings.Contains(said, "undefined field"):
		var names []string
		for name := range ruleEvent(r.kind).Fields[r.kind].Type.Fields {
			names = append(names, name)
		}
		slices.Sort(names)
		return invalidf("%s; this rule's event has event.%s.{%s}", said, r.kind, strings.Join(names, ", "))
	}
	return explain(err, "a rule")
}

// calls returns those that an expression makes to the overload.
func (l lookup) calls(checked *cel.Ast) []ast.NavigableExpr {
	tree := checked.NativeRep()
	return ast.MatchDescendants(ast.NavigateAST(tree), func(e ast.NavigableExpr) bool {
		return slices.Contains(tree.GetOverloadIDs(e.ID()), l.id())
	})
}

// checkLiterals refuses a constant argument that would fail at every evaluation.
func checkLiterals(checked *cel.Ast) error {
	for _, l := range lookups() {
		for _, call := range l.calls(checked) {
			for i, arg := range call.AsCall().Args() {
				var err error
				switch arg.Kind() {
				case ast.LiteralKind:
					err = l.params[i].read(arg.AsLiteral(), &arguments{})
				case ast.ListKind:
					var constants []string
					for _, item := range arg.AsList().Elements() {
						if text, ok := item.AsLiteral().(types.String); ok {
							constants = append(constants, string(text))
						}
					}
					err = l.params[i].read(types.NewStringList(types.DefaultTypeAdapter, constants), &arguments{})
				default:
				}
				if err != nil {
					return invalidf("calls baseline.%s wrongly: %v", l.name, err)
				}
			}
		}
	}
	return nil
}

// excuses looks in a conjunction for a term such as !baseline.opened(event.open.path). No name can be
// shadowed there, since it does not look inside a macro.
func excuses(e ast.Expr) bool {
	switch call := e.AsCall(); call.FunctionName() {
	case operators.LogicalAnd:
		return slices.ContainsFunc(call.Args(), excuses)
	case operators.LogicalNot:
		return trueIfKnown(call.Args()[0])
	}
	return false
}

// trueIfKnown looks in a disjunction for a question about the event's own target.
func trueIfKnown(e ast.Expr) bool {
	call := e.AsCall()
	if call.FunctionName() == operators.LogicalOr {
		return slices.ContainsFunc(call.Args(), trueIfKnown)
	}
	describes := func(p param, arg ast.Expr) bool {
		// A known target may come with other arguments, or by another name.
		return dotted(arg) == "event."+p.field && p.field != "exec.argv" && p.field != "net.domain"
	}
	return slices.ContainsFunc(lookups(), func(l lookup) bool {
		return l.name == call.FunctionName() && dotted(call.Target()) == "baseline" && slices.EqualFunc(l.params, call.Args(), describes)
	})
}

// dotted returns a name such as event.open.path, or "" for any other expression.
func dotted(e ast.Expr) string {
	switch {
	case e.Kind() == ast.IdentKind:
		return e.AsIdent()
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		return dotted(e.AsSelect().Operand()) + "." + e.AsSelect().FieldName()
	}
	return ""
}

// Holds evaluates the condition. The baseline is nil unless it is Completed.
func (r *Rule) Holds(event map[string]any, known Baseline) (bool, error) {
	if r.condition == nil {
		return true, nil
	}
	return r.holds(r.condition, map[string]any{"event": event, "baseline": baselineValue{known}})
}

// Says evaluates the message.
func (r *Rule) Says(event map[string]any, known Baseline) (string, error) {
	if r.message == nil {
		return "", nil
	}
	result, err := r.evaluate(r.message, map[string]any{"event": event, "baseline": baselineValue{known}})
	if err != nil {
		return "", err
	}
	message, ok := result.(types.String)
	if !ok {
		return "", fmt.Errorf("the result is of type %s, not a string", result.Type().TypeName())
	}
	return string(message), nil
}
