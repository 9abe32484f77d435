package main

import (
	"encoding/json"
	"errors"
	"image"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/statetimeline"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/text"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"

	"github.com/sightline-runtime/sightline/internal/generator"
)

type model = dashboard.Dashboard //nolint:staticcheck // see board.build

// decode is strict: an unknown or missing field, or a wrong type, fails.
func decode(content []byte) (m model, err error) {
	runtime := cog.NewRuntime()
	runtime.RegisterDataqueryVariant(prometheus.VariantConfig())
	runtime.RegisterPanelcfgVariant(stat.VariantConfig())
	runtime.RegisterPanelcfgVariant(statetimeline.VariantConfig())
	runtime.RegisterPanelcfgVariant(table.VariantConfig())
	runtime.RegisterPanelcfgVariant(text.VariantConfig())
	runtime.RegisterPanelcfgVariant(timeseries.VariantConfig())

	// On success the SDK's strict decoder returns an empty list of errors, and drops the panels.
	err = new(model).UnmarshalJSONStrict(content)
	if list, ok := errors.AsType[cog.BuildErrors](err); err != nil && (!ok || len(list) > 0) {
		return m, err
	}
	if err := json.Unmarshal(content, &m); err != nil {
		return m, err
	}
	return m, m.Validate()
}

func TestDecodingIsStrict(t *testing.T) {
	content, err := os.ReadFile(fleetUID + ".json")
	if err != nil {
		t.Fatal(err)
	}
	for _, field := range []string{"refresh", "gridPos", "graphMode", "legendFormat", "spanNulls", "allValue"} {
		if _, err := decode([]byte(strings.Replace(string(content), `"`+field+`"`, `"misspelt"`, 1))); err == nil {
			t.Errorf("a misspelt %s passes", field)
		}
	}
}

func committed(t *testing.T) map[string]model {
	files, err := filepath.Glob("*.json")
	if err != nil {
		t.Fatal(err)
	}
	models := map[string]model{}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		m, err := decode(content)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		models[*m.Uid] = m
	}
	return models
}

// eachPanel visits the committed panels that show data.
func eachPanel(t *testing.T, visit func(name string, p *dashboard.Panel)) {
	for uid, m := range committed(t) {
		for _, p := range m.Panels {
			if p.Panel != nil && p.Panel.Type != "text" {
				visit(uid+": "+*p.Panel.Title, p.Panel)
			}
		}
	}
}

func queries(t *testing.T, p *dashboard.Panel) (all []prometheus.Dataquery) {
	encoded, err := json.Marshal(p.Targets)
	if err == nil {
		err = json.Unmarshal(encoded, &all)
	}
	if err != nil || len(all) == 0 {
		t.Fatalf("%s has no Prometheus queries: %v", *p.Title, err)
	}
	return all
}

// Generating checks every query against the catalogue and the recording rules.
func TestCommittedFilesAreCurrent(t *testing.T) {
	if err := generator.Check("..", generate); err != nil {
		t.Error(err)
	}
}

func TestUIDsNeverChange(t *testing.T) {
	models := committed(t)
	want := []string{"sightline-cost", "sightline-fleet", "sightline-node", "sightline-pipeline", "sightline-policies", "sightline-sensors"}
	if len(models) != len(want) || slices.ContainsFunc(want, func(uid string) bool { return models[uid].Uid == nil }) {
		t.Errorf("the %d dashboards are not %v", len(models), want)
	}
}

func TestCheckRefusesABrokenPanel(t *testing.T) {
	schema, err := readSchema("..")
	if err != nil {
		t.Fatal(err)
	}
	for want, p := range map[string]panel{
		"no series sightline_node_states": {targets: query1(gauge("sightline_node_states"))},
		"no label node":                   {targets: []target{{heard(), "{{node}}"}}},
		"no label k8s_node_name":          {targets: query1(heard()), opens: toNode()},
		"lacks a variable":                {targets: query1(agents())},
	} {
		err := board{sections: []section{{lines: [][]panel{{p}}}}}.check(schema)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPanelsTileTheGrid(t *testing.T) {
	for uid, m := range committed(t) {
		placed, area, bottom := map[uint32]image.Rectangle{}, 0, 0
		for _, p := range m.Panels {
			var id uint32
			var at *dashboard.GridPos
			if p.Panel != nil {
				id, at = *p.Panel.Id, p.Panel.GridPos
			} else {
				id, at = p.RowPanel.Id, p.RowPanel.GridPos
			}
			box := image.Rect(int(at.X), int(at.Y), int(at.X+at.W), int(at.Y+at.H))
			if box.Empty() || box.Max.X > gridWidth {
				t.Errorf("%s: panel %d is at %v", uid, id, box)
			}
			for other, taken := range placed {
				if other == id || taken.Overlaps(box) {
					t.Errorf("%s: panel %d at %v collides with panel %d at %v", uid, id, box, other, taken)
				}
			}
			placed[id], area, bottom = box, area+box.Dx()*box.Dy(), max(bottom, box.Max.Y)
		}
		if area != bottom*gridWidth {
			t.Errorf("%s has holes", uid)
		}
	}
}

func TestPanelsExplainThemselves(t *testing.T) {
	eachPanel(t, func(name string, p *dashboard.Panel) {
		if *p.Description == "" || *p.Datasource.Uid != "${datasource}" {
			t.Errorf("%s lacks a description, or ignores the data source", name)
		}
		if unit := p.FieldConfig.Defaults.Unit; p.Type != "table" && (unit == nil || *unit == "") {
			t.Errorf("%s has no unit", name)
		}
	})
}

func TestLinksLeadToAVariableOfADashboard(t *testing.T) {
	models, links := committed(t), 0
	form := regexp.MustCompile(`^/d/([\w-]+)\?.*&var-(\w+)=\$\{[\w.]+:percentencode\}$`)
	eachPanel(t, func(name string, p *dashboard.Panel) {
		for _, link := range p.FieldConfig.Defaults.Links {
			links++
			to := form.FindStringSubmatch(*link.Url)
			if to == nil || !slices.ContainsFunc(models[to[1]].Templating.List, func(v dashboard.VariableModel) bool { return v.Name == to[2] }) {
				t.Errorf("%s links to %s", name, *link.Url)
			}
		}
	})
	if links == 0 {
		t.Error("there are no links")
	}
}

func TestNoDataIsGreyAndUnknown(t *testing.T) {
	eachPanel(t, func(name string, p *dashboard.Panel) {
		field := p.FieldConfig.Defaults
		if !strings.Contains(*field.NoValue, "Unknown") {
			t.Errorf("%s says %q when it is empty", name, *field.NoValue)
		}
		if base := field.Thresholds.Steps[0]; base.Value != nil || base.Color != grey {
			t.Errorf("%s is %s when it is empty", name, base.Color)
		}
		if p.Type != "table" && !slices.ContainsFunc(field.Mappings, func(m dashboard.ValueMapping) bool {
			special := m.SpecialValueMap
			return special != nil && special.Options.Match == dashboard.SpecialValueMatchNullAndNan &&
				*special.Options.Result.Text == "Unknown" && *special.Options.Result.Color == grey
		}) {
			t.Errorf("%s does not show a missing value as Unknown", name)
		}
		if (p.Type == "stat" || p.Type == "table") && *queries(t, p)[0].Range {
			t.Errorf("%s could show an old value as the present one", name)
		}
	})
}
