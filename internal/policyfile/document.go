package policyfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

const (
	// nirmataAPIVersion has a RuntimePolicy of which ours is a superset.
	nirmataAPIVersion = "runtime.nirmata.io/v1alpha1"
	policyListKind    = v1alpha1.RuntimePolicyKind + "List"
	ruleListKind      = v1alpha1.DetectionRuleKind + "List"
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
	switch meant := nearest(d.kind, []string{v1alpha1.RuntimePolicyKind, policyListKind, v1alpha1.DetectionRuleKind, ruleListKind}); {
	case d.kind == v1alpha1.RuntimePolicyKind:
		f.checkAPIVersion(d)
		f.loadPolicy(d)
	case d.kind == v1alpha1.DetectionRuleKind:
		f.checkAPIVersion(d)
		f.loadRule(d)
	case d.kind == policyListKind || d.kind == ruleListKind:
		f.checkAPIVersion(d)
		f.loadList(d, typeMeta{v1alpha1.APIVersion, strings.TrimSuffix(d.kind, "List")})
	case d.kind == "List":
		f.loadList(d, typeMeta{})
	case d.kind == "":
		f.failAt(kindLine, kindField, `is missing; a policy has "kind: %s"`, v1alpha1.RuntimePolicyKind)
	case meant != "":
		f.failAt(kindLine, kindField, "%s is not a kind; did you mean %q?", quote(d.kind), meant)
	case strings.EqualFold(group, v1alpha1.Group) && d.kind != v1alpha1.BaselineKind:
		f.failAt(kindLine, kindField, "%s is not a kind of %s; write %q or %q", quote(d.kind), v1alpha1.Group, v1alpha1.RuntimePolicyKind, v1alpha1.DetectionRuleKind)
	default:
		f.note(Position{f.name, d.line}, field, "skipped: kind %s is not a %s or a %s", brief(d.kind), v1alpha1.RuntimePolicyKind, v1alpha1.DetectionRuleKind)
	}
}

func (f *file) checkAPIVersion(d *document) {
	if d.apiVersion == v1alpha1.APIVersion || d.apiVersion == nirmataAPIVersion && strings.HasPrefix(d.kind, v1alpha1.RuntimePolicyKind) {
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
