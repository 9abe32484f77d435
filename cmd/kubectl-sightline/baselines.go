package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/plugin"
	"github.com/sightline-runtime/sightline/internal/review"
)

func (in *invocation) baselinesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "baselines",
		Short:   "List the baselines, and say why any is not complete",
		Example: "  kubectl sightline baselines\n  kubectl sightline baselines -n payments -o wide",
		Args:    cobra.NoArgs,
		RunE: in.run(wholeCluster, func(cmd *cobra.Command, _ []string) (plugin.Verdict, error) {
			return in.plugin.Baselines(cmd.Context())
		}),
	}
}

func (in *invocation) learnCommand() *cobra.Command {
	var options plugin.LearnOptions
	cmd := &cobra.Command{
		Use:   "learn (POD | --node NODE)",
		Short: "Wait until a container or a host has been learned, and print its baseline",
		Long: "Wait until the baseline of a pod's container, or of a node's host, is Completed, and print it as\n" +
			"`sightline learn` writes one. The exit status is 0 if it is Full, and 1 if it is Partial.",
		Example: "  kubectl sightline learn -n payments api-0 > api.baseline.yaml\n  kubectl sightline learn --node node-7 --timeout 2h",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1) == (options.Node != "") {
				return errors.New("learn takes one pod, as NAME or NAMESPACE/NAME, or else --node")
			}
			return nil
		},
		RunE: in.run(contextNamespace, func(cmd *cobra.Command, args []string) (plugin.Verdict, error) {
			if options.Progress = cmd.ErrOrStderr(); len(args) > 0 {
				options.Pod = args[0]
			}
			return in.plugin.Learn(cmd.Context(), options)
		}),
	}
	cmd.Flags().StringVarP(&options.Container, "container", "c", "", "The container, if the pod has several")
	cmd.Flags().StringVar(&options.Node, "node", "", "Take the baseline of this node's host")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 0, "Give up after this long; 0 waits for as long as it takes")
	return cmd
}

func (in *invocation) generateCommand() *cobra.Command {
	var options review.GenerateOptions
	cmd := &cobra.Command{
		Use:   "generate BASELINE...",
		Short: "Print an enforce policy made from a baseline",
		Long: "Print an enforce policy that allows the programs, files and destinations of some baselines, and denies all\n" +
			"others. It selects the pods that use them by the labels that those share, and so takes in the baselines of\n" +
			"their other containers too. A BASELINE is the name of one, or a file.",
		Example: "  kubectl sightline generate payments-api-main-0123456789abcdef > api.yaml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("generate needs a baseline; `kubectl sightline baselines` lists them")
			}
			return nil
		},
		RunE: in.run(wholeCluster, func(cmd *cobra.Command, args []string) (plugin.Verdict, error) {
			return in.plugin.Generate(cmd.Context(), options, args)
		}),
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "The policy's name (default the first baseline's)")
	cmd.Flags().StringVarP(&options.Selector, "selector", "l", "", "The labels of the pods that it is for, such as app=web")
	cmd.Flags().BoolVar(&options.AllowPartial, "allow-partial", false, "Use a baseline that may lack normal behavior")
	return cmd
}

func (in *invocation) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff BASELINE BASELINE",
		Short: "Print the entries that two baselines do not share",
		Long: "Print the entries that only one of two baselines has. A BASELINE is the name of one, or a file.\n" +
			"The exit status is 0 if there are none, and 1 if there are some.",
		Example: "  kubectl sightline diff api.baseline.yaml payments-api-main-0123456789abcdef",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("diff needs two baselines")
			}
			return nil
		},
		RunE: in.run(wholeCluster, func(cmd *cobra.Command, args []string) (plugin.Verdict, error) {
			return in.plugin.Diff(cmd.Context(), args[0], args[1])
		}),
	}
}
