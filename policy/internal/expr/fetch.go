package expr

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/json"
)

// The ids of the overloads that fetch.
const (
	httpGet     = "http_get"
	resourceGet = "resource_get"
)

var errNoSource = errors.New("nothing is fetched here")

// Source is the package policy's.
type Source interface {
	Get(url string) (status int, contentType string, body []byte, err error)
	Resource(apiVersion, resource, namespace, name string) ([]byte, error)
}

// functions declares those that a filter does without. CEL calls them only with the declared types.
func (s *Scope) functions() []cel.EnvOption {
	text := cel.StringType
	return []cel.EnvOption{
		cel.Function("http.get", cel.Overload(httpGet, []*cel.Type{text}, cel.MapType(text, cel.DynType), cel.UnaryBinding(s.get))),
		cel.Function("resource.get", cel.Overload(resourceGet, []*cel.Type{text, text, text, text}, cel.DynType, cel.FunctionBinding(s.resource))),
		cel.Function("json.unmarshal", cel.Overload("json_unmarshal", []*cel.Type{text}, cel.DynType, cel.UnaryBinding(s.unmarshal))),
	}
}

func stringOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

// get gives an answer that is no success an error for its body, so that an error page is never taken
// for a list.
func (s *Scope) get(url ref.Val) ref.Val {
	status, contentType, content, err := s.source.Get(stringOf(url))
	if err != nil {
		return types.NewErr("http.get: %v", err)
	}
	body := types.NewErr("http.get: the answer has status %d", status)
	if status/100 == 2 {
		body = s.body(contentType, bytes.TrimPrefix(content, []byte("\uFEFF")))
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, map[ref.Val]ref.Val{types.String("statusCode"): types.Int(status), types.String("body"): body})
}

// body also decodes JSON that is served as text, as files in a repository are.
func (s *Scope) body(contentType string, content []byte) ref.Val {
	declared := strings.Contains(strings.ToLower(contentType), "json")
	if start := bytes.TrimSpace(content); declared || bytes.HasPrefix(start, []byte("[")) || bytes.HasPrefix(start, []byte("{")) {
		value, err := s.decode(content)
		if err == nil {
			return value
		}
		if declared {
			return types.NewErr("http.get: the answer %v", err)
		}
	}
	return types.String(content)
}

func (s *Scope) resource(args ...ref.Val) ref.Val {
	encoded, err := s.source.Resource(stringOf(args[0]), stringOf(args[1]), stringOf(args[2]), stringOf(args[3]))
	if err != nil {
		return types.NewErr("resource.get: %v", err)
	}
	value, err := s.decode(encoded)
	if err != nil {
		return types.NewErr("resource.get: the answer %v", err)
	}
	return value
}

func (s *Scope) unmarshal(text ref.Val) ref.Val {
	value, err := s.decode([]byte(stringOf(text)))
	if err != nil {
		return types.NewErr("json.unmarshal: the text %v", err)
	}
	return value
}

// decode charges beforehand, since two bytes of JSON can become a value.
func (s *Scope) decode(encoded []byte) (ref.Val, error) {
	values := bytes.Count(encoded, []byte(",")) + bytes.Count(encoded, []byte("[")) + bytes.Count(encoded, []byte("{"))
	s.meter.charge(len(encoded) + 4*valueBytes*values)
	var decoded any
	if err := json.Unmarshal(encoded, &decoded); err != nil {
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	return fromJSON(decoded), nil
}

func fromJSON(decoded any) ref.Val {
	switch v := decoded.(type) {
	case []any:
		list := make([]ref.Val, len(v))
		for i, item := range v {
			list[i] = fromJSON(item)
		}
		return types.NewRefValList(types.DefaultTypeAdapter, list)
	case map[string]any:
		fields := make(map[ref.Val]ref.Val, len(v))
		for key, field := range v {
			fields[types.String(key)] = fromJSON(field)
		}
		return inOrder(types.NewRefValMap(types.DefaultTypeAdapter, fields))
	}
	return types.DefaultTypeAdapter.NativeToValue(decoded)
}
