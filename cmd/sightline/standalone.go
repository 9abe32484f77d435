package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/agent"
	"github.com/sightline-runtime/sightline/internal/standalone"
	"github.com/sightline-runtime/sightline/internal/text"
)

// standaloneFlags are the agent's flags for a machine with no Kubernetes.
type standaloneFlags struct {
	on     bool
	folder string
}

func (s *standaloneFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.on, "standalone", false, "cover this machine, with no Kubernetes; health and metrics are then served on loopback by default")
	cmd.Flags().StringVar(&s.folder, "policy-dir", "/etc/sightline/policies", "with --standalone, follow the policies and rules in `DIR`")
	cobra.CheckErr(cmd.MarkFlagDirname("policy-dir"))
}

// settle refuses the flags that would have no effect, and gives a standalone agent its own defaults.
func (s *standaloneFlags) settle(cmd *cobra.Command, opts *agent.Options) error {
	flags := cmd.Flags()
	if !s.on {
		if flags.Changed("policy-dir") {
			return errors.New("--policy-dir needs --standalone: in a cluster, policies come from the API server")
		}
		return nil
	}
	for _, name := range []string{"namespace", "kubeconfig", "nri-socket", "sandboxed-runtimes", "cluster-domain", "host", "host-learning-period"} {
		if flags.Changed(name) {
			return fmt.Errorf("--%s is for a cluster, and cannot be used with --standalone", name)
		}
	}
	if s.folder == "" {
		return errors.New("--policy-dir names no folder")
	}
	// Unlike a pod's, a machine's addresses may face the world.
	for name, address := range map[string]*string{"health-addr": &opts.Addresses.Health, "metrics-addr": &opts.Addresses.Metrics} {
		if !flags.Changed(name) {
			*address = "127.0.0.1" + *address
		}
	}
	return nil
}

func newStatusCommand(folders *agent.Folders) *cobra.Command {
	const gap, unknown = exitError(1), exitError(2)
	var output string
	cmd := &cobra.Command{
		Use:   "status [-o json]",
		Short: "Show the coverage of a standalone host",
		Long: `Show the coverage of a standalone host. The exit status is 0 if it is covered, 1 if
it has a gap, and 2 if that cannot be told, as when the agent is not running.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := standalone.ReadStatus(cmd.Context(), folders.State)
			switch {
			case output != "" && output != "json":
				err = fmt.Errorf("unknown output format %q; use json", output)
			case err != nil:
			case output == "json":
				err = status.WriteJSON(cmd.OutOrStdout())
			default:
				status.WriteText(cmd.OutOrStdout())
			}
			switch {
			case err != nil:
				fmt.Fprintln(cmd.ErrOrStderr(), "sightline:", text.Lines(err.Error()))
				return unknown
			case status.State == coverage.Covered:
				return nil
			case status.State == coverage.Blind || status.State == coverage.Degraded:
				return gap
			default:
				return unknown
			}
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "print the status as json")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
