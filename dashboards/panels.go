package main

import (
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/statetimeline"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/text"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"

	"github.com/sightline-runtime/sightline/telemetry"
)

type kind int

const (
	tile     kind = iota // one figure, as of now
	list                 // a table, as of now
	graph                // values over time
	timeline             // states over time
	note                 // Markdown
)

// panel is what differs between panels. All else follows from its kind.
type panel struct {
	kind         kind
	title, about string
	targets      []target
	unit         string
	states       []state
	steps        []step
	// column names a list's value, which is left out if it is empty.
	column     string
	descending bool
	// trouble marks a panel that is empty, or flat at zero, when all is well.
	trouble bool
	opens   *drillDown
	content string // of a note
}

type target struct{ expr, legend string }

func query1(expr string) []target { return []target{{expr: expr}} }

func datasource() common.DataSourceRef {
	return common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}
}

func (p panel) height() uint32 {
	switch p.kind {
	case tile:
		return 4
	case note:
		return 16
	default:
		return 8
	}
}

// description adds the catalogue's words for each metric that the panel reads.
func (p panel) description() string {
	paragraphs := []string{p.about}
	for _, m := range telemetry.Metrics() {
		for _, t := range p.targets {
			if strings.Contains(t.expr, m.Prometheus+"{") || strings.Contains(t.expr, m.Prometheus+"_bucket{") {
				paragraphs = append(paragraphs, "`"+m.Prometheus+"`: "+m.Help)
				break
			}
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

// built lets a finished panel be passed where the SDK wants a builder.
type built dashboard.Panel

func (b built) Build() (dashboard.Panel, error) { return dashboard.Panel(b), nil }

func (p panel) build(id, width uint32) (built, error) {
	b, err := p.visualization().Build()
	if err != nil {
		return built{}, err
	}
	b.Id, b.Title, b.Description = &id, &p.title, new(p.description())
	b.GridPos = &dashboard.GridPos{W: width, H: p.height()}
	if p.kind == note {
		return built(b), nil
	}
	b.Datasource = new(datasource())
	for i, t := range p.targets {
		q, err := p.query(t).RefId(string(rune('A' + i))).Build()
		if err != nil {
			return built{}, err
		}
		b.Targets = append(b.Targets, q)
	}
	if b.FieldConfig == nil {
		b.FieldConfig = dashboard.NewFieldConfigSource()
	}
	field := &b.FieldConfig.Defaults
	field.NoValue, field.Thresholds = new(p.noValue()), p.thresholds()
	if p.kind != list { // there they would apply to the columns of labels too
		field.Unit, field.Mappings = &p.unit, p.mappings()
	}
	if p.unit == share {
		field.Decimals = new(3.0) // or 99.96% would read as 100%
	}
	if p.opens != nil {
		field.Links = []dashboard.DashboardLink{p.opens.link(p.kind)}
	}
	return built(b), nil
}

// query asks for the present alone where only that is shown, so that an old value never stands in for it.
func (p panel) query(t target) *prometheus.DataqueryBuilder {
	q := prometheus.NewDataqueryBuilder().Datasource(datasource()).Expr(t.expr).LegendFormat(t.legend)
	switch p.kind {
	case tile:
		return q.Instant()
	case list:
		return q.Instant().Format(prometheus.PromQueryFormatTable)
	default:
		return q.Range()
	}
}

func (p panel) visualization() cog.Builder[dashboard.Panel] {
	switch p.kind {
	case tile:
		shown := common.BigValueTextModeValue
		if p.targets[0].legend != "" {
			shown = common.BigValueTextModeName
		}
		return stat.NewPanelBuilder().
			ColorScheme(colorMode(dashboard.FieldColorModeIdThresholds)).
			ColorMode(common.BigValueColorModeBackground).GraphMode(common.BigValueGraphModeNone).
			TextMode(shown).Orientation(common.VizOrientationAuto).
			ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"last"}))
	case list:
		return p.table()
	case graph:
		colors := colorMode(dashboard.FieldColorModeIdPaletteClassic)
		if p.trouble {
			colors = colorMode(dashboard.FieldColorModeIdShades).FixedColor(orange)
		}
		return timeseries.NewPanelBuilder().Interval(minStep).ColorScheme(colors).AxisSoftMin(0).
			SpanNulls(common.BoolOrFloat64{Bool: new(false)}).
			Legend(legend(true)).Tooltip(tooltip(common.TooltipDisplayModeMulti))
	case timeline:
		// In the mode "thresholds" a timeline would show the thresholds' ranges, not the mapped states.
		return statetimeline.NewPanelBuilder().Interval(minStep).
			ColorScheme(colorMode(dashboard.FieldColorModeIdFixed).FixedColor(grey)).
			NeverSpanNulls().MergeValues(true).ShowValue(common.VisibilityModeAuto).
			Legend(legend(false)).Tooltip(tooltip(common.TooltipDisplayModeSingle))
	default:
		return text.NewPanelBuilder().Mode(text.TextModeMarkdown).Content(p.content)
	}
}

// minStep holds two evaluations of the rules.
const minStep = "1m"

func (p panel) table() *table.PanelBuilder {
	type organize struct {
		Exclude map[string]bool   `json:"excludeByName"`
		Rename  map[string]string `json:"renameByName"`
	}
	options := organize{
		Exclude: map[string]bool{"Time": true, "__name__": true, "Value": p.column == ""},
		Rename: map[string]string{
			"k8s_node_name": "node", "sightline_component": "component",
			"workload_namespace": "namespace", "workload_pod": "pod", "workload_container": "container",
		},
	}
	b := table.NewPanelBuilder().Filterable(true).ColorScheme(colorMode(dashboard.FieldColorModeIdThresholds)).
		Footer(common.NewTableFooterOptionsBuilder().Reducer([]string{})).
		OverrideByFieldType("string", []dashboard.DynamicConfigValue{{Id: "noValue", Value: "-"}}) // a label that a row lacks
	if p.column != "" {
		options.Rename["Value"] = p.column
		value := []dashboard.DynamicConfigValue{{Id: "unit", Value: p.unit}, {Id: "mappings", Value: p.mappings()}}
		if p.states != nil || p.steps != nil {
			value = append(value, dashboard.DynamicConfigValue{Id: "custom.cellOptions", Value: common.NewTableColoredBackgroundCellOptions()})
		}
		b.OverrideByName(p.column, value).SortBy([]cog.Builder[common.TableSortByFieldState]{
			common.NewTableSortByFieldStateBuilder().DisplayName(p.column).Desc(p.descending),
		})
	}
	return b.WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: options})
}

func colorMode(mode dashboard.FieldColorModeId) *dashboard.FieldColorBuilder {
	return dashboard.NewFieldColorBuilder().Mode(mode)
}

func legend(shown bool) *common.VizLegendOptionsBuilder {
	return common.NewVizLegendOptionsBuilder().ShowLegend(shown).Calcs([]string{}).
		DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)
}

func tooltip(mode common.TooltipDisplayMode) *common.VizTooltipOptionsBuilder {
	return common.NewVizTooltipOptionsBuilder().Mode(mode).Sort(common.SortOrderDescending)
}
