package main

import (
	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/sensor"
)

func addIntegrityFlags(*cobra.Command) func() (sensor.Maker, error) {
	return func() (sensor.Maker, error) { return nil, nil }
}
