package baseline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/text"
)

// MarshalJSON returns a baseline without the metadata that a cluster adds. It is safe to print.
func MarshalJSON(b *v1alpha1.Baseline) ([]byte, error) {
	data, err := json.MarshalIndent(struct {
		APIVersion string                   `json:"apiVersion"`
		Kind       string                   `json:"kind"`
		Metadata   metav1.ObjectMeta        `json:"metadata"`
		Spec       v1alpha1.BaselineSubject `json:"spec"`
		Status     v1alpha1.BaselineStatus  `json:"status"`
	}{v1alpha1.APIVersion, v1alpha1.BaselineKind, metav1.ObjectMeta{Name: b.Name, Labels: b.Labels}, b.Spec, b.Status}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encode baseline: %w", err)
	}
	return append(text.JSON(data), '\n'), nil
}

// Marshal is [MarshalJSON] for YAML, with an entry to a line so that two baselines compare well.
func Marshal(b *v1alpha1.Baseline) ([]byte, error) {
	data, err := MarshalJSON(b)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	root, err := readNode(decoder)
	if err != nil {
		return nil, fmt.Errorf("encode baseline: %w", err)
	}
	var out bytes.Buffer
	root.writeFields(&out, "", "")
	return out.Bytes(), nil
}

// node is a JSON value that keeps the order of its fields.
type node struct {
	key string
	// text is a scalar as YAML writes it, or else "{" or "[".
	text     string
	children []node
}

func readNode(decoder *json.Decoder) (n node, _ error) {
	token, err := decoder.Token()
	if err != nil {
		return n, err
	}
	switch value := token.(type) {
	case nil:
		n.text = "null"
	case string:
		n.text = scalar(value)
	case json.Delim:
		for n.text = value.String(); decoder.More(); {
			var key node
			if n.text == "{" {
				if key, err = readNode(decoder); err != nil {
					return n, err
				}
			}
			child, err := readNode(decoder)
			if err != nil {
				return n, err
			}
			child.key = key.text
			n.children = append(n.children, child)
		}
		_, err = decoder.Token()
	default:
		n.text = fmt.Sprint(value)
	}
	return n, err
}

// scalar quotes all that some version of YAML might not read as this string. Go's escapes are YAML's too.
func scalar(s string) string {
	const first = "/abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if strings.IndexAny(s, first) == 0 && strings.Trim(s, first+digits+"._-+") == "" &&
		!slices.Contains([]string{"y", "yes", "n", "no", "on", "off", "true", "false", "null"}, strings.ToLower(s)) {
		return s
	}
	return strconv.Quote(s)
}

// line returns the node in YAML's flow style.
func (n node) line() string {
	parts := make([]string, len(n.children))
	for i, child := range n.children {
		if parts[i] = child.line(); n.text == "{" {
			parts[i] = child.key + ": " + parts[i]
		}
	}
	switch n.text {
	case "{":
		return "{" + strings.Join(parts, ", ") + "}"
	case "[":
		return "[" + strings.Join(parts, ", ") + "]"
	default:
		return n.text
	}
}

// writeFields begins the first field's line with lead, and the others with indent.
func (n node) writeFields(out *bytes.Buffer, lead, indent string) {
	for _, field := range n.children {
		out.WriteString(lead + field.key + ":")
		lead = indent
		switch {
		case len(field.children) == 0 || field.key == "command" || field.key == "behaviors":
			out.WriteString(" " + field.line() + "\n")
		case field.text == "{":
			out.WriteByte('\n')
			field.writeFields(out, indent+"  ", indent+"  ")
		default:
			out.WriteByte('\n')
			for _, item := range field.children {
				if field.key == "execs" || field.key == "gaps" {
					item.writeFields(out, indent+"- ", indent+"  ")
				} else {
					out.WriteString(indent + "- " + item.line() + "\n")
				}
			}
		}
	}
}
