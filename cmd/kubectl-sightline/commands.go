package main

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/plugin"
)

func (in *invocation) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the policies, rules, nodes and hosts, and the pods that are not covered",
		Example: "  kubectl sightline status\n  kubectl sightline status -n payments --watch",
		Args:    cobra.NoArgs,
		RunE: in.run(wholeCluster, func(cmd *cobra.Command, _ []string) (plugin.Verdict, error) {
			if watch {
				return in.plugin.Watch(cmd.Context())
			}
			return in.plugin.Status(cmd.Context())
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Print the status again whenever it changes, until interrupted")
	return cmd
}

func (in *invocation) whyCommand() *cobra.Command {
	var host bool
	cmd := &cobra.Command{
		Use:     "why POD",
		Short:   "Give the state, cause and remedy for each container and behavior of a pod, or for a host",
		Example: "  kubectl sightline why -n payments api-0\n  kubectl sightline why payments/api-0\n  kubectl sightline why --host node-7",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("why takes one pod, as NAME or NAMESPACE/NAME, or with --host one node")
			}
			return nil
		},
		RunE: in.run(contextNamespace, func(cmd *cobra.Command, args []string) (plugin.Verdict, error) {
			if host {
				return in.plugin.WhyHost(cmd.Context(), args[0])
			}
			return in.plugin.Why(cmd.Context(), args[0])
		}),
	}
	cmd.Flags().BoolVar(&host, "host", false, "The name is a node's: explain what runs there outside pods")
	return cmd
}

func (in *invocation) gapsCommand() *cobra.Command {
	var since plugin.Moment
	cmd := &cobra.Command{
		Use:     "gaps",
		Short:   "List the gaps on record",
		Example: "  kubectl sightline gaps\n  kubectl sightline gaps -n payments --since 7d -o wide",
		Args:    cobra.NoArgs,
		RunE: in.run(wholeCluster, func(cmd *cobra.Command, _ []string) (plugin.Verdict, error) {
			return in.plugin.Gaps(cmd.Context(), since)
		}),
	}
	cmd.Flags().Var(&since, "since", "A while ago (90m, 7d), a date or an RFC 3339 time (default 24h, or since the install)")
	return cmd
}

func (in *invocation) attestCommand() *cobra.Command {
	var since, until plugin.Moment
	cmd := &cobra.Command{
		Use:   "attest",
		Short: "Give the share of a period that a namespace had no gap, and every gap",
		Example: "  kubectl sightline attest -n payments --since 168h\n" +
			"  kubectl sightline attest -n payments --since 2026-01-01 --until 2026-01-29 -o html > payments.html",
		Args: cobra.NoArgs,
		RunE: in.run(contextNamespace, func(cmd *cobra.Command, _ []string) (plugin.Verdict, error) {
			return in.plugin.Attest(cmd.Context(), since, until)
		}),
	}
	cmd.Flags().Var(&since, "since", "The start: a while ago (168h, 7d), a date or an RFC 3339 time (default a week before the end)")
	cmd.Flags().Var(&until, "until", "The end, written the same way (default now)")
	return cmd
}

func (in *invocation) bundleCommand() *cobra.Command {
	var options plugin.BundleOptions
	cmd := &cobra.Command{
		Use:   "bundle [FILE]",
		Short: "Write a support archive, with no secrets",
		Long: "Write a support archive to FILE, by default sightline-bundle-TIME.tar.gz. It has Sightline's objects, pods and\n" +
			"logs, but no findings, environment values or other tools' annotations. The exit status is that of status.",
		Example: "  kubectl sightline bundle\n  kubectl sightline bundle --node node-7 support.tar.gz",
		Args:    cobra.MaximumNArgs(1),
		RunE: in.run(wholeCluster, func(cmd *cobra.Command, args []string) (plugin.Verdict, error) {
			if len(args) > 0 {
				options.File = args[0]
			}
			return in.plugin.Bundle(cmd.Context(), options)
		}),
	}
	cmd.Flags().StringSliceVar(&options.Nodes, "node", nil, "Take the agent's log from these nodes first, and then from unhealthy ones")
	return cmd
}

func (in *invocation) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the plugin's version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "kubectl-sightline %s %s %s/%s\n", in.plugin.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
