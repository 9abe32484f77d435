package policy

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/policy/internal/expr"
)

const (
	maxConditions    = 64
	maxConditionName = 63
)

// Filter is a monitorFilter. It is safe for concurrent use, and a nil one passes everything.
type Filter struct {
	names []string

	mu         sync.Mutex
	conditions *expr.Conditions
}

// ReadsProcess reports whether the filter may tell equal operations of two processes apart.
func (f *Filter) ReadsProcess() bool { return f.reads("pid") || f.reads("comm") }

// ReadsTime reports whether it may tell any two operations apart.
func (f *Filter) ReadsTime() bool { return f.reads("time") }

// ReadsDomain reports whether it may read the name by which a destination was reached.
func (f *Filter) ReadsDomain() bool { return f.reads("net.domain") }

func (f *Filter) reads(field string) bool { return f != nil && f.conditions.Reads(field) }

// Passes reports whether an event is to be reported. The conditions are tried in order. If one fails,
// or rests on something that is not known, the event passes, and the printable error says why.
func (f *Filter) Passes(event Event) (bool, error) {
	if f == nil {
		return true, nil
	}
	fields := event.fields()
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, name := range f.names {
		holds, err := f.conditions.Holds(i, fields)
		if err != nil {
			return true, fmt.Errorf("monitorFilter %s failed, so the finding was reported: %s", quote(name), oneLine(err))
		}
		if !holds {
			return false, nil
		}
	}
	return true, nil
}

func (c *compiler) compileFilter(written *v1alpha1.MonitorFilter, at *field.Path) {
	if written == nil {
		return
	}
	if c.enforcing() {
		c.fail(at, "an enforce policy reports every refusal; remove monitorFilter")
		return
	}
	at = at.Child("expressions")
	if n := len(written.Expressions); n == 0 || n > maxConditions {
		c.fail(at, "has %d entries; write from 1 to %d, or remove monitorFilter", n, maxConditions)
		return
	}
	conditions, err := expr.NewConditions()
	if err != nil {
		c.fail(at, "%s", oneLine(err))
		return
	}
	f := &Filter{conditions: conditions}
	for i, e := range written.Expressions {
		entry := at.Index(i)
		switch {
		case e.Name == "" || utf8.RuneCountInString(e.Name) > maxConditionName:
			c.fail(entry.Child("name"), "must have from 1 to %d characters", maxConditionName)
		case slices.Contains(f.names, e.Name):
			c.fail(entry.Child("name"), "%s is also the name of an earlier expression; rename one", quote(e.Name))
		}
		f.names = append(f.names, e.Name)
		if strings.TrimSpace(e.Expression) == "" {
			c.fail(entry.Child("expression"), "is missing")
		} else if err := conditions.Add(e.Expression); err != nil {
			c.fail(entry.Child("expression"), "%s", oneLine(err))
		}
	}
	c.policy.Filter = f
}
