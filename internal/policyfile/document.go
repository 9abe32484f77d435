package policyfile

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/policy"
)

const (
	// nirmataAPIVersion has a RuntimePolicy of which ours is a superset.
	nirmataAPIVersion = "runtime.nirmata.io/v1alpha1"
	policyListKind    = v1alpha1.RuntimePolicyKind + "List"
	// lastApplied is kubectl's copy of the object, which a rewrite would make stale.
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// file loads the documents of one file.
type file struct {
	*loader
	name string
}

func (f *file) failAt(line int, field, format string, args ...any) {
	f.fail(Position{f.name, line}, field, format, args...)
}

// typeMeta is what a document says that it is.
type typeMeta struct {
	apiVersion, kind string
}

// document is a Kubernetes object of any kind, not yet decoded.
type document struct {
	typeMeta
	line    int
	field   string // "", or the path of an item of a list
	entries []entry
	broken  bool // entries has reported an error
}

// lookup returns the entry of a key. If there is none, it has no value and the
// line of the document.
func (d *document) lookup(key string) entry {
	if i := slices.IndexFunc(d.entries, func(e entry) bool { return e.key == key }); i >= 0 {
		return d.entries[i]
	}
	return entry{key: key, line: d.line}
}

func (d *document) scalar(key, fallback string) string {
	if value := d.lookup(key).value; value != nil && !isNull(value) {
		return resolve(value).Value
	}
	return fallback
}

// loadDocument loads a document or an item of a list, whose type is implied if
// it states none.
func (f *file) loadDocument(n *yaml.Node, field string, implied typeMeta) {
	switch {
	case resolve(n).Kind == yaml.SequenceNode && field == "":
		f.loadItems(n, field, implied)
		return
	case resolve(n).Kind != yaml.MappingNode:
		f.failAt(n.Line, field, "must be a mapping with apiVersion, kind, metadata and spec, not %s", describe(n))
		return
	}
	before := len(f.bundle.Errors)
	d := &document{line: n.Line, field: field, entries: f.entries(n, field)}
	d.broken = len(f.bundle.Errors) > before
	d.typeMeta = typeMeta{d.scalar("apiVersion", implied.apiVersion), d.scalar("kind", implied.kind)}

	group, _, _ := strings.Cut(d.apiVersion, "/")
	kindLine, kindField := d.lookup("kind").line, member(field, "kind")
	switch meant := nearest(d.kind, []string{v1alpha1.RuntimePolicyKind, policyListKind}); {
	case d.kind == v1alpha1.RuntimePolicyKind:
		f.checkAPIVersion(d)
		f.loadPolicy(d)
	case d.kind == policyListKind:
		f.checkAPIVersion(d)
		f.loadList(d, typeMeta{v1alpha1.APIVersion, v1alpha1.RuntimePolicyKind})
	case d.kind == "List":
		f.loadList(d, typeMeta{})
	case d.kind == "":
		f.failAt(kindLine, kindField, `is missing; a policy has "kind: %s"`, v1alpha1.RuntimePolicyKind)
	case meant != "":
		f.failAt(kindLine, kindField, "%s is not a kind; did you mean %q?", quote(d.kind), meant)
	case strings.EqualFold(group, v1alpha1.Group):
		f.failAt(kindLine, kindField, "%s is not a kind of %s; write %q", quote(d.kind), v1alpha1.Group, v1alpha1.RuntimePolicyKind)
	default:
		f.note(Position{f.name, d.line}, field, "skipped: kind %s is not a %s", brief(d.kind), v1alpha1.RuntimePolicyKind)
	}
}

func (f *file) checkAPIVersion(d *document) {
	if d.apiVersion == v1alpha1.APIVersion || d.apiVersion == nirmataAPIVersion {
		return
	}
	problem := "is missing"
	if d.apiVersion != "" {
		problem = quote(d.apiVersion) + " has no " + d.kind + " that this version reads"
	}
	d.broken = true
	f.failAt(d.lookup("apiVersion").line, member(d.field, "apiVersion"), "%s; write %q", problem, v1alpha1.APIVersion)
}

func (f *file) loadList(d *document, implied typeMeta) {
	known := []string{"apiVersion", "kind", "metadata", "items"}
	for _, e := range d.entries {
		if !slices.Contains(known, e.key) {
			f.failUnknown(e, d.field, known)
		}
	}
	switch items := d.lookup("items"); {
	case items.value == nil || isNull(items.value):
	case resolve(items.value).Kind == yaml.SequenceNode:
		f.loadItems(items.value, member(d.field, "items"), implied)
	default:
		f.failAt(items.line, member(d.field, "items"), "must be a list, not %s", describe(items.value))
	}
}

func (f *file) loadItems(list *yaml.Node, field string, implied typeMeta) {
	for i, item := range resolve(list).Content {
		f.loadDocument(item, element(field, i), implied)
	}
}

func (f *file) loadPolicy(d *document) {
	before := len(f.bundle.Errors)
	at := Position{f.name, d.line}
	dec := newDecoder(f, d.field, d.line)
	object := &v1alpha1.RuntimePolicy{}
	dec.decodeFields(d.entries, reflect.ValueOf(object).Elem(), d.field)

	compiled, err := policy.Compile(object)
	problems, _ := errors.AsType[policy.FieldErrors](err)
	for _, problem := range problems {
		if field := member(d.field, problem.Field); !dec.explains(field) {
			f.fail(dec.position(field), field, "%s", problem.Message)
		}
	}
	nameField := member(d.field, "metadata.name")
	if first, taken := f.names[object.Name]; taken {
		f.fail(dec.position(nameField), nameField, "%s is also the name of the policy at %s; rename one", quote(object.Name), first)
	} else if object.Name != "" {
		f.names[object.Name] = dec.position(nameField)
	}
	if err != nil || d.broken || len(f.bundle.Errors) > before {
		return
	}

	for _, warning := range slices.Concat(compiled.Unusable, compiled.Warnings) {
		field := member(d.field, warning.Field)
		f.note(dec.position(field), field, "%s", warning.Message)
	}
	if field := member(d.field, "metadata.namespace"); object.Namespace != "" {
		f.note(dec.position(field), field, "has no effect, since a policy is cluster-scoped; use spec.namespaceSelector")
	}
	expiries := compiled.Exceptions()
	for i, exception := range object.Spec.Exceptions {
		if field := element(member(d.field, "spec.exceptions"), i) + ".expires"; expiries[exception.Name].Before(time.Now()) {
			f.note(dec.position(field), field, "has passed, so the exception has no effect; remove it, or give it a later time")
		}
	}
	normalize(object, compiled.Mode)
	f.bundle.Policies = append(f.bundle.Policies, compiled)
	f.bundle.Sources = append(f.bundle.Sources, Source{at, object})
	f.layouts = append(f.layouts, dec.layout)
}

func normalize(object *v1alpha1.RuntimePolicy, mode v1alpha1.Mode) {
	object.TypeMeta = metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.RuntimePolicyKind}
	object.Namespace = ""
	object.Spec.Mode = mode
	delete(object.Annotations, lastApplied)
}
