package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/check"
)

func newCheckCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "check [-o json|yaml] FILE...",
		Short: "Validate policies and detection rules offline",
		Long: `Validate policies and detection rules, with no network and no privileges.

A FILE is YAML or JSON, a folder of such files, or - for standard input.
Documents of other kinds are skipped with a note. The exit status is 1 if
anything is invalid.`,
		Example: `  sightline check policies/
  sightline check -o yaml old.yaml > new.yaml`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("check needs a file, a folder, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, paths []string) error {
			valid, err := check.Run(check.Options{
				Paths:  paths,
				Output: output,
				Stdin:  cmd.InOrStdin(),
				Stdout: cmd.OutOrStdout(),
				Stderr: cmd.ErrOrStderr(),
			})
			if err == nil && !valid {
				return exitError(1)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "print the result as json, or the valid policies as yaml")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
