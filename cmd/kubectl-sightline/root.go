package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as in kubectl
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/plugin"
	"github.com/sightline-runtime/sightline/internal/text"
)

// invocation holds the flags that all commands share, and the outcome.
type invocation struct {
	rules         *clientcmd.ClientConfigLoadingRules
	overrides     clientcmd.ConfigOverrides
	allNamespaces bool
	output        string

	plugin  plugin.Plugin
	verdict plugin.Verdict
}

// execute returns the exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	in := &invocation{rules: clientcmd.NewDefaultClientConfigLoadingRules(), verdict: plugin.Covered}
	in.plugin = plugin.Plugin{Stdout: stdout, Version: buildVersion()}
	root := in.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return in.verdict.ExitStatus()
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w; the chart's ClusterRole sightline-viewer grants what is needed", err)
	}
	fmt.Fprintln(stderr, "kubectl-sightline:", text.Lines(errors.Join(err, in.plugin.Fail(err)).Error()))
	return plugin.CouldNotTell.ExitStatus()
}

func (in *invocation) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-sightline",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl sightline"},
		Long: "Tell what Sightline covers in a cluster, what it does not, since when and why.\n\n" +
			"Exit status: 0 covered, 1 gap, 2 could not tell.",
		Version:       in.plugin.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		// Status 0 means covered, so a script that lost its command must not get it.
		RunE: func(cmd *cobra.Command, _ []string) error {
			in.verdict = plugin.CouldNotTell
			return cmd.Help()
		},
	}
	root.SetVersionTemplate("kubectl-sightline {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})

	flags := root.PersistentFlags()
	flags.StringVar(&in.rules.ExplicitPath, "kubeconfig", "", "Path to the kubeconfig file")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.Timeout.Description = "How long to wait for one request; 0 means 30s"
	clientcmd.BindOverrideFlags(&in.overrides, flags, names)
	flags.BoolVarP(&in.allNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	flags.StringVarP(&in.output, "output", "o", "", "Output format: json, yaml or wide; for attest, also html")

	root.AddCommand(in.statusCommand(), in.whyCommand(), in.gapsCommand(), in.attestCommand(), in.bundleCommand(), in.versionCommand())
	root.AddCommand(in.baselinesCommand(), in.learnCommand(), in.generateCommand(), in.diffCommand(), in.sbomsCommand(), in.sbomCommand())
	return root
}

// scope is what a command looks at with neither -n nor -A.
type scope bool

const (
	wholeCluster     scope = false
	contextNamespace scope = true
)

// run makes a command's RunE, which connects before it asks.
func (in *invocation) run(fallback scope, ask func(cmd *cobra.Command, args []string) (plugin.Verdict, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		formats := []string{"json", "yaml", "wide"}
		if cmd.Name() == "attest" {
			formats = append(formats, "html")
		}
		if in.output != "" && in.output != "text" && !slices.Contains(formats, in.output) {
			return fmt.Errorf("%s has no output format %q: use %s; see %s --help", cmd.Name(), in.output, strings.Join(formats, ", "), cmd.CommandPath())
		}
		in.plugin.Format = plugin.Format(in.output)
		if err := in.connect(fallback, cmd.ErrOrStderr()); err != nil {
			return err
		}
		in.verdict, err = ask(cmd, args)
		return err
	}
}

func (in *invocation) connect(fallback scope, stderr io.Writer) error {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(in.rules, &in.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster is configured: set KUBECONFIG, or give --kubeconfig")
	} else if err != nil {
		return fmt.Errorf("read kubeconfig: %w", err)
	}
	namespace, explicit, err := loader.Namespace()
	if err != nil {
		return fmt.Errorf("read kubeconfig: %w", err)
	}
	if !in.allNamespaces && (explicit || fallback == contextNamespace) {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%q is not the name of a namespace", namespace)
		}
		in.plugin.Namespace = namespace
	}

	in.plugin.Cluster = config.Host
	if raw, err := loader.RawConfig(); err == nil && in.overrides.ClusterInfo.Server == "" {
		if current := raw.Contexts[cmp.Or(in.overrides.CurrentContext, raw.CurrentContext)]; current != nil {
			in.plugin.Cluster = cmp.Or(in.overrides.Context.Cluster, current.Cluster)
		}
	}
	config.UserAgent = "kubectl-sightline/" + in.plugin.Version
	config.WarningHandler = rest.NewWarningWriter(stderr, rest.WarningWriterOptions{Deduplicate: true})
	in.plugin.Client, err = apiread.New(config)
	return err
}
