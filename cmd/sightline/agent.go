package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/sightline-runtime/sightline/internal/agent"
	"github.com/sightline-runtime/sightline/internal/sink"
	"github.com/sightline-runtime/sightline/internal/standalone"
)

// tuneRuntime changes what the environment does not set.
func tuneRuntime() {
	// Each core costs the runtime a cache and a collector, and each counter room for an exemplar.
	const maxProcs = 4
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) > maxProcs {
		runtime.GOMAXPROCS(maxProcs)
	}
	// Most of the heap lasts, and Go's default would double it.
	const gcPercent = 50
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

func newAgentCommand() *cobra.Command {
	var (
		opts       agent.Options
		kubeconfig string
		sinks      string
		level      slog.Level
		alone      standaloneFlags
		sensors    sensorFlags
	)
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Cover the pods of a Kubernetes node, or a machine with no Kubernetes",
		Long: `Cover the pods of a Kubernetes node. The Helm chart runs this on every node.
With --standalone, cover a whole machine, with the policies and rules of a folder.

Findings go to standard output as lines of JSON, or where --sinks says, and the
log to standard error.
What it enforces stays in force when it ends: see "agent off" and "agent uninstall".`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch err := alone.settle(cmd, &opts); {
			case err != nil:
				return err
			case alone.on:
			case opts.Node == "":
				return errors.New("the agent needs its node's name: give --node, or set NODE_NAME")
			case opts.Home == "":
				return errors.New("the agent needs the namespace that Sightline is installed in: give --namespace, or set POD_NAMESPACE")
			}
			tuneRuntime()
			opts.HostLearningPeriod = cmp.Or(opts.HostLearningPeriod, opts.LearningPeriod)
			if shortest := min(opts.LearningPeriod, opts.HostLearningPeriod); shortest < time.Second {
				return fmt.Errorf("a learning period must be at least 1s, not %v", shortest)
			}
			opts.SandboxedRuntimes = slices.DeleteFunc(opts.SandboxedRuntimes, func(word string) bool { return word == "" })
			if opts.Sinks = sink.Default(); sinks != "" {
				if opts.Sinks, err = sink.Load(sinks); err != nil {
					return err
				}
			}
			if opts.Sensors, err = sensors.makers(); err != nil {
				return err
			}
			opts.Version, opts.Stdout = buildVersion(), cmd.OutOrStdout()
			opts.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			signal.Ignore(syscall.SIGPIPE) // so that a closed output is an error to report
			ctx, stop := untilSignalled(cmd)
			defer stop()
			if alone.on {
				return standalone.Run(ctx, standalone.Options{Options: opts, Folder: alone.folder})
			}
			klog.SetSlogLogger(opts.Log)
			if opts.Config, err = clientConfig(kubeconfig); err != nil {
				return err
			}
			return agent.Run(ctx, opts)
		},
	}
	cmd.PersistentFlags().StringVar(&opts.Pins, "pin-dir", "/sys/fs/bpf/sightline", "pin links and maps in `DIR`, on a BPF file system")
	cmd.PersistentFlags().StringVar(&opts.State, "state-dir", "/var/lib/sightline", "keep the journal, the spools, the baselines, the sensors' files and the off switch in `DIR`")
	flags := cmd.Flags()
	flags.StringVar(&opts.Node, "node", os.Getenv("NODE_NAME"), "the `NAME` of this node; from NODE_NAME by default")
	flags.StringVar(&opts.Home, "namespace", os.Getenv("POD_NAMESPACE"), "the `NAME` of the namespace that Sightline is installed in; from POD_NAMESPACE by default")
	flags.StringVar(&kubeconfig, "kubeconfig", "", "reach the API server with `FILE` instead of the pod's service account")
	flags.StringVar(&sinks, "sinks", "", "send findings to the sinks that `FILE` lists, instead of standard output")
	flags.StringVar(&opts.CgroupRoot, "cgroup-root", "/sys/fs/cgroup", "the `DIR` at which the node's cgroups are mounted")
	flags.StringVar(&opts.NRISocket, "nri-socket", "/var/run/nri/nri.sock", "the runtime's NRI socket `FILE`; empty to arm containers after they start")
	flags.StringVar(&opts.Addresses.Health, "health-addr", ":9465", "serve /healthz and /readyz at `ADDR`")
	flags.StringVar(&opts.Addresses.Metrics, "metrics-addr", ":9464", "serve Prometheus metrics at `ADDR`")
	flags.StringVar(&opts.Addresses.Pprof, "pprof-addr", "", "serve Go's profiles at `ADDR`")
	flags.StringSliceVar(&opts.SandboxedRuntimes, "sandboxed-runtimes", []string{"gvisor", "runsc", "kata", "firecracker"},
		"`WORDS` that, in the name of a RuntimeClass or its handler, mean a kernel of its own")
	flags.StringVar(&opts.ClusterDomain, "cluster-domain", "cluster.local", "the `DOMAIN` that ends the names of Services")
	flags.DurationVar(&opts.Feeds.Spread, "fetch-spread", 5*time.Second, "spread the nodes' first fetches over `DURATION`, and fetch no more often")
	flags.BoolVar(&opts.Host, "host", false, "also monitor the node itself: all that runs outside pods")
	flags.StringVar(&opts.MachineID, "machine-id", "/etc/machine-id", "the `FILE` that holds the host's machine-id")
	flags.DurationVar(&opts.LearningPeriod, "learning-period", time.Hour, "learn a baseline for `DURATION`")
	flags.DurationVar(&opts.HostLearningPeriod, "host-learning-period", 0, "learn the host's for `DURATION` instead")
	addLinkLocalFlag(cmd, &opts.Feeds.AllowLinkLocal)
	flags.TextVar(&level, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error")
	addBackendFlag(cmd, &opts.FileBackends)
	alone.add(cmd)
	sensors.add(cmd)
	cmd.AddCommand(newStatusCommand(&opts.Folders), newOffCommand(&opts.Folders), newOnCommand(&opts.Folders), newUninstallCommand(&opts.Folders))
	return cmd
}

func untilSignalled(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
}

func clientConfig(kubeconfig string) (config *rest.Config, err error) {
	if kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	} else if config, err = rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
		err = errors.New("this is not a pod: give --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("find the API server: %w", err)
	}
	config.UserAgent = "sightline-agent/" + buildVersion()
	return config, nil
}

func newOffCommand(folders *agent.Folders) *cobra.Command {
	return &cobra.Command{
		Use:   "off",
		Short: "Stop enforcing and observing on this node, with or without the API server",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := folders.SwitchOff(cmd.Context()); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "Sightline is off on this node. To undo that: sightline agent on")
			return nil
		},
	}
}

func newOnCommand(folders *agent.Folders) *cobra.Command {
	return &cobra.Command{
		Use:   "on",
		Short: `Undo "agent off"`,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := folders.SwitchOn(); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "Sightline is on. A running agent covers this node again within 15 s.")
			return nil
		},
	}
}

func newUninstallCommand(folders *agent.Folders) *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the pins and all that is stored from this node, once its agent has ended",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignalled(cmd)
			defer stop()
			if err := folders.Uninstall(ctx); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "Sightline's pins and journal are removed from this node.")
			if wait {
				<-ctx.Done()
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&wait, "then-wait", false, "do not exit until signalled, as a DaemonSet's container must not")
	return cmd
}
