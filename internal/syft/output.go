package syft

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/sbom"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	cycloneDXFile = "cyclonedx.json"
	nativeFile    = "syft.json"
	maxOutput     = 512 << 20

	// The bounds of an [v1alpha1.SBOMSummary].
	maxTypes, maxText = 32, 128
)

// native is what is read of Syft's own format, which alone says what files a package owns.
type native struct {
	Artifacts []struct {
		ID, Name, Version, Type string
		Locations               []struct{ Path string }
	}
	ArtifactRelationships []struct{ Parent, Child, Type string }
	Files                 []struct {
		ID       string
		Location struct{ Path string }
	}
	Distro     struct{ PrettyName, ID, VersionID string }
	Descriptor struct{ Name, Version string }
}

func readOutput(dir string) (*sbom.Document, v1alpha1.SBOMSummary, error) {
	var outputs [2][]byte
	for i, name := range []string{cycloneDXFile, nativeFile} {
		info, err := os.Stat(filepath.Join(dir, name))
		if err == nil && info.Size() > maxOutput {
			return nil, v1alpha1.SBOMSummary{}, fmt.Errorf("%w: Syft's output has more than %d MiB", sbom.ErrTooLarge, maxOutput>>20)
		}
		if outputs[i], err = os.ReadFile(filepath.Join(dir, name)); err != nil {
			return nil, v1alpha1.SBOMSummary{}, fmt.Errorf("read Syft's output: %w", err)
		}
	}
	return parseOutput(outputs[0], outputs[1])
}

func parseOutput(cycloneDX, own []byte) (*sbom.Document, v1alpha1.SBOMSummary, error) {
	var (
		n   native
		bom struct{ BOMFormat string }
	)
	err := errors.Join(json.Unmarshal(own, &n), json.Unmarshal(cycloneDX, &bom))
	if err == nil && (bom.BOMFormat != "CycloneDX" || n.Descriptor.Name == "") {
		err = errors.New("it is not an SBOM")
	}
	if err != nil {
		return nil, v1alpha1.SBOMSummary{}, fmt.Errorf("read Syft's output: %w", err)
	}
	return &sbom.Document{CycloneDX: cycloneDX, Packages: n.packages()}, n.summary(), nil
}

// packages gives each the files that it owns. One that owns none, such as a module in a Go program or a
// library in a jar, has the files that it was found in, unless those are a database of all packages.
func (n *native) packages() []sbom.Package {
	paths, owned := map[string]string{}, map[string][]string{}
	for _, file := range n.Files {
		paths[file.ID] = file.Location.Path
	}
	for _, r := range n.ArtifactRelationships {
		if path := paths[r.Child]; r.Type == "contains" && path != "" {
			owned[r.Parent] = append(owned[r.Parent], path)
		}
	}
	packages := make([]sbom.Package, 0, len(n.Artifacts))
	for _, a := range n.Artifacts {
		files := owned[a.ID]
		if len(files) == 0 && !slices.Contains([]string{"alpm", "apk", "deb", "portage", "rpm"}, a.Type) {
			for _, location := range a.Locations {
				files = append(files, location.Path)
			}
		}
		slices.Sort(files)
		packages = append(packages, sbom.Package{ID: a.ID, Name: a.Name, Version: a.Version, Type: a.Type, Files: slices.Compact(files)})
	}
	return packages
}

func (n *native) summary() v1alpha1.SBOMSummary {
	counts := map[string]int32{}
	for _, a := range n.Artifacts {
		counts[text.Head(a.Type, maxText)]++
	}
	var types []v1alpha1.PackageCount
	for name, count := range counts {
		types = append(types, v1alpha1.PackageCount{Type: name, Count: count})
	}
	slices.SortFunc(types, func(a, b v1alpha1.PackageCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Type, b.Type))
	})
	return v1alpha1.SBOMSummary{
		Scanner:  text.Head(text.Safe(n.Descriptor.Name+" "+n.Descriptor.Version), maxText),
		OS:       text.Head(text.Safe(cmp.Or(n.Distro.PrettyName, strings.TrimSpace(n.Distro.ID+" "+n.Distro.VersionID))), maxText),
		Packages: int32(len(n.Artifacts)), Types: types[:min(len(types), maxTypes)],
	}
}
