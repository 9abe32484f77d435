package main

import (
	"strconv"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/sightline-runtime/sightline/coverage"
)

// Green is only for what fresh evidence proves. A figure that silence could also produce, such as no
// drops, is blue.
const (
	green  = "green"
	blue   = "blue"
	orange = "orange"
	red    = "red"
	grey   = "#8e8e8e"
)

// Grafana's units.
const (
	count     = "short"
	plain     = "none"
	share     = "percentunit"
	seconds   = "s"
	bytes     = "bytes"
	perSecond = "cps"
	cores     = "suffix: cores"
	date      = "dateTimeAsIso"
	ago       = "dateTimeFromNow"
)

const unknown = string(coverage.Unknown)

// state is the name and color of one value.
type state struct {
	value       int
	name, color string
}

// step colors the values from one upwards.
type step struct {
	from  float64
	color string
}

func nodeStates() []state {
	return []state{
		{0, unknown, grey},
		{1, string(coverage.Blind), red},
		{2, string(coverage.Degraded), orange},
		{3, string(coverage.Covered), green},
	}
}

// either names the values 1 and 0. The value -1 is Unknown.
func either(good, bad string) []state {
	return []state{{-1, unknown, grey}, {0, bad, red}, {1, good, green}}
}

func neutral() []step { return []step{{0, blue}} }

// noneIs colors a count of troubles.
func noneIs(color string) []step { return []step{{0, color}, {1, red}} }

// fullyCovered allows for the rounding of a ratio of rates.
func fullyCovered() []step { return []step{{0, red}, {0.9, orange}, {0.999995, green}} }

// thresholds begin with grey, since Grafana gives the base color to a panel without data.
func (p panel) thresholds() *dashboard.ThresholdsConfig {
	config := &dashboard.ThresholdsConfig{Mode: dashboard.ThresholdsModeAbsolute, Steps: []dashboard.Threshold{{Color: grey}}}
	for _, s := range p.steps {
		config.Steps = append(config.Steps, dashboard.Threshold{Value: &s.from, Color: s.color})
	}
	return config
}

func (p panel) mappings() []dashboard.ValueMapping {
	missing := dashboard.NewSpecialValueMap()
	missing.Options.Match = dashboard.SpecialValueMatchNullAndNan
	missing.Options.Result = dashboard.ValueMappingResult{Text: new(unknown), Color: new(grey)}
	mappings := []dashboard.ValueMapping{{SpecialValueMap: missing}}
	if p.states == nil {
		return mappings
	}
	named := dashboard.NewValueMap()
	for _, s := range p.states {
		named.Options[strconv.Itoa(s.value)] = dashboard.ValueMappingResult{Text: &s.name, Color: &s.color}
	}
	return append(mappings, dashboard.ValueMapping{ValueMap: named})
}

// noValue is what an empty panel says.
func (p panel) noValue() string {
	if p.trouble {
		return "None, or " + unknown + " if the tiles above are"
	}
	return unknown
}
