package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/imagescan"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sbom"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/syft"
	"github.com/sightline-runtime/sightline/internal/text"
)

func addSBOMFlags(cmd *cobra.Command) func() (sensor.Maker, error) {
	opts, flags := imagescan.Options{Host: "/proc/1"}, cmd.Flags()
	flags.StringVar(&opts.Socket, "sbom-socket", "", "give each running image an SBOM, through the sbom-scanner at `SOCKET`")
	maxSize := flags.String("sbom-max-size", "4Gi", "scan no image that unpacks to more than `SIZE`")
	flags.DurationVar(&opts.Timeout, "sbom-timeout", 10*time.Minute, "give up an image's scan after `DURATION`")
	flags.StringVar(&opts.ContentStore, "sbom-content-store", imagescan.DefaultContentStore, "look for layers in the host's `DIR` first")
	return func() (_ sensor.Maker, err error) {
		if opts.Socket == "" {
			return nil, nil
		}
		if opts.MaxSize, err = parseImageSize("--sbom-max-size", *maxSize); err != nil {
			return nil, err
		}
		if opts.Timeout <= 0 {
			return nil, errors.New("--sbom-timeout must be more than zero")
		}
		return func(setting sensor.Setting) (sensor.Sensor, error) { return imagescan.New(opts, setting) }, nil
	}
}

func parseImageSize(flag, value string) (int64, error) {
	size, err := resource.ParseQuantity(value)
	if err == nil && size.CmpInt64(1) >= 0 && size.CmpInt64(1<<60) <= 0 {
		return size.Value(), nil
	}
	return 0, fmt.Errorf("%s must be a size such as 500Mi or 4Gi, not %q", flag, value)
}

type sbomFlags struct {
	program, image, platform, maxSize string
	baselines                         []string
}

func newSBOMCommand() *cobra.Command {
	var f sbomFlags
	cmd := &cobra.Command{
		Use:   "sbom [flags] ARCHIVE",
		Short: "Print the CycloneDX SBOM of an image archive",
		Long: `Print the CycloneDX SBOM of an image, with no network and no privileges. It needs Syft.

ARCHIVE is an OCI archive, which may be compressed, an OCI layout folder, or - for
standard input. The image is unpacked in $TMPDIR, which needs room for it twice.`,
		Example: `  sightline sbom app.tar > app.cdx.json
  docker save app:1.4 | sightline sbom --baseline app.baseline.yaml -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("sbom needs one image archive, a layout folder, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.program, "syft", "syft", "run this `PROGRAM` as Syft")
	flags.StringVar(&f.image, "image", "", "take the image with this `NAME` or digest, if the archive has several")
	flags.StringVar(&f.platform, "platform", "", "take the image for `OS/ARCH` (default this machine's, or the only one)")
	flags.StringVar(&f.maxSize, "max-size", "32Gi", "refuse an image that unpacks to more than `SIZE`")
	flags.StringArrayVar(&f.baselines, "baseline", nil, "mark the packages that the baseline in `FILE` used; may be repeated")
	return cmd
}

func (f sbomFlags) archive(name string) (a syft.Archive, err error) {
	a.Choice = oci.Choice{Name: f.image, Prefer: oci.Platform{OS: "linux", Architecture: runtime.GOARCH}}
	if a.MaxSize, err = parseImageSize("--max-size", f.maxSize); err != nil {
		return a, err
	}
	if f.platform != "" {
		if a.Choice.Platform, err = oci.ParsePlatform(f.platform); err != nil {
			return a, err
		}
	}
	for _, file := range f.baselines {
		b, err := baseline.Read(file)
		if err != nil {
			return a, err
		}
		index, err := baseline.NewIndex(b)
		if err != nil {
			return a, err
		}
		a.Baselines = append(a.Baselines, index)
	}
	if a.File = os.Stdin; name != "-" {
		a.File, err = os.Open(name)
	}
	return a, err
}

func (f sbomFlags) run(cmd *cobra.Command, name string) error {
	archive, err := f.archive(name)
	if err != nil {
		return err
	}
	defer archive.File.Close()
	program, err := syft.Find(f.program)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	document, err := syft.Scanner{Program: program, Scratch: os.TempDir()}.ScanArchive(ctx, archive)
	switch {
	case errors.Is(err, oci.ErrSeveral):
		return fmt.Errorf("%s: %w; choose with --image or --platform", text.Safe(name), err)
	case errors.Is(err, sbom.ErrTooLarge):
		return fmt.Errorf("%s: %w; see --max-size", text.Safe(name), err)
	case err != nil:
		return fmt.Errorf("%s: %w", text.Safe(name), err)
	}
	_, err = cmd.OutOrStdout().Write(document)
	return err
}

func newScannerCommand() *cobra.Command {
	var opts syft.ServerOptions
	cmd := &cobra.Command{
		Use:   "sbom-scanner --socket SOCKET",
		Short: "Run Syft for an agent, as its sidecar",
		Long:  "Run Syft on the images that an agent sends, one at a time. It needs no privileges, no network and none of the node's files.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Socket == "" {
				return errors.New("sbom-scanner needs --socket")
			}
			if opts.KeepFree > 99 {
				return errors.New("--keep-free must be from 0 to 99")
			}
			opts.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return syft.Serve(ctx, opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Socket, "socket", "", "listen at `SOCKET`, for all who can reach its folder")
	flags.StringVar(&opts.Program, "syft", "syft", "run this `PROGRAM` as Syft")
	flags.StringVar(&opts.Scratch, "scratch", "/scratch", "unpack images in `DIR`, which is this scanner's alone")
	flags.UintVar(&opts.KeepFree, "keep-free", 15, "give a scan up when less than `PERCENT` of that disk is free")
	cmd.AddCommand(&cobra.Command{
		Use:   "install DIR",
		Short: "Copy this program to DIR/sightline, for a container whose image has only Syft",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return copySelf(filepath.Join(args[0], "sightline")) },
	})
	return cmd
}

// copySelf renames the copy into place, since an earlier one may be running.
func copySelf(to string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	file, err := os.Create(to + ".new")
	if err != nil {
		return err
	}
	_, err = io.Copy(file, self)
	if err := errors.Join(err, file.Chmod(0o755), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), to)
}
