package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/controller"
)

func newAwaitCommand(conn *connection) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "await-rules",
		Short: "Wait until the API server serves DetectionRules; helm install runs this before it creates the default rules",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, _, err := conn.open()
			if err != nil {
				return err
			}
			return controller.AwaitRules(cmd.Context(), config, timeout)
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "how long to wait")
	return cmd
}
