package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/flows"
	"github.com/sightline-runtime/sightline/internal/sensor"
)

func addFlowFlags(cmd *cobra.Command) func() (sensor.Maker, error) {
	flags := cmd.Flags()
	on := flags.Bool("flows", false, "report who talked to whom, for each container and the host")
	interval := flags.Duration("flows-interval", time.Minute, "sum each flow over a `DURATION`, from 5s to 1h")
	resolver := flags.String("flows-resolver", "system", "send reverse lookups to `RESOLVER`: system, none, or an address")
	return func() (sensor.Maker, error) {
		if !*on {
			if flags.Changed("flows-interval") || flags.Changed("flows-resolver") {
				return nil, errors.New("--flows-interval and --flows-resolver need --flows")
			}
			return nil, nil
		}
		reverse, err := flows.NewReverse(*resolver)
		if err != nil {
			return nil, fmt.Errorf("--flows-resolver: %w", err)
		}
		maker, err := flows.Maker(flows.Options{Interval: *interval, Reverse: reverse})
		if err != nil {
			return nil, fmt.Errorf("--flows-interval: %w", err)
		}
		return maker, nil
	}
}
