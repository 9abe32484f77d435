package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

// The dashboards' UIDs, which are also the names of their files. Links and bookmarks depend on them.
const (
	fleetUID    = "sightline-fleet"
	nodeUID     = "sightline-node"
	policiesUID = "sightline-policies"
	pipelineUID = "sightline-pipeline"
	costUID     = "sightline-cost"
	sensorsUID  = "sightline-sensors"
)

const (
	tag       = "sightline"
	gridWidth = 24
)

type board struct {
	uid, title, about string
	variables         []variable // after the data source and the cluster
	// single makes the variables take one value.
	single   bool
	sections []section
}

// section is a heading over lines of panels. Those of a line share its width equally.
type section struct {
	title string
	lines [][]panel
}

func boards() []board {
	return []board{fleetBoard(), nodeBoard(), policiesBoard(), sensorsBoard(), pipelineBoard(), costBoard()}
}

func (b board) panels() []panel {
	var all []panel
	for _, s := range b.sections {
		for _, line := range s.lines {
			all = append(all, line...)
		}
	}
	return all
}

//nolint:staticcheck // the classic model is the one that every Grafana and its sidecar load
func (b board) build() (dashboard.Dashboard, error) {
	d := dashboard.NewDashboardBuilder("Sightline / "+b.title).Uid(b.uid).Description(b.about).Tags([]string{tag}).
		Time("now-6h", "now").Refresh("1m").Timezone("utc").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("Sightline").Type(dashboard.DashboardLinkTypeDashboards).
			Tags([]string{tag}).IncludeVars(true).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus")).
		WithVariable(cluster().build(false))
	for _, v := range b.variables {
		d.WithVariable(v.build(b.single))
	}
	var id uint32
	for _, s := range b.sections {
		id++
		d.WithRow(dashboard.NewRowBuilder(s.title).Id(id))
		for _, line := range s.lines {
			for _, p := range line {
				id++
				made, err := p.build(id, gridWidth/uint32(len(line)))
				if err != nil {
					return dashboard.Dashboard{}, fmt.Errorf("panel %q: %w", p.title, err)
				}
				d.WithPanel(made)
			}
		}
	}
	return d.Build()
}

func (v variable) selector() string {
	if v == cluster() {
		return v.series
	}
	return series(v.series)
}

// build gives "All" a pattern that also matches series without the label, as where there is no
// cluster label. A value with a backquote, which would end its filter's string, is not offered.
func (v variable) build(single bool) *dashboard.QueryVariableBuilder {
	b := dashboard.NewQueryVariableBuilder(v.name).Label(v.title).Datasource(datasource()).
		Query(dashboard.StringOrMap{String: new("label_values(" + v.selector() + ", " + v.label + ")")}).
		Regex("/^[^`]*$/").AllowCustomValue(false).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
	if single {
		return b
	}
	return b.Multi(true).IncludeAll(true).AllValue(".*").Current(dashboard.VariableOption{
		Text: dashboard.StringOrArrayOfString{String: new("All")}, Value: dashboard.StringOrArrayOfString{String: new("$__all")},
	})
}

// drillDown opens a dashboard, with a variable set from the label of what was clicked.
type drillDown struct {
	title, uid string
	by         variable
}

func toNode() *drillDown      { return &drillDown{"Open this node", nodeUID, node()} }
func toPolicy() *drillDown    { return &drillDown{"Open this policy", policiesUID, policy()} }
func toNamespace() *drillDown { return &drillDown{"Open this namespace", policiesUID, namespace()} }

func (d drillDown) link(from kind) dashboard.DashboardLink {
	clicked := "__field.labels."
	if from == list {
		clicked = "__data.fields."
	}
	return dashboard.DashboardLink{
		Title: d.title, Type: dashboard.DashboardLinkTypeLink, Tags: []string{},
		Url: new("/d/" + d.uid + "?${datasource:queryparam}&${cluster:queryparam}&${__url_time_range}" +
			"&var-" + d.by.name + "=${" + clicked + d.by.label + ":percentencode}"),
	}
}
