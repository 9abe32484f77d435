// Command sightline-controller judges the agents' reports and silence, and writes status, the history of gaps and baselines.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sightline-runtime/sightline/internal/controller"
	"github.com/sightline-runtime/sightline/internal/serve"
	"github.com/sightline-runtime/sightline/internal/text"
)

// version is set by the linker in `make build`.
var version string

// gcPercent suits a heap that is nearly all a lasting copy of the cluster. Go's default would double it.
const gcPercent = 20

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sightline-controller:", text.Lines(err.Error()))
		os.Exit(1)
	}
}

// connection holds the flags that all commands have.
type connection struct{ kubeconfig, namespace, logLevel string }

func (c *connection) open() (*rest.Config, *slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.logLevel)); err != nil {
		return nil, nil, fmt.Errorf("--log-level %q is not a level; write debug, info, warn or error", c.logLevel)
	}
	if c.namespace == "" {
		return nil, nil, errors.New("--namespace is missing; give the namespace that Sightline is installed in")
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	log.SetLogger(logr.FromSlogHandler(logger.Handler()))
	klog.SetSlogLogger(logger)

	// Unlike kubectl it never falls back on the user's current context, in which it would start writing.
	load := rest.InClusterConfig
	if c.kubeconfig != "" {
		load = func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", c.kubeconfig) }
	}
	config, err := load()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, nil, errors.New("this is not a pod; give --kubeconfig")
	} else if err != nil {
		return nil, nil, fmt.Errorf("load the cluster's configuration: %w", err)
	}
	config.UserAgent = "sightline-controller/" + buildVersion()
	return config, logger, nil
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}

func newCommand() *cobra.Command {
	var (
		conn      connection
		options   = controller.Options{Now: time.Now, Version: buildVersion()}
		addresses serve.Addresses
	)
	root := &cobra.Command{
		Use:           "sightline-controller --agent-daemonset NAME",
		Short:         "Judge the agents' reports and silence, and write status, the history of gaps and baselines",
		Version:       buildVersion(),
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch {
			case options.DaemonSet == "":
				return errors.New("--agent-daemonset is missing; give the name of the agents' DaemonSet")
			case options.Retention <= 0:
				return errors.New("--gap-retention must be positive")
			case options.MaxGaps <= 0:
				return errors.New("--max-gaps must be positive")
			case options.Baselines.Retention <= 0:
				return errors.New("--baseline-retention must be positive")
			case options.Baselines.Max <= 0:
				return errors.New("--max-baselines must be positive")
			}
			if options.Config, options.Logger, err = conn.open(); err != nil {
				return err
			}
			host, _ := os.Hostname() // it only makes Leases easier to read
			options.Namespace, options.Identity = conn.namespace, cmp.Or(os.Getenv("POD_NAME"), host, "controller")
			c, err := controller.New(cmd.Context(), options)
			if err != nil {
				return err
			}
			return c.Serve(cmd.Context(), addresses)
		},
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetVersionTemplate("sightline-controller {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})

	shared := root.PersistentFlags()
	shared.StringVar(&conn.namespace, "namespace", os.Getenv("POD_NAMESPACE"), "the `namespace` that Sightline is installed in ($POD_NAMESPACE)")
	shared.StringVar(&conn.kubeconfig, "kubeconfig", "", "use this `file`, and not the pod's service account")
	shared.StringVar(&conn.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	flags := root.Flags()
	flags.StringVar(&options.DaemonSet, "agent-daemonset", "", "the `name` of the agents' DaemonSet")
	flags.DurationVar(&options.Retention, "gap-retention", 30*24*time.Hour, "how long to keep a gap after it ends")
	flags.IntVar(&options.MaxGaps, "max-gaps", 5000, "the most CoverageGap objects to keep")
	flags.DurationVar(&options.Baselines.Retention, "baseline-retention", 30*24*time.Hour, "how long to keep a baseline that nothing uses")
	flags.IntVar(&options.Baselines.Max, "max-baselines", 2000, "the most Baseline objects to keep, unless more are in use")
	flags.StringVar(&addresses.Health, "health-addr", ":9465", "serve /healthz and /readyz on this `address`")
	flags.StringVar(&addresses.Metrics, "metrics-addr", ":9464", "serve Prometheus metrics on this `address`")
	flags.StringVar(&addresses.Pprof, "pprof-addr", "", "serve /debug/pprof/ on this `address`")

	root.AddCommand(newAwaitCommand(&conn), newUninstallCommand(&conn))
	return root
}
