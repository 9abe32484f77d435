package sink

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"

	"github.com/sightline-runtime/sightline/internal/finding"
)

func TestEveryFieldOfAReadingIsFlattened(t *testing.T) {
	var want, got []string
	for group := range reflect.TypeFor[finding.Particulars]().Fields() {
		prefix, _, _ := strings.Cut(group.Tag.Get("json"), ",")
		for _, leaf := range reflect.VisibleFields(group.Type.Elem()) {
			if name, _, _ := strings.Cut(leaf.Tag.Get("json"), ","); !leaf.Anonymous {
				want = append(want, strings.ToLower(prefix+name))
			}
		}
	}
	for _, f := range readingFields(finding.Particulars{}) {
		equal(t, f.name, f.value, "")
		got = append(got, strings.ToLower(f.name))
	}
	equal(t, "fields", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestReadingsForPeople(t *testing.T) {
	var got []alert
	must(t, json.Unmarshal(alerts(readings()), &got))
	equal(t, "a flow", got[1].Annotations["summary"], "curl sent 70 bytes in shop/api-0 on n1")
	maps.DeleteFunc(got[2].Annotations, func(name, _ string) bool { return !strings.HasPrefix(name, "malware") })
	equal(t, "malware", got[2].Annotations, map[string]string{
		"malwareSignature": `"Test\n\x1b[2J"`, "malwareSHA256": "ab", "malwareSize": "68", "malwareSignatureVersion": "0", "malwareRunning": "false",
	})
	equal(t, "its labels", []string{got[2].Labels["severity"], got[2].Labels["kind"]}, []string{"critical", "malware"})

	report := newReport("r", nil)
	merge(report, readings()[:3])
	equal(t, "results", report.Summary, openreports.ReportSummary{Fail: 1, Warn: 2})
}

func TestLongReadingsAreCutToFit(t *testing.T) {
	for i, r := range readings() {
		if size := len(r.Within(maxResultBytes).JSON()); size > maxResultBytes {
			t.Errorf("a %s takes %d bytes", r.Kind, size)
		}
		equal(t, "the record, which other sinks share", r, readings()[i])
	}
}

func TestTheSensorsPageHasAValidExample(t *testing.T) {
	_, example, _ := strings.Cut(read(t, "../../docs/sensors.md"), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	config, err := parse(strings.NewReader(example))
	must(t, err)
	equal(t, "the second sink's kinds", config.Sinks[1].kinds(), []finding.Kind{finding.KindFlow, finding.KindSBOM})
}

func TestCarries(t *testing.T) {
	for sinks, want := range map[string]bool{
		"{type: json}": true, "{type: reports}": false, "{type: reports}, {type: otlp}": true,
		"{type: reports, kinds: [flow]}": true, "{type: json, kinds: [violation, sbom]}": false,
	} {
		config, err := parse(strings.NewReader("sinks: [" + sinks + "]"))
		must(t, err)
		equal(t, sinks, config.Carries(finding.KindFlow), want)
	}
}
