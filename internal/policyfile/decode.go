package policyfile

import (
	"encoding/base64"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// layout says where the fields of one policy were written.
type layout struct {
	fileName string
	root     string // the path of the policy within its document
	lines    map[string]int
}

// position returns the place of a field or, if it is absent, of the nearest that encloses it.
func (l layout) position(field string) Position {
	for field != "" && l.lines[field] == 0 {
		field = enclosing(field)
	}
	return Position{l.fileName, l.lines[field]}
}

// decoder fills an API type by its json tags. Unlike the libraries' decoders it
// keeps lines and bytes that are not UTF-8, and carries on after a problem.
type decoder struct {
	*file
	layout
	// unread holds the fields whose value was lost to a problem, and misspelt
	// the mappings that have an unknown field.
	unread, misspelt map[string]bool
}

func newDecoder(f *file, root string, line int) *decoder {
	return &decoder{
		file:     f,
		layout:   layout{fileName: f.name, root: root, lines: map[string]int{root: line}},
		unread:   map[string]bool{},
		misspelt: map[string]bool{},
	}
}

// explains reports whether a problem with field would only echo one that the
// decoder has reported.
func (d *decoder) explains(field string) bool {
	if d.misspelt[field] {
		return true
	}
	for field != "" && !d.unread[field] {
		field = enclosing(field)
	}
	return field != ""
}

func (d *decoder) reject(field, format string, args ...any) {
	d.unread[field] = true
	d.fail(d.position(field), field, format, args...)
}

// decode fills v. As in Kubernetes, a field that is null is a field left out.
func (d *decoder) decode(n *yaml.Node, v reflect.Value, field string) {
	switch n = resolve(n); {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), field)
	case v.Type() == reflect.TypeFor[metav1.Duration]():
		duration, err := time.ParseDuration(n.Value)
		if err != nil {
			d.reject(field, `must be a duration such as "30s" or "5m", not %s`, describe(n))
		}
		v.Set(reflect.ValueOf(metav1.Duration{Duration: duration}))
	case v.Kind() == reflect.String:
		v.SetString(d.decodeString(n, field))
	case v.Kind() == reflect.Slice:
		d.decodeList(n, v, field)
	case n.Kind != yaml.MappingNode && v.Kind() == reflect.Map:
		d.reject(field, "must be a mapping such as {key: value}, not %s", describe(n))
	case n.Kind != yaml.MappingNode:
		d.reject(field, "must be a mapping, not %s; its fields are %s", describe(n), wordList(advertised(v.Type())))
	case v.Kind() == reflect.Map:
		d.decodeMap(n, v, field)
	default:
		d.decodeFields(d.entries(n, field), v, field)
	}
}

func (d *decoder) decodeString(n *yaml.Node, field string) string {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.reject(field, `must be a string, not %s; a value with ":" or "[" in it may need quotes`, describe(n))
	case n.Tag == tagString || n.Tag == tagTimestamp:
		if runsTogether(n) && (strings.HasSuffix(enclosing(field), ".values") || strings.HasSuffix(enclosing(field), ".targets")) {
			d.note(d.position(field), field, "%s is read as one value; list several one by one, or put it in quotes if it is one", quote(n.Value))
		}
		return n.Value
	case n.Tag == tagBinary:
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), ""))
		if err != nil {
			d.reject(field, "is tagged !!binary, so it must be base64")
		}
		return string(decoded)
	case n.Tag == tagInt || n.Tag == tagFloat || n.Tag == tagBool:
		d.reject(field, "must be a string, not %s; write it in quotes: %s", describe(n), quote(n.Value))
	default:
		d.reject(field, "must be a string, not %s", describe(n))
	}
	return ""
}

// runsTogether reports whether an unquoted value looks like several paths: a
// lost comma or a wrongly indented dash joins them into one that is still valid.
func runsTogether(n *yaml.Node) bool {
	if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 || !strings.HasPrefix(n.Value, "/") {
		return false
	}
	return slices.ContainsFunc([]string{" /", ",/", ` "/`, " '/", "\n"}, func(joint string) bool {
		return strings.Contains(n.Value, joint)
	})
}

func (d *decoder) decodeList(n *yaml.Node, v reflect.Value, field string) {
	if n.Kind != yaml.SequenceNode {
		d.reject(field, `must be a list, not %s; put it in [ ], or start each item with "- "`, describe(n))
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		at := element(field, i)
		d.lines[at] = item.Line
		d.decode(item, v.Index(i), at)
	}
}

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value, field string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range d.entries(n, field) {
		at := field + "[" + brief(e.key) + "]"
		d.lines[at] = e.line
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(e.value, value, at)
		v.SetMapIndex(reflect.ValueOf(e.key), value)
	}
}

func (d *decoder) decodeFields(entries []entry, v reflect.Value, field string) {
	fields := fieldsOf(v.Type())
	for _, e := range entries {
		i := slices.IndexFunc(fields, func(f structField) bool { return f.name == e.key })
		if i < 0 {
			d.misspelt[field] = true
			if meant := d.failUnknown(e, field, advertised(v.Type())); meant != "" && d.lines[member(field, meant)] == 0 {
				d.unread[member(field, meant)] = true
			}
			continue
		}
		at := member(field, e.key)
		d.lines[at] = e.line
		delete(d.unread, at)
		if !fields[i].dropped && !isNull(e.value) {
			d.decode(e.value, v.FieldByIndex(fields[i].index), at)
		}
	}
}

// failUnknown reports an unknown field, and returns the known one that it resembles, if any.
func (f *file) failUnknown(e entry, parent string, known []string) string {
	field := member(parent, brief(e.key))
	meant := nearest(e.key, known)
	if meant == "" {
		f.failAt(e.line, field, "unknown field; the fields here are %s", wordList(known))
	} else {
		f.failAt(e.line, field, "unknown field; did you mean %q?", meant)
	}
	return meant
}

// structField is a field of an API type.
type structField struct {
	name  string
	index []int
	// dropped is set for what the API server or a controller writes, which is
	// accepted in any shape and not read.
	dropped bool
}

// fieldsOf returns the fields of a struct, with those of inlined structs in place.
func fieldsOf(t reflect.Type) []structField {
	var fields []structField
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" {
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
			continue
		}
		dropped := f.Type == reflect.TypeFor[v1alpha1.RuntimePolicyStatus]() ||
			t == reflect.TypeFor[metav1.ObjectMeta]() && !slices.Contains([]string{"name", "namespace", "labels", "annotations"}, name)
		fields = append(fields, structField{name, f.Index, dropped})
	}
	return fields
}

// advertised returns the names of the fields that a person writes.
func advertised(t reflect.Type) []string {
	var names []string
	for _, f := range fieldsOf(t) {
		if !f.dropped {
			names = append(names, f.name)
		}
	}
	return names
}
