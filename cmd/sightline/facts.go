package main

import (
	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/facts"
	"github.com/sightline-runtime/sightline/internal/sensor"
)

func addFactsFlags(cmd *cobra.Command) func() (sensor.Maker, error) {
	on := cmd.Flags().Bool("facts", false, "report the host's kernel, system, security modules and kernel variables")
	return func() (sensor.Maker, error) {
		if !*on {
			return nil, nil
		}
		return facts.New, nil
	}
}
