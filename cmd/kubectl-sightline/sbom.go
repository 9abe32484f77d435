package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sightline-runtime/sightline/internal/plugin"
)

func (in *invocation) sbomsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "sboms",
		Short:   "List the images' SBOMs, and say why any is not complete",
		Example: "  kubectl sightline sboms\n  kubectl sightline sboms -n payments -o wide",
		Args:    cobra.NoArgs,
		RunE: in.run(wholeCluster, func(cmd *cobra.Command, _ []string) (plugin.Verdict, error) {
			return in.plugin.SBOMs(cmd.Context())
		}),
	}
}

func (in *invocation) sbomCommand() *cobra.Command {
	var options plugin.SBOMOptions
	cmd := &cobra.Command{
		Use:   "sbom (POD | --image IMAGE)",
		Short: "Print the CycloneDX SBOM of a running image",
		Long: "Print the CycloneDX SBOM of an image, with a mark on each package that a Completed baseline shows to be\n" +
			"in use. The exit status is 1 if the image is too large or its scan failed, and 2 if it has yet to be scanned.",
		Example: "  kubectl sightline sbom -n payments api-0 > api.cdx.json\n  kubectl sightline sbom --image example.com/api:1.4 --packages",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1) == (options.Image != "") || options.Image != "" && options.Container != "" {
				return errors.New("sbom takes one pod, as NAME or NAMESPACE/NAME, or else --image")
			}
			return nil
		},
		RunE: in.run(contextNamespace, func(cmd *cobra.Command, args []string) (plugin.Verdict, error) {
			if options.Stderr = cmd.ErrOrStderr(); len(args) > 0 {
				options.Pod = args[0]
			}
			return in.plugin.SBOM(cmd.Context(), options)
		}),
	}
	cmd.Flags().StringVarP(&options.Container, "container", "c", "", "The container, if the pod has several")
	cmd.Flags().StringVar(&options.Image, "image", "", "An image as a pod named it, its digest, or the name of its ImageSBOM")
	cmd.Flags().BoolVar(&options.Packages, "packages", false, "List the packages, and which are in use")
	return cmd
}
