package sink

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func TestBadConfig(t *testing.T) {
	for given, want := range map[string]string{
		"":                                      "sinks: there must be from 1 to 16",
		"sink: []":                              "line 1: field sink not found",
		"sinks: [{type: json}]\n---\n{}":        "more than one document",
		"sinks: [{type: json, type: csv}]":      `key "type" already defined`,
		"sinks: [":                              "line 1",
		"sinks: [null]":                         "there must be from 1 to 16",
		"sinks: [{}]":                           `sinks[0].type: "" is not one of`,
		"sinks: [{type: json, Path: a}]":        "field Path not found in Spec",
		"sinks: [{type: json, url: a}]":         "sinks[0].url: a sink of type json has no such field",
		"sinks: [{type: json, name: ../a}]":     "sinks[0].name:",
		"sinks: [{type: json, queueSize: 0}]":   "queueSize: 0 is not from 1",
		"sinks: [{type: json, kinds: []}]":      "sinks[0].kinds: it is empty",
		"sinks: [{type: json, kinds: [flows]}]": `kinds: "flows" is not one of`,
		"sinks: [{type: csv}]":                  "path: it is missing",

		"sinks: [{type: otlp, name: telemetry-logs}]":                    "are taken",
		"sinks: [{type: otlp}, {type: otlp}]":                            `sinks[1].name: another sink is called "otlp"`,
		"sinks: [{type: csv, path: a}, {type: json, path: ./a}]":         "sinks[1].path: the sink csv writes there too",
		"sinks: [{type: otlp, spoolSize: 64}]":                           `line 1: "64" is not a size`,
		"sinks: [{type: otlp, rateLimit: {window: 1m}}]":                 "rateLimit.findings: 0",
		"sinks: [{type: otlp, rateLimit: {findings: 1, window: 60}}]":    "cannot unmarshal",
		"sinks: [{type: otlp, rateLimit: {findings: 1, window: 2h}}]":    "rateLimit.window: 2h0m0s",
		"sinks: [{type: reports, namespace: A}]":                         "namespace:",
		"sinks: [{type: http}]":                                          "url: it must be https://",
		"sinks: [{type: http, url: 'host/hunter2'}]":                     "url: it must be https://",
		"sinks: [{type: http, url: 'https://a:hunter2@host'}]":           "credentials belong in headersDir",
		"sinks: [{type: http, url: 'http://host', tls: {caFile: a}}]":    "tls: the scheme http does not use it",
		"sinks: [{type: http, url: 'https://host', tls: {certFile: a}}]": "go together",
		"sinks: [{type: syslog, url: 'tcp://host'}]":                     "url: it must be tcp://HOST:PORT",
		"sinks: [{type: syslog, url: 'unix://dev/log'}]":                 "unix:///PATH",
	} {
		if _, err := parse(strings.NewReader(given)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot  %v\nwant %s", given, err, want)
		}
	}
}

func TestDocumentedConfig(t *testing.T) {
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(read(t, "../../docs/findings.md"))
	if example == nil {
		t.Fatal("the page has no example")
	}
	config, err := parse(strings.NewReader(example[1]))
	must(t, err)
	sinks, err := config.Build(t.Context(), Setting{})
	must(t, err)
	for i := range sinks {
		sinks[i].Destination = nil
	}
	equal(t, "sinks", sinks, []bus.Sink{
		{Name: "json", QueueSize: 16384},
		{Name: "siem", QueueSize: 16384, Linger: remoteLinger, SpoolDir: "/var/spool/sightline/siem", SpoolSize: 256 << 20},
		{
			Name: "alertmanager", QueueSize: 16384, Linger: remoteLinger, SpoolDir: "/var/spool/sightline/alertmanager", SpoolSize: 64 << 20,
			Limit: bus.Limit{Findings: 20, Window: time.Minute}, Kinds: []finding.Kind{"violation", "detection", "integrity", "malware"},
		},
	})
}

func TestSinkThatCannotBeBuilt(t *testing.T) {
	t.Setenv("OTEL_LOGS_EXPORTER", "none")
	for spec, want := range map[*Spec]string{
		{Type: OTLP}:                           "sink otlp: OTLP logs are off",
		{Type: Reports}:                        "sink reports: kubeconfig: it is needed outside a cluster",
		{Type: Reports, Kubeconfig: "missing"}: "no such file",
	} {
		if _, err := (Config{Sinks: []Spec{*spec}}).Build(t.Context(), Setting{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
