package baseline

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/text"
)

const maxFileSize = 8 << 20

// spacedTime is the start of a time as YAML libraries write one, with a space for the T.
var spacedTime = regexp.MustCompile(`("(?:start|until|end)":"\d{4}-\d\d-\d\d) `)

// Read returns the baseline in a file, whatever its phase.
func Read(path string) (*v1alpha1.Baseline, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError("read", path, err)
	}
	defer file.Close()
	b, err := Decode(file)
	return b, fileError("read", path, err)
}

func fileError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s baseline %s: %w", operation, text.Safe(path), err)
}

// Decode reads one valid baseline as YAML or JSON.
func Decode(r io.Reader) (*v1alpha1.Baseline, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("is larger than %d MiB, which no baseline is", maxFileSize>>20)
	}
	return Unmarshal(data)
}

// Unmarshal is [Decode] for what is in memory.
func Unmarshal(data []byte) (*v1alpha1.Baseline, error) {
	data, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	var b v1alpha1.Baseline
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&b) // which goes on after an unknown field
	switch {
	case b.Kind == "" && (err == nil || data[0] != '{'):
		return nil, errors.New("holds no Baseline; `sightline learn` writes one")
	case b.Kind != "" && (b.Kind != v1alpha1.BaselineKind || b.APIVersion != v1alpha1.APIVersion):
		return nil, fmt.Errorf("holds a %s of %s, not a Baseline of %s", text.Safe(b.Kind), text.Safe(b.APIVersion), v1alpha1.APIVersion)
	case err != nil && b.Status.Format <= v1alpha1.BaselineFormat:
		if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%s: cannot be a %s", strings.NewReplacer("Learned.", "", "BaselinePath.", "").Replace(typeErr.Field), typeErr.Value)
		}
		return nil, errors.New(text.Safe(strings.TrimPrefix(err.Error(), "json: ")))
	}
	if err := Check(&b); err != nil {
		return nil, err
	}
	return &b, nil
}

func toJSON(data []byte) ([]byte, error) {
	if json.Valid(data) {
		return bytes.TrimSpace(data), nil
	}
	invalid := func(err error) error {
		return errors.New("is not valid YAML: " + text.Safe(strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")))
	}
	// The converter would pass over every document but the first.
	documents := yamlv3.NewDecoder(bytes.NewReader(data))
	for i := 0; ; i++ {
		var document yamlv3.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, invalid(err)
		}
		if i > 0 && document.Content[0].Tag != "!!null" {
			return nil, fmt.Errorf("has another document on line %d; a file holds one baseline", document.Content[0].Line)
		}
	}
	converted, err := yaml.YAMLToJSONStrict(data)
	if err != nil {
		return nil, invalid(err)
	}
	return spacedTime.ReplaceAll(converted, []byte("${1}T")), nil
}

// Write replaces a file in one step. It writes JSON if the name ends in .json, and YAML otherwise.
func Write(path string, b *v1alpha1.Baseline) error {
	marshal := Marshal
	if strings.EqualFold(filepath.Ext(path), ".json") {
		marshal = MarshalJSON
	}
	data, err := marshal(b)
	if err == nil {
		err = replace(path, data)
	}
	return fileError("write", path, err)
}

// CheckWritable returns the error that [Write] is bound to, if any, and changes nothing.
func CheckWritable(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return fileError("write", path, errors.New("is a folder"))
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil
	}
	draft, _, err := createDraft(path)
	if err == nil {
		err = errors.Join(draft.Close(), os.Remove(draft.Name()))
	}
	return fileError("write", path, err)
}

// createDraft makes a file beside the one that a path leads to, and returns that one's name too.
func createDraft(path string) (*os.File, string, error) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	draft, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".baseline-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return draft, path, err
}

func replace(path string, data []byte) error {
	old, statErr := os.Stat(path)
	if statErr == nil && !old.Mode().IsRegular() {
		return os.WriteFile(path, data, 0) // a pipe or a terminal
	}
	draft, path, err := createDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // it is gone unless something else has failed
	if statErr == nil {
		err = draft.Chmod(old.Mode().Perm())
	}
	_, writeErr := draft.Write(data)
	if err := errors.Join(err, writeErr, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
