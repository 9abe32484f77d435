package agent

import (
	"fmt"
	"path/filepath"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/sensor"
)

func (f Folders) sensorDir() string { return filepath.Join(f.State, "sensors") }

// MakeSensors makes those that are on. It refuses one that would have nothing to cover, or whose findings,
// being all that it gives, would go nowhere.
func (o Options) MakeSensors(ledger *coverage.Ledger, deliver func(finding.Violation) bool) (*sensor.Set, error) {
	setting := sensor.Setting{
		Ledger: ledger, Deliver: deliver, Dir: o.sensorDir(), API: o.Config, Node: o.Node, Home: o.Home, Version: o.Version, Log: o.Log,
	}
	var sensors []sensor.Sensor
	for _, maker := range o.Sensors {
		made, err := maker(setting)
		if err != nil {
			return nil, err
		}
		switch scope := made.Scope(); {
		case scope.Host && !scope.Containers && !o.Host:
			return nil, fmt.Errorf("the %s sensor covers only the host: give --host too", made.Behavior())
		case scope.Containers && !scope.Host && o.Config == nil:
			return nil, fmt.Errorf("the %s sensor covers only containers, and cannot be used with --standalone", made.Behavior())
		case scope != sensor.Scope{} && made.Behavior() != coverage.SBOM && !o.Sinks.Carries(finding.Kind(made.Behavior())):
			return nil, fmt.Errorf("no sink takes the findings of the %[1]s sensor: add %[1]s to a sink's kinds", made.Behavior())
		}
		sensors = append(sensors, made)
	}
	return sensor.NewSet(ledger, sensors), nil
}
