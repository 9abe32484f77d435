// Command sightline monitors and enforces what workloads open, run and connect to, and reports when it could not.
package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/sandbox"
	"github.com/sightline-runtime/sightline/internal/text"
)

// exitError ends the program with a status, once its cause has been printed.
type exitError int

func (s exitError) Error() string { return "exit status " + strconv.Itoa(int(s)) }

func main() {
	sandbox.ServeHelpers()

	root := &cobra.Command{
		Use:           "sightline",
		Short:         "Monitor and enforce what workloads open, run and connect to, and prove the coverage",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addVersionFlag(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	run, learn := newRunCommand(), newLearnCommand()
	root.AddCommand(run, learn, newGenerateCommand(), newDiffCommand(), newAgentCommand(), newCheckCommand(), newDoctorCommand(), newVersionCommand())
	root.AddCommand(newSBOMCommand(), newScannerCommand())

	cmd, err := root.ExecuteC()
	var status exitError
	if err != nil && !errors.As(err, &status) {
		fmt.Fprintln(os.Stderr, "sightline:", text.Lines(err.Error()))
		switch {
		case cmd == run || cmd == learn:
			status = usageStatus // so that it cannot be taken for the command's own
		case cmd.Name() == "diff":
			status = diffFailed
		default:
			status = 1
		}
	}
	os.Exit(int(status))
}
