// Package sink holds the destinations of findings, and the configuration that chooses among them.
package sink

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sightline-runtime/sightline/internal/finding"
)

const (
	maxConfigSize = 1 << 20
	maxSinks      = 16
	maxQueueSize  = 1 << 20
	maxLimit      = 100_000
	minSize       = 1 << 20
)

// Config is the file that --sinks names.
type Config struct {
	Cluster  string `yaml:"cluster"`
	SpoolDir string `yaml:"spoolDir"`
	Sinks    []Spec `yaml:"sinks"`
}

// Type is a kind of destination.
type Type string

// The types.
const (
	JSON         Type = "json"
	CSV          Type = "csv"
	OTLP         Type = "otlp"
	HTTP         Type = "http"
	Alertmanager Type = "alertmanager"
	Syslog       Type = "syslog"
	Reports      Type = "reports"
)

// Spec is one sink. Which fields it may have depends on its type.
type Spec struct {
	Type       Type           `yaml:"type"`
	Name       string         `yaml:"name"`
	Kinds      []finding.Kind `yaml:"kinds"`
	QueueSize  *int           `yaml:"queueSize"`
	RateLimit  *RateLimit     `yaml:"rateLimit"`
	SpoolSize  Size           `yaml:"spoolSize"`
	Path       string         `yaml:"path"`
	MaxSize    Size           `yaml:"maxSize"`
	URL        string         `yaml:"url"`
	HeadersDir string         `yaml:"headersDir"`
	TLS        TLS            `yaml:"tls"`
	Namespace  string         `yaml:"namespace"`
	Kubeconfig string         `yaml:"kubeconfig"`
}

// RateLimit allows a number of findings in each window.
type RateLimit struct {
	Findings int           `yaml:"findings"`
	Window   time.Duration `yaml:"window"`
}

// Size is a number of bytes, written as in Kubernetes.
type Size int64

// UnmarshalYAML refuses what is too small to hold a batch.
func (s *Size) UnmarshalYAML(node *yaml.Node) error {
	quantity, err := resource.ParseQuantity(node.Value)
	if err != nil || quantity.CmpInt64(minSize) < 0 || quantity.CmpInt64(1<<40) > 0 {
		return fmt.Errorf("line %d: %q is not a size from 1Mi to 1Ti", node.Line, node.Value)
	}
	*s = Size(quantity.Value())
	return nil
}

// Load reads and validates a configuration. It opens nothing that it names.
func Load(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, fmt.Errorf("read sinks: %w", err)
	}
	defer file.Close()
	config, err := parse(file)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func parse(r io.Reader) (c Config, _ error) {
	content, err := io.ReadAll(io.LimitReader(r, maxConfigSize+1))
	if err != nil {
		return c, err
	}
	if len(content) > maxConfigSize {
		return c, errors.New("it is larger than 1 MiB")
	}
	decoder := yaml.NewDecoder(strings.NewReader(string(content)))
	decoder.KnownFields(true)
	if err := decoder.Decode(&c); err != nil && !errors.Is(err, io.EOF) {
		if mistakes, ok := errors.AsType[*yaml.TypeError](err); ok {
			err = errors.New(strings.ReplaceAll(strings.Join(mistakes.Errors, "; "), "type sink.", ""))
		}
		return c, err
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return c, errors.New("it has more than one document")
	}
	return c, c.validate()
}

func (c Config) validate() error {
	if len(c.Sinks) == 0 || len(c.Sinks) > maxSinks {
		return fmt.Errorf("sinks: there must be from 1 to %d", maxSinks)
	}
	if len(c.Cluster) > validation.DNS1123SubdomainMaxLength {
		return errors.New("cluster: it is longer than 253 bytes")
	}
	for i, s := range c.Sinks {
		err := s.validate()
		for _, earlier := range c.Sinks[:i] {
			if earlier.name() == s.name() {
				err = cmp.Or(err, fmt.Errorf("name: another sink is called %q", s.name()))
			} else if !earlier.remote() && !s.remote() && filepath.Clean(earlier.Path) == filepath.Clean(s.Path) {
				err = cmp.Or(err, fmt.Errorf("path: the sink %s writes there too", earlier.name()))
			}
		}
		if err != nil {
			return fmt.Errorf("sinks[%d].%w", i, err)
		}
	}
	return nil
}

func (s Spec) name() string { return cmp.Or(s.Name, string(s.Type)) }

func (s Spec) remote() bool { return s.Type != JSON && s.Type != CSV }

// validate returns an error that begins with the name of a field.
func (s Spec) validate() error {
	allowed, ok := map[Type]string{
		JSON: "path maxSize", CSV: "path maxSize", OTLP: "spoolSize", Syslog: "url tls spoolSize", Reports: "namespace kubeconfig spoolSize",
		HTTP: "url headersDir tls spoolSize", Alertmanager: "url headersDir tls spoolSize",
	}[s.Type]
	if !ok {
		return fmt.Errorf("type: %q is not one of json, csv, otlp, http, alertmanager, syslog and reports", s.Type)
	}
	given := map[string]bool{
		"spoolSize": s.SpoolSize != 0, "path": s.Path != "", "maxSize": s.MaxSize != 0, "url": s.URL != "", "headersDir": s.HeadersDir != "",
		"tls": s.TLS != TLS{}, "namespace": s.Namespace != "", "kubeconfig": s.Kubeconfig != "",
	}
	for _, field := range slices.Sorted(maps.Keys(given)) {
		if given[field] && !slices.Contains(strings.Fields(allowed), field) {
			return fmt.Errorf("%s: a sink of type %s has no such field", field, s.Type)
		}
	}

	if err := validateKinds(s.Kinds); err != nil {
		return fmt.Errorf("kinds: %w", err)
	}

	limit := cmp.Or(s.RateLimit, &RateLimit{Findings: 1})
	switch {
	case validation.IsDNS1123Label(s.name()) != nil:
		return fmt.Errorf("name: %q is not up to 63 lower-case letters, digits and inner hyphens", s.Name)
	case strings.HasPrefix(s.Name, "telemetry-"):
		return errors.New("name: names that begin with telemetry- are taken")
	case s.QueueSize != nil && (*s.QueueSize < 1 || *s.QueueSize > maxQueueSize):
		return fmt.Errorf("queueSize: %d is not from 1 to %d", *s.QueueSize, maxQueueSize)
	case limit.Findings < 1 || limit.Findings > maxLimit:
		return fmt.Errorf("rateLimit.findings: %d is not from 1 to %d", limit.Findings, maxLimit)
	case limit.Window != 0 && (limit.Window < time.Second || limit.Window > time.Hour):
		return fmt.Errorf("rateLimit.window: %s is not from 1s to 1h", limit.Window)
	case s.Path == "" && (s.Type == CSV || s.MaxSize != 0):
		return errors.New("path: it is missing")
	case s.Path == "-":
		return errors.New("path: for standard output, leave it out")
	case s.Namespace != "" && validation.IsDNS1123Label(s.Namespace) != nil:
		return fmt.Errorf("namespace: %q is not the name of a namespace", s.Namespace)
	case (s.TLS.CertFile == "") != (s.TLS.KeyFile == ""):
		return errors.New("tls: certFile and keyFile go together")
	case strings.HasPrefix(allowed, "url"):
		_, err := s.address()
		return err
	}
	return nil
}

// address parses the URL. Its errors do not quote that, since a webhook's path is often a secret.
func (s Spec) address() (*url.URL, error) {
	schemes, example := []string{"http", "https"}, "https://HOST/PATH or http://HOST/PATH"
	if s.Type == Syslog {
		schemes, example = []string{"tcp", "tls", "udp", "unix"}, "tcp://HOST:PORT, tls://HOST:PORT, udp://HOST:PORT or unix:///PATH"
	}
	u, err := url.Parse(s.URL)
	wellFormed := err == nil && slices.Contains(schemes, u.Scheme) && (u.Hostname() == "") == (u.Scheme == "unix")
	if wellFormed && s.Type == Syslog {
		wellFormed = u.RawQuery == "" && (u.Scheme == "unix" && u.Path != "" || u.Port() != "" && u.Path == "")
	}
	switch {
	case !wellFormed:
		return nil, fmt.Errorf("url: it must be %s", example)
	case u.User != nil:
		return nil, errors.New("url: credentials belong in headersDir or tls")
	case s.TLS != TLS{} && u.Scheme != "https" && u.Scheme != "tls":
		return nil, fmt.Errorf("tls: the scheme %s does not use it", u.Scheme)
	}
	return u, nil
}
