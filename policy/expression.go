package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

const (
	maxVariables = 64
	maxUnusable  = 20
)

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,62}$`)

// inScope calls use with the policy's scope, which is built when it is first needed. A mistake in
// the expression refuses the policy, and any other failure is noted with its consequence.
func (c *compiler) inScope(at *field.Path, consequence string, use func(*expr.Scope) error) {
	var err error
	if c.scope == nil {
		if c.scope, err = expr.NewScope(c.source); err != nil {
			c.fail(at, "%s", oneLine(err))
			return
		}
	}
	err = use(c.scope)
	if _, invalid := errors.AsType[expr.InvalidError](err); invalid {
		c.fail(at, "%s", oneLine(err))
	} else if err != nil {
		c.unusable(at, "failed: %s; %s", oneLine(err), consequence)
	}
}

func (c *compiler) defineVariables(variables []v1alpha1.NamedExpression, at *field.Path) {
	if len(variables) > maxVariables {
		c.fail(at, "has %d entries; the limit is %d", len(variables), maxVariables)
		return
	}
	defined := map[string]bool{}
	for i, v := range variables {
		entry := at.Index(i)
		switch {
		case !identifier.MatchString(v.Name):
			c.fail(entry.Child("name"), `%s is not a name; write up to 63 letters, digits and "_", and no digit first`, quote(v.Name))
		case defined[v.Name]:
			c.fail(entry.Child("name"), "%s is also the name of an earlier variable; rename one", quote(v.Name))
		case strings.TrimSpace(v.Expression) == "":
			c.fail(entry.Child("expression"), "is missing")
		default:
			c.inScope(entry.Child("expression"), "an expression that reads it fails too", func(scope *expr.Scope) error {
				return scope.Define(v.Name, v.Expression)
			})
		}
		defined[v.Name] = true
	}
}

// computed is a rule's expression.
type computed struct {
	source   string
	at       *field.Path
	behavior coverage.Behavior
	// lost says what follows if it has no values.
	lost string
	// valid tells whether one of its values can be used.
	valid func(string) bool
}

// evaluate returns all of an expression's values or none: half a list is not what anyone wrote.
func (c *compiler) evaluate(rule computed) (values []string) {
	c.inScope(rule.at, rule.lost, func(scope *expr.Scope) error {
		e, err := scope.List(rule.source)
		if err != nil {
			return err
		}
		var all []string
		if e.Fetches {
			all = c.list(rule, e)
		} else if all, err = scope.Strings(e); err != nil {
			return err
		}
		if err := c.room(len(all)); err != nil {
			if e.Fetches {
				c.lack(rule.behavior, rule.at, "failed: %v; %s", err, rule.lost)
				return nil
			}
			return err
		}
		c.values, values = c.values+len(all), all
		return nil
	})
	return values
}

func (c *compiler) room(values int) error {
	if total := c.values + values; total > maxValues {
		return fmt.Errorf("its %d values bring the policy to %d, and the limit is %d", values, total, maxValues)
	}
	return nil
}

// unusable notes what an expression could not supply. The last note stands for all that follow.
func (c *compiler) unusable(at *field.Path, format string, args ...any) {
	c.unusables++
	if c.unusables <= maxUnusable {
		c.policy.Unusable = append(c.policy.Unusable, FieldError{Field: at.String(), Message: fmt.Sprintf(format, args...)})
		return
	}
	c.policy.Unusable[maxUnusable-1].Message = fmt.Sprintf("%d more problems are not shown, from here on", c.unusables-maxUnusable+1)
}

// oneLine renders one of CEL's errors, which repeat parts of the expression and its values.
func oneLine(err error) string {
	const maxShown = 300
	var out strings.Builder
	for _, r := range err.Error() {
		switch {
		case out.Len() >= maxShown:
			return out.String() + "..."
		case strconv.IsPrint(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
