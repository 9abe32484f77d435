package query

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/VictoriaMetrics/metricsql"
)

// Check returns the labels that a query's result can have. It fails if the query names an unknown
// series, reason or alert, or filters, groups or joins by a label that is not there.
func (s *Schema) Check(query string) ([]string, error) {
	expr, err := metricsql.Parse(query)
	if err != nil {
		return nil, err
	}
	return s.labels(expr)
}

func (s *Schema) labels(expr metricsql.Expr) ([]string, error) {
	switch e := expr.(type) {
	case *metricsql.NumberExpr, *metricsql.StringExpr:
		return nil, nil
	case *metricsql.MetricExpr:
		return s.selector(e)
	case *metricsql.RollupExpr:
		return s.labels(e.Expr)
	case *metricsql.FuncExpr:
		return s.function(e)
	case *metricsql.AggrFuncExpr:
		return s.aggregation(e)
	case *metricsql.BinaryOpExpr:
		return s.operation(e)
	default:
		return nil, fmt.Errorf("%s is not PromQL", text(expr))
	}
}

func (s *Schema) selector(e *metricsql.MetricExpr) ([]string, error) {
	if len(e.LabelFilterss) != 1 || len(e.LabelFilterss[0]) == 0 || e.LabelFilterss[0][0].Label != "__name__" {
		return nil, fmt.Errorf("%s does not name one series", text(e))
	}
	name := e.LabelFilterss[0][0].Value
	labels, ok := s.series[name]
	if !ok {
		return nil, fmt.Errorf("there is no series %s", name)
	}
	for _, filter := range e.LabelFilterss[0][1:] {
		if err := require(labels, e, filter.Label); err != nil {
			return nil, err
		}
		if err := s.checkValues(filter); err != nil {
			return nil, err
		}
	}
	return labels, nil
}

// checkValues wants each alternative of a filter on a closed set of values to match one of them.
func (s *Schema) checkValues(filter metricsql.LabelFilter) error {
	known, closed := s.values[filter.Label]
	if !closed {
		return nil
	}
	patterns := []string{regexp.QuoteMeta(filter.Value)}
	if filter.IsRegexp {
		patterns = strings.Split(filter.Value, "|")
	}
	for _, pattern := range patterns {
		whole, err := regexp.Compile("^" + pattern + "$")
		if err != nil || !slices.ContainsFunc(known, whole.MatchString) {
			return fmt.Errorf("there is no %s %q", filter.Label, pattern)
		}
	}
	return nil
}

func (s *Schema) arguments(args []metricsql.Expr) ([]string, error) {
	var all []string
	for _, arg := range args {
		labels, err := s.labels(arg)
		if err != nil {
			return nil, err
		}
		all = union(all, labels)
	}
	return all, nil
}

func (s *Schema) function(e *metricsql.FuncExpr) ([]string, error) {
	labels, err := s.arguments(e.Args)
	if err != nil {
		return nil, err
	}
	switch e.Name {
	case "scalar", "absent", "absent_over_time":
		return nil, nil
	case "histogram_quantile":
		return without(labels, "le"), require(labels, e, "le")
	case "label_replace", "label_join":
		// Only the setting of a label to a constant is understood.
		if len(e.Args) != 5 || text(e.Args[3]) != `""` {
			return nil, fmt.Errorf("the labels of %s cannot be checked", e.Name)
		}
		return union(labels, []string{strings.Trim(text(e.Args[1]), `"`)}), nil
	default:
		return labels, nil
	}
}

func (s *Schema) aggregation(e *metricsql.AggrFuncExpr) ([]string, error) {
	labels, err := s.arguments(e.Args)
	if err != nil {
		return nil, err
	}
	if err := require(labels, e, e.Modifier.Args...); err != nil {
		return nil, err
	}
	switch {
	case e.Name == "topk" || e.Name == "bottomk":
		return labels, nil
	case e.Modifier.Op == "without":
		return without(labels, e.Modifier.Args...), nil
	default:
		return union(nil, e.Modifier.Args), nil
	}
}

func (s *Schema) operation(e *metricsql.BinaryOpExpr) ([]string, error) {
	left, err := s.labels(e.Left)
	if err != nil {
		return nil, err
	}
	right, err := s.labels(e.Right)
	if err != nil {
		return nil, err
	}
	if err := checkJoin(e, left, right); err != nil {
		return nil, err
	}
	switch {
	case e.Op == "or":
		return union(left, right), nil
	case e.Op == "and" || e.Op == "unless":
		return left, nil
	case e.JoinModifier.Op == "group_left":
		return union(left, e.JoinModifier.Args), require(right, e.Right, e.JoinModifier.Args...)
	case e.JoinModifier.Op == "group_right":
		return union(right, e.JoinModifier.Args), require(left, e.Left, e.JoinModifier.Args...)
	case e.GroupModifier.Op == "on":
		return union(nil, e.GroupModifier.Args), nil
	default:
		return without(union(left, right), e.GroupModifier.Args...), nil
	}
}

// checkJoin refuses operands that could never match. One without labels is taken for a scalar.
func checkJoin(e *metricsql.BinaryOpExpr, left, right []string) error {
	by := e.GroupModifier.Args
	if e.GroupModifier.Op == "on" {
		if err := require(left, e.Left, by...); err != nil {
			return err
		}
		return require(right, e.Right, by...)
	}
	if err := require(union(left, right), e, by...); err != nil {
		return err
	}
	left, right = without(left, by...), without(right, by...)
	if e.Op != "or" && len(left) > 0 && len(right) > 0 && !slices.Equal(left, right) {
		return fmt.Errorf("labels %v never match %v in %s", left, right, text(e))
	}
	return nil
}

func require(labels []string, in metricsql.Expr, names ...string) error {
	for _, name := range names {
		if !slices.Contains(labels, name) {
			return fmt.Errorf("there is no label %s in %s", name, text(in))
		}
	}
	return nil
}

// without returns the other labels, sorted.
func without(labels []string, names ...string) []string {
	return slices.DeleteFunc(union(labels, nil), func(l string) bool { return slices.Contains(names, l) })
}

func text(e metricsql.Expr) string { return string(e.AppendString(nil)) }
