package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/review"
)

// The exit statuses of diff, which are those of diff(1).
const diffDiffers, diffFailed = 1, 2

func newGenerateCommand() *cobra.Command {
	var opts review.GenerateOptions
	cmd := &cobra.Command{
		Use:   "generate [flags] FILE...",
		Short: "Print an enforce policy made from a baseline",
		Long: `Print an enforce policy that allows the programs, files and destinations of
some baselines, and denies all others. Comments at its top say where it allows
more than they know, or less.

A FILE is a baseline, or - for standard input. One that is Partial is refused.`,
		Example: `  sightline generate build.baseline.yaml > build.yaml
  kubectl get baseline NAME -o yaml | sightline generate --selector app=web -`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("generate needs a baseline, as `sightline learn` writes, or - for standard input")
			}
			baselines, err := readBaselines(cmd, paths)
			if err != nil {
				return err
			}
			return review.Generate(cmd.OutOrStdout(), opts, baselines...)
		},
	}
	cmd.Flags().StringVar(&opts.Name, "name", "", "the policy's `NAME` (default the first baseline's)")
	cmd.Flags().StringVarP(&opts.Selector, "selector", "l", "", "the `LABELS` of the pods that it is for, such as app=web")
	cmd.Flags().BoolVar(&opts.AllowPartial, "allow-partial", false, "use a baseline that may lack normal behavior")
	return cmd
}

func newDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff FILE FILE",
		Short: "Print the entries that two baselines do not share",
		Long: `Print the entries that only one of two baselines has.

The exit status is 0 if there are none, 1 if there are some, and 2 after an error.`,
		Example:               "  sightline diff v1.baseline.yaml v2.baseline.yaml",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) != 2 {
				return errors.New("diff needs two baselines")
			}
			baselines, err := readBaselines(cmd, paths)
			if err != nil {
				return err
			}
			differ, err := review.Diff(cmd.OutOrStdout(), baselines[0], baselines[1])
			if differ {
				return exitError(diffDiffers)
			}
			return err
		},
	}
}

func readBaselines(cmd *cobra.Command, paths []string) (baselines []*v1alpha1.Baseline, err error) {
	for _, path := range paths {
		var b *v1alpha1.Baseline
		if path != "-" {
			b, err = baseline.Read(path)
		} else if b, err = baseline.Decode(cmd.InOrStdin()); err != nil {
			err = fmt.Errorf("read baseline from standard input: %w", err)
		}
		if err != nil {
			return nil, err
		}
		baselines = append(baselines, b)
	}
	return baselines, nil
}
