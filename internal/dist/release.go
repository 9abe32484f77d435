package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// release writes the chart, an image for the Linux platforms, an archive of the programs for each
// platform, and the checksums of those in the format of sha256sum.
func (p packer) release(c chart, platforms []platform) error {
	linux := slices.DeleteFunc(slices.Clone(platforms), func(target platform) bool { return target.os != "linux" })
	prefix := "sightline_" + c.AppVersion + "_"
	files := map[string]func(io.Writer) error{
		c.fileName():         c.writePackage,
		prefix + "image.tar": func(w io.Writer) error { return p.writeImage(w, c.AppVersion, linux) },
	}
	for _, target := range platforms {
		extension, pack := ".tar.gz", writeTarGzip
		if target.os == "windows" {
			extension, pack = ".zip", writeZip
		}
		files[prefix+target.String()+extension] = func(w io.Writer) error {
			entries, err := p.programs(target)
			if err != nil {
				return err
			}
			return pack(w, entries)
		}
	}

	var checksums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sum := sha256.New()
		if err := p.write(name, func(w io.Writer) error { return files[name](io.MultiWriter(w, sum)) }); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sum.Sum(nil), name)
	}
	return p.write("checksums.txt", func(w io.Writer) error {
		_, err := w.Write(checksums)
		return err
	})
}

// programs returns the licence, the programs that run on a platform and, for Linux, what a standalone host needs.
func (p packer) programs(target platform) ([]entry, error) {
	names := []string{"kubectl-sightline"}
	switch target.os {
	case "linux":
		names = append(names, "sightline", "sightline-controller")
	case "windows":
		names[0] += ".exe"
	}
	licence, err := readEntry("LICENSE", dataMode, p.source, "LICENSE")
	if err != nil {
		return nil, err
	}
	entries := []entry{licence}
	if target.os == "linux" {
		unit, unitErr := readEntry("sightline.service", dataMode, p.source, "packaging", "sightline.service")
		rules, rulesErr := readEntry("host-rules.yaml", dataMode, p.source, "charts", "sightline", "rules", "host.yaml")
		if err := errors.Join(unitErr, rulesErr); err != nil {
			return nil, err
		}
		entries = append(entries, unit, rules)
	}
	for _, name := range names {
		program, err := readEntry(name, programMode, p.bin, target.String(), name)
		if err != nil {
			return nil, err
		}
		entries = append(entries, program)
	}
	return entries, nil
}
