package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

const stormFiles, stormOpens = 10_000, 200_000

func stormPaths() []string {
	paths := make([]string, stormFiles)
	for i := range paths {
		paths[i] = fmt.Sprintf("%s/storm-%d.log", scene.ReportedFolder, i)
	}
	return paths
}

func storm() (result, error) {
	paths := stormPaths()
	for i := range stormOpens {
		fd, err := unix.Open(paths[i%len(paths)], unix.O_RDONLY, 0)
		if err != nil {
			return result{}, err
		}
		unix.Close(fd)
	}
	return result{Reported: stormOpens}, nil
}

func weatherStorm(ctx context.Context, setups []setup) (figures figure.Set, _ error) {
	const table = "A storm of 200,000 reported opens over 10,000 files"
	for _, path := range stormPaths() {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, err
		}
	}
	for _, s := range setups {
		var resident, maps float64
		o, err := s.run(ctx, stormTask, func(agent int) error {
			var residentErr, mapsErr error
			resident, residentErr = scene.Resident(agent)
			maps, mapsErr = scene.AllMaps()
			return errors.Join(residentErr, mapsErr)
		})
		if err != nil {
			return nil, err
		}
		figures = figures.With(table, s.String(), "Lost", float64(o.lost), figure.Events)
		figures = figures.With(table, s.String(), "Resident", resident, figure.Mebibytes)
		figures = figures.With(table, s.String(), "BPF maps", maps, figure.Mebibytes)
	}
	return figures, nil
}
