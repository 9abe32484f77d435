// Package check validates files of policies and rules offline, for the check command.
package check

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/sightline-runtime/sightline/internal/policyfile"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/policy"
)

// Options says what to check and how to report it.
type Options struct {
	// Paths are files, folders, or "-" for Stdin.
	Paths []string
	// Output is "json", "yaml", or "" for people.
	Output string

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run checks the policies and reports on them. An invalid policy is a result,
// not an error: the error is for a bad option or a failed write.
func Run(o Options) (valid bool, err error) {
	var render func(policyfile.Bundle) ([]byte, error)
	switch o.Output {
	case "":
		render = renderText
	case "json":
		render = renderJSON
	case "yaml":
		render = renderYAML
	default:
		return false, fmt.Errorf("unknown output format %q: use json or yaml", o.Output)
	}

	bundle := policyfile.Load(o.Paths, o.Stdin)
	out, err := render(bundle)
	if err != nil {
		return false, err
	}
	if _, err := o.Stdout.Write(out); err != nil {
		return false, fmt.Errorf("write result: %w", err)
	}
	if o.Output != "json" {
		for _, note := range bundle.Notes {
			fmt.Fprintln(o.Stderr, "note:", note)
		}
		for _, problem := range bundle.Errors {
			fmt.Fprintln(o.Stderr, "error:", problem)
		}
	}
	return len(bundle.Errors) == 0, nil
}

func renderText(bundle policyfile.Bundle) ([]byte, error) {
	var out []byte
	for i, p := range bundle.Policies {
		judged := "no active rules"
		if behaviors := activeBehaviors(p); len(behaviors) > 0 {
			judged = strings.Join(behaviors, ", ")
		}
		out = fmt.Appendf(out, "%s: policy %s is valid (%s: %s)\n", bundle.Sources[i].Position, p.Name, p.Mode, judged)
	}
	for i, r := range bundle.Rules {
		out = fmt.Appendf(out, "%s: rule %s is valid (%s: %s, baseline %s)\n", bundle.RuleSources[i].Position, r.Name, r.Scope, r.Event, r.Baseline)
	}
	return out, nil
}

func activeBehaviors(p policy.Policy) []string {
	behaviors := []string{}
	for _, behavior := range p.Behaviors() {
		behaviors = append(behaviors, string(behavior))
	}
	return behaviors
}

func renderYAML(bundle policyfile.Bundle) ([]byte, error) {
	var documents [][]byte
	for _, source := range bundle.Sources {
		document, err := policyfile.Marshal(source.Object)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	for _, source := range bundle.RuleSources {
		document, err := policyfile.Marshal(source.Object)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// result is the output of -o json. Within a version, fields are only added.
type result struct {
	Version  int           `json:"version"`
	Valid    bool          `json:"valid"`
	Policies []validPolicy `json:"policies"`
	Rules    []validRule   `json:"rules"`
	Errors   []problem     `json:"errors"`
	Notes    []problem     `json:"notes"`
}

type validPolicy struct {
	File      string   `json:"file"`
	Line      int      `json:"line"`
	Name      string   `json:"name"`
	Mode      string   `json:"mode"`
	Behaviors []string `json:"behaviors"`
}

type validRule struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Name     string `json:"name"`
	Scope    string `json:"scope"`
	Event    string `json:"event"`
	Baseline string `json:"baseline"`
}

type problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Field   string `json:"field"`
	Message string `json:"message"`
}

func renderJSON(bundle policyfile.Bundle) ([]byte, error) {
	r := result{
		Version:  1,
		Valid:    len(bundle.Errors) == 0,
		Policies: make([]validPolicy, len(bundle.Policies)),
		Rules:    make([]validRule, len(bundle.Rules)),
		Errors:   problems(bundle.Errors),
		Notes:    problems(bundle.Notes),
	}
	for i, p := range bundle.Policies {
		source := bundle.Sources[i]
		r.Policies[i] = validPolicy{text.Safe(source.File), source.Line, p.Name, string(p.Mode), activeBehaviors(p)}
	}
	for i, rule := range bundle.Rules {
		source := bundle.RuleSources[i]
		r.Rules[i] = validRule{text.Safe(source.File), source.Line, rule.Name, string(rule.Scope), string(rule.Event), string(rule.Baseline)}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(r); err != nil {
		return nil, fmt.Errorf("encode result: %w", err)
	}
	return out.Bytes(), nil
}

func problems(found []policyfile.Problem) []problem {
	out := make([]problem, len(found))
	for i, p := range found {
		out[i] = problem{text.Safe(p.File), p.Line, p.Field, p.Message}
	}
	return out
}
