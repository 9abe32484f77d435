package policyfile

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// Marshal returns a policy or a rule as one YAML document that [Load] reads back byte for
// byte. The result is printable, whatever the policy holds.
func Marshal[T v1alpha1.RuntimePolicy | v1alpha1.DetectionRule](object *T) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(toNode(reflect.ValueOf(object))); err != nil {
		return nil, fmt.Errorf("encode policy: %w", err)
	}
	if err := encoder.Close(); err != nil {
		return nil, fmt.Errorf("encode policy: %w", err)
	}
	return escapeUnprintable(out.String()), nil
}

func toNode(v reflect.Value) *yaml.Node {
	v = reflect.Indirect(v)
	if duration, ok := reflect.TypeAssert[metav1.Duration](v); ok {
		return stringNode(duration.Duration.String())
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch v.Kind() {
	case reflect.String:
		return stringNode(v.String())
	case reflect.Slice:
		n.Kind = yaml.SequenceNode
		for i := range v.Len() {
			n.Content = append(n.Content, toNode(v.Index(i)))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			n.Content = append(n.Content, toNode(key), toNode(v.MapIndex(key)))
		}
	default:
		fields := fieldsOf(v.Type())
		if fields[0].name == "kind" {
			// TypeMeta declares kind before apiVersion; manifests do the reverse.
			fields[0], fields[1] = fields[1], fields[0]
		}
		for _, f := range fields {
			if value := v.FieldByIndex(f.index); !f.dropped && !isUnset(value) {
				n.Content = append(n.Content, stringNode(f.name), toNode(value))
			}
		}
	}
	return n
}

func isUnset(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

func stringNode(s string) *yaml.Node {
	if !utf8.ValidString(s) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: tagBinary, Value: base64.StdEncoding.EncodeToString([]byte(s))}
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: tagString, Value: s}
	if !isPlain(s) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// isPlain reports whether s is a string without quotes in YAML 1.1 too, which
// kubectl reads. The encoder itself quotes only for YAML 1.2.
func isPlain(s string) bool {
	const first = "/abcdefghijklmnopqrstuvwxyz"
	s = strings.ToLower(s)
	return strings.IndexAny(s, first) == 0 && strings.Trim(s, first+"0123456789._-*") == "" &&
		!slices.Contains([]string{"y", "yes", "n", "no", "on", "off"}, s)
}

// escapeUnprintable escapes what the encoder lets through, such as the marks
// that reverse the direction of text. They occur only within double quotes.
func escapeUnprintable(document string) []byte {
	out := make([]byte, 0, len(document))
	for _, r := range document {
		if r == '\n' || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
		} else {
			out = fmt.Appendf(out, `\U%08X`, r)
		}
	}
	return out
}
