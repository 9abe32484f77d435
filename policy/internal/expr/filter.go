package expr

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	schema "k8s.io/apiserver/pkg/cel"
)

// A condition runs for each event, so its budgets are smaller than those of a policy's lists.
const (
	maxConditionCost  = 100_000
	maxConditionBytes = 4 << 20
)

// Conditions holds expressions about an event. It is not safe for concurrent use.
type Conditions struct {
	env      *cel.Env
	meter    meter
	programs []cel.Program
	// read holds the parts of the event that they use, each as a path that ends in a dot.
	read []string
}

// NewConditions returns none.
func NewConditions() (*Conditions, error) {
	env, err := newEnv()
	if err != nil {
		return nil, err
	}
	event := eventType()
	options, err := schema.NewDeclTypeProvider(event).EnvOptions(env.CELTypeProvider())
	if err == nil {
		env, err = env.Extend(append(options, cel.Variable("event", event.CelType()))...)
	}
	if err != nil {
		return nil, fmt.Errorf("set up CEL: %w", err)
	}
	return &Conditions{env: env, meter: meter{functions: env.Functions(), limit: maxConditionBytes}}, nil
}

func eventType() *schema.DeclType {
	type fields = map[string]*schema.DeclType
	object := func(name string, of fields) *schema.DeclType {
		declared := map[string]*schema.DeclField{}
		for field, kind := range of {
			declared[field] = schema.NewDeclField(field, kind, false, nil, nil)
		}
		// A type with the variable's name would be taken for it.
		return schema.NewObjectType("sightline."+name, declared)
	}
	text, number, flag := schema.StringType, schema.IntType, schema.BoolType
	return object("Event", fields{
		"kind": text, "time": schema.TimestampType, "comm": text, "pid": number, "count": number, "kernelDenied": flag, "wouldDeny": flag,
		"open":     object("Open", fields{"path": text}),
		"exec":     object("Exec", fields{"filename": text, "argv": schema.NewListType(text, math.MaxInt64)}),
		"net":      object("Net", fields{"destIP": text, "destPort": number, "domain": text}),
		"dns":      object("DNS", fields{"qname": text}),
		"protocol": object("Protocol", fields{"protocol": text, "alpn": text}),
		"pod": object("Pod", fields{
			"namespace": text, "name": text, "uid": text, "container": text, "containerID": text, "ownerKind": text, "ownerName": text,
			"nodeName": text, "serviceAccount": text, "labels": schema.NewMapType(text, text, math.MaxInt64),
		}),
	})
}

// Add appends an expression that must yield a bool.
func (c *Conditions) Add(source string) error {
	checked, err := check(c.env, source)
	if err != nil {
		return explain(err)
	}
	if kind := checked.OutputType(); !kind.IsAssignableType(cel.BoolType) {
		return invalidf("yields %s, not a bool", cel.FormatCELType(kind))
	}
	program, err := plan(c.env, checked, &c.meter, maxConditionCost)
	if err != nil {
		return err
	}
	c.programs, c.read = append(c.programs, program), append(c.read, partsRead(checked)...)
	return nil
}

// explain adds to the error for a name that only a policy's other expressions have.
func explain(err error) error {
	for _, name := range []string{"http", "resource", "json", "variables"} {
		if strings.Contains(err.Error(), "undeclared reference to '"+name+"'") {
			return invalidf("uses %s, which a filter cannot: it runs for each event, and reads only that", name)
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

// Reads reports whether a condition may read a field of the event, such as "net.domain".
func (c *Conditions) Reads(field string) bool {
	return slices.ContainsFunc(c.read, func(part string) bool { return strings.HasPrefix(field+".", part) })
}

// Holds evaluates the condition at a position, for an event that has the declared fields.
func (c *Conditions) Holds(position int, event map[string]any) (bool, error) {
	c.meter.used = 0
	result, _, err := c.programs[position].Eval(map[string]any{"event": event})
	if tooCostly(err) {
		return false, fmt.Errorf("it costs more than the limit of %d steps", maxConditionCost)
	}
	if err != nil {
		return false, err
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the result is of type %s, not a bool", result.Type().TypeName())
	}
	return bool(holds), nil
}

// Unknown stands in an event for a field whose value is not known. A result that rests on it is an error.
func Unknown(why string) any { return types.NewErrFromString(why) }
