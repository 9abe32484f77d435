// Command dashboards writes the Grafana dashboards, the chart's copies of them and their reference
// page. It refuses a panel that names a series or label that neither the metric catalogue nor the
// recording rules have.
package main

//go:generate go run . ..

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/internal/generator"
	"github.com/sightline-runtime/sightline/internal/query"
)

func main() { generator.Main("dashboards", generate) }

func generate(root string) (map[string]string, error) {
	schema, err := readSchema(root)
	if err != nil {
		return nil, err
	}
	files := map[string]string{"docs/dashboards.md": page()}
	for _, b := range boards() {
		if err := b.check(schema); err != nil {
			return nil, fmt.Errorf("%s: %w", b.uid, err)
		}
		model, err := b.build()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.uid, err)
		}
		compact, err := json.Marshal(model)
		if err != nil {
			return nil, err
		}
		indented, err := json.MarshalIndent(model, "", "  ")
		if err != nil {
			return nil, err
		}
		files["dashboards/"+b.uid+".json"] = string(indented) + "\n"
		// Helm stores these twice, in a release that must stay under 1 MiB.
		files["charts/sightline/dashboards/"+b.uid+".json"] = string(compact) + "\n"
	}
	return files, nil
}

func readSchema(root string) (*query.Schema, error) {
	rules, err := os.ReadFile(filepath.Join(root, "alerts", "rules.yaml"))
	if err != nil {
		return nil, err
	}
	return query.NewSchema(rules)
}

func (b board) check(schema *query.Schema) error {
	variables := append([]variable{cluster()}, b.variables...)
	for _, v := range variables {
		if err := checkQuery(schema, variables, v.selector(), v.label); err != nil {
			return fmt.Errorf("variable %s: %w", v.name, err)
		}
	}
	for _, p := range b.panels() {
		for _, t := range p.targets {
			var used []string
			for _, found := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(t.legend, -1) {
				used = append(used, found[1])
			}
			if p.opens != nil {
				used = append(used, p.opens.by.label)
			}
			if err := checkQuery(schema, variables, t.expr, used...); err != nil {
				return fmt.Errorf("panel %q: %w", p.title, err)
			}
		}
	}
	return nil
}

// checkQuery also wants the result to have the labels that a legend or link uses.
func checkQuery(schema *query.Schema, variables []variable, expr string, used ...string) error {
	expr = strings.NewReplacer("$__rate_interval", "2m", "$__interval", "1m", "$__range", "6h").Replace(expr)
	for _, v := range variables {
		expr = strings.ReplaceAll(expr, v.filter(), v.label+`=~".*"`)
	}
	if strings.Contains(expr, "$") {
		return fmt.Errorf("the dashboard lacks a variable of %s", expr)
	}
	labels, err := schema.Check(expr)
	if err != nil {
		return err
	}
	for _, label := range used {
		if !slices.Contains(labels, label) {
			return fmt.Errorf("the result has no label %s", label)
		}
	}
	return nil
}
