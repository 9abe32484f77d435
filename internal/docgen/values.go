package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// value is a key of the chart's values.yaml, with what its comment says.
type value struct {
	key, path string
	help      string
	kind      string  // the @type, or the type of the default; empty for a group
	preset    string  // the default, as JSON
	block     string  // the key's path and its default, as YAML
	members   []value // of a group
}

func readValues(source []byte) ([]value, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(source, &document); err != nil {
		return nil, err
	}
	if len(document.Content) != 1 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("the values are not a mapping")
	}
	return readGroup(document.Content[0], "")
}

func readGroup(mapping *yaml.Node, prefix string) ([]value, error) {
	var values []value
	for i := 0; i < len(mapping.Content); i += 2 {
		v, err := readValue(mapping.Content[i], mapping.Content[i+1], prefix)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

func readValue(key, node *yaml.Node, prefix string) (v value, err error) {
	v = value{key: key.Value, path: prefix + key.Value}
	var help []string
	for line := range strings.Lines(key.HeadComment) {
		line = strings.TrimSpace(strings.TrimPrefix(line, "#"))
		if kind, ok := strings.CutPrefix(line, "@type "); ok {
			v.kind = kind
		} else {
			help = append(help, line)
		}
	}
	v.help = strings.Join(help, " ")
	if v.kind == "" && node.Kind == yaml.MappingNode && len(node.Content) > 0 {
		v.members, err = readGroup(node, v.path+".")
		return v, err
	}
	if v.kind == "" {
		v.kind = map[string]string{"!!bool": "boolean", "!!int": "integer", "!!str": "string"}[node.Tag]
	}
	if v.kind == "" || v.help == "" {
		return v, fmt.Errorf("line %d: %s needs a comment, and a @type unless it is a boolean, integer or string", key.Line, v.path)
	}
	var preset any
	if err := node.Decode(&preset); err != nil {
		return v, err
	}
	encoded, err := json.Marshal(preset)
	if err != nil {
		return v, err
	}
	var block strings.Builder
	encoder := yaml.NewEncoder(&block)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(map[string]*yaml.Node{v.path: node}), encoder.Close())
	v.preset, v.block = string(encoded), block.String()
	return v, err
}

func valuesPage(values []value) string {
	var page bytes.Buffer
	page.WriteString("# Chart values\n\n" +
		"Set these with `helm install --set KEY=VALUE` or `--values FILE`; [Install](install.md) shows how. Helm\n" +
		"refuses an unknown key at any depth, or a value of the wrong form. A type with a capital letter is that\n" +
		"of the Kubernetes API. Helm merges a map into its default and replaces a list; `null` removes a\n" +
		"default map or one of its keys.\n")
	var general []value
	for _, v := range values {
		if v.members == nil {
			general = append(general, v)
		}
	}
	page.WriteString("\n## General\n")
	writeValueTable(&page, general)
	for _, v := range values {
		if v.members != nil {
			fmt.Fprintf(&page, "\n## `%s`\n\n%s\n", v.key, v.help)
			writeValueTable(&page, v.members)
		}
	}
	return page.String()
}

// writeValueTable puts a default that would stretch its column below the table.
func writeValueTable(page *bytes.Buffer, values []value) {
	const widest = 45
	var long bytes.Buffer
	page.WriteString("\n| Key | Type | Default | Meaning |\n| --- | --- | --- | --- |\n")
	for _, v := range leaves(values) {
		preset := "`" + v.preset + "`"
		if len(v.preset) > widest {
			preset = "below"
			long.WriteString(v.block)
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", v.path, describe(v.kind), preset, v.help)
	}
	if long.Len() > 0 {
		fmt.Fprintf(page, "\n```yaml\n%s```\n", &long)
	}
}

// describe puts a @type into words.
func describe(kind string) string {
	if element, ok := strings.CutPrefix(kind, "[]"); ok {
		return "list of " + describe(element)
	}
	if strings.Contains(kind, "|") {
		return "`" + strings.ReplaceAll(kind, "|", "`, `") + "`"
	}
	return kind
}

func leaves(values []value) []value {
	var all []value
	for _, v := range values {
		if v.members == nil {
			all = append(all, v)
		}
		all = append(all, leaves(v.members)...)
	}
	return all
}
