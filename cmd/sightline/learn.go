package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/run"
)

func newLearnCommand() *cobra.Command {
	var opts run.Options
	cmd := &cobra.Command{
		Use:   "learn -o FILE [flags] -- CMD [ARG]...",
		Short: "Record the baseline of one command",
		Long: `Run one command, and record the programs, files, syscalls, capabilities,
destinations, ports and names that it and its children use.

The baseline is Full if nothing can have been missed. Otherwise it is Partial,
and lists the gaps. The exit status is as for run.`,
		Example: `  sudo sightline learn -o build.baseline.yaml -- make
  sudo sightline learn -o build.baseline.yaml --merge -- make test`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, argv []string) error {
			switch {
			case len(argv) == 0 || opts.Learn == "":
				return errors.New("learn needs a file and a command, as in: sightline learn -o baseline.yaml -- make")
			case opts.Learn == "-":
				return errors.New("standard output is the command's; give -o a file, or /dev/stdout to share it")
			}
			return nil
		},
	}
	runsCommand(cmd, &opts)
	cmd.Flags().StringVarP(&opts.Learn, "output", "o", "", "write the baseline to `FILE`, as YAML or, if it ends in .json, as JSON")
	cmd.Flags().BoolVar(&opts.Merge, "merge", false, "add to the baseline that is in the file, instead of replacing it")
	return cmd
}
