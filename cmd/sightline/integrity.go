package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/internal/integrity"
	"github.com/sightline-runtime/sightline/internal/sensor"
)

func addIntegrityFlags(cmd *cobra.Command) func() (sensor.Maker, error) {
	opts := integrity.Options{Lineage: bpf.OpenLineage}
	flags := cmd.Flags()
	flags.StringArrayVar(&opts.Folders, "integrity", nil, "report changes to the host's files in and below `DIR`; may be repeated")
	flags.StringArrayVar(&opts.Exclude, "integrity-exclude", nil, "leave out the names, or the absolute paths, that match `PATTERN`; may be repeated")
	flags.DurationVar(&opts.ScanInterval, "integrity-scan-interval", 10*time.Minute, "look for changes that fanotify has not reported every `DURATION`")
	flags.IntVar(&opts.MaxFiles, "integrity-max-files", 100_000, "keep track of at most `COUNT` files and folders")
	size := flags.String("integrity-max-file-size", "256Mi", "hash no file that is larger than `SIZE`")
	cobra.CheckErr(cmd.MarkFlagDirname("integrity"))

	return func() (sensor.Maker, error) {
		if len(opts.Folders) == 0 {
			for _, name := range []string{"integrity-exclude", "integrity-scan-interval", "integrity-max-files", "integrity-max-file-size"} {
				if flags.Changed(name) {
					return nil, fmt.Errorf("--%s needs --integrity", name)
				}
			}
			return nil, nil
		}
		quantity, err := resource.ParseQuantity(*size)
		if err != nil || quantity.CmpInt64(1) < 0 || quantity.CmpInt64(1<<40) > 0 {
			return nil, fmt.Errorf("--integrity-max-file-size must be a size such as 256Mi, from 1 to 1Ti, not %q", *size)
		}
		opts.MaxFileSize = uint64(quantity.Value())
		if err := opts.Check(); err != nil {
			return nil, err
		}
		return func(setting sensor.Setting) (sensor.Sensor, error) { return integrity.New(opts, setting), nil }, nil
	}
}
