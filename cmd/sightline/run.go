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
		Use:   "run [--policy FILE]... [flags] -- CMD [ARG]...",
		Short: "Run one command under policy",
		Long: `Run one command under policy, with no cluster. Selectors are not applied.

Findings appear as they happen, and a coverage summary at the end, both on
standard error. Processes that the command leaves running are killed.

The exit status is the command's, except:
  125  it was not started: a policy or a sink is invalid, or a policy cannot be enforced
  123  it succeeded, but there was a gap and --require-coverage is set`,
		Example: `  sudo sightline run --policy build.yaml -- make
  sudo sightline run --policy policies/ --report report.json --require-coverage -- ./test.sh`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("run needs a command, as in: sightline run --policy policy.yaml -- make")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, argv []string) error {
			opts.Argv, opts.Version, opts.Stdin, opts.Stderr = argv, buildVersion(), cmd.InOrStdin(), cmd.ErrOrStderr()
			opts.Stdout = cmd.OutOrStdout()
			return exitError(run.Run(cmd.Context(), opts))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVar(&opts.Policies, "policy", nil, "policy `FILE`, folder, or - for standard input; may be repeated")
	flags.StringVar(&opts.Report, "report", "", "write findings and coverage to `FILE` as JSON")
	flags.StringVar(&opts.Sinks, "sinks", "", "also send findings to the sinks that `FILE` lists")
	flags.StringVar(&opts.MetricsAddr, "metrics-addr", "", "serve Prometheus metrics at `ADDR`, such as 127.0.0.1:9464")
	flags.BoolVar(&opts.AllowGaps, "allow-gaps", false, "start the command even if an enforce policy cannot be enforced")
	flags.BoolVar(&opts.RequireCoverage, "require-coverage", false, "exit 123 if the command succeeds but there was a gap")
	addLinkLocalFlag(cmd, &opts.AllowLinkLocal)
	addBackendFlag(cmd, &opts.FileBackends)
	return cmd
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
