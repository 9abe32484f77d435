package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/run"
)

const usageStatus = run.StatusFailed

func newRunCommand() *cobra.Command {
	var opts run.Options
	cmd := &cobra.Command{
		Use:   "run [--policy FILE]... [--baseline FILE] [flags] -- CMD [ARG]...",
		Short: "Run one command under policy",
		Long: `Run one command under policy, with no cluster. Selectors are not applied.

Findings appear as they happen, and a coverage summary at the end, both on
standard error. Processes that the command leaves running are killed.

The exit status is the command's, except:
  125  it was not started: a policy, a baseline or a sink is invalid, or a policy cannot be enforced
  123  it succeeded, but there was a gap and --require-coverage is set`,
		Example: `  sudo sightline run --policy build.yaml -- make
  sudo sightline run --policy policies/ --report report.json --require-coverage -- ./test.sh
  sudo sightline run --baseline build.baseline.yaml -- make`,
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("run needs a command, as in: sightline run --policy policy.yaml -- make")
			}
			if cmd.Flags().Changed("baseline") && opts.Baseline == "" {
				return errors.New("--baseline needs the name of a file")
			}
			return nil
		},
	}
	runsCommand(cmd, &opts)
	flags := cmd.Flags()
	flags.StringVar(&opts.Baseline, "baseline", "", "report each exec, open, syscall and destination that the baseline in `FILE` lacks")
	flags.StringArrayVar(&opts.Policies, "policy", nil, "`FILE` of policies and detection rules, folder, or - for standard input; may be repeated")
	flags.StringVar(&opts.Sinks, "sinks", "", "also send findings to the sinks that `FILE` lists")
	flags.StringVar(&opts.MetricsAddr, "metrics-addr", "", "serve Prometheus metrics at `ADDR`, such as 127.0.0.1:9464")
	flags.BoolVar(&opts.AllowGaps, "allow-gaps", false, "start the command even if an enforce policy cannot be enforced")
	addLinkLocalFlag(cmd, &opts.AllowLinkLocal)
	return cmd
}

// runsCommand adds what run and learn share.
func runsCommand(cmd *cobra.Command, opts *run.Options) {
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		opts.Argv, opts.Version = argv, buildVersion()
		opts.Stdin, opts.Stdout, opts.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		return exitError(run.Run(cmd.Context(), *opts))
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&opts.Report, "report", "", "write findings and coverage to `FILE` as JSON")
	flags.BoolVar(&opts.RequireCoverage, "require-coverage", false, "exit 123 if the command succeeds but there was a gap")
	addBackendFlag(cmd, &opts.FileBackends)
}

func addLinkLocalFlag(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-link-local", false, "let http.get in policies reach link-local and cloud metadata addresses")
}

func addBackendFlag(cmd *cobra.Command, backends *[]string) {
	known := engine.FileBackends()
	cmd.Flags().Func("backend", "try only this `NAME` for opens and execs: "+strings.Join(known, ", "), func(name string) error {
		if !slices.Contains(known, name) {
			return fmt.Errorf("use one of %s", strings.Join(known, ", "))
		}
		*backends = append(*backends, name)
		return nil
	})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(known, cobra.ShellCompDirectiveNoFileComp)))
}
