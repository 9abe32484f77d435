package main

import (
	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/sensor"
)

// sensorFlags has, for each opt-in sensor, the function that reads its flags. That gives nil if it is off.
type sensorFlags []func() (sensor.Maker, error)

func (s *sensorFlags) add(cmd *cobra.Command) {
	*s = sensorFlags{addIntegrityFlags(cmd), addFlowFlags(cmd), addSBOMFlags(cmd), addMalwareFlags(cmd), addFactsFlags(cmd)}
}

func (s *sensorFlags) makers() (makers []sensor.Maker, _ error) {
	for _, read := range *s {
		maker, err := read()
		if err != nil {
			return nil, err
		}
		if maker != nil {
			makers = append(makers, maker)
		}
	}
	return makers, nil
}
