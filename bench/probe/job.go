package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
)

// A build of small files that include much has many opens and execs for its work, so it is a hard case.
const (
	jobFolder = "/srv/app/src"
	jobUnits  = 10
	jobUnit   = `#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int order(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

int list(char **names, size_t count)
{
	qsort(names, count, sizeof(*names), order);
	for (size_t i = 0; i < count; i++) {
		struct stat info;
		if (stat(names[i], &info) || printf("%s %lld\n", names[i], (long long)info.st_size) < 0)
			return -1;
	}
	return 0;
}
`
)

// compile's cost is all that the guest's one CPU does meanwhile, so the agent's own work is part of it.
func compile() (result, error) {
	began := time.Now()
	for i := range jobUnits {
		gcc := exec.Command("/usr/bin/gcc", "-O2", "-c", "-o", fmt.Sprintf("%s/unit%d.o", jobFolder, i), jobFolder+"/unit.c")
		if output, err := gcc.CombinedOutput(); err != nil {
			return result{}, fmt.Errorf("gcc: %w\n%s", err, output)
		}
	}
	return result{Costs: map[string]float64{jobTask: float64(time.Since(began))}}, nil
}

func countJob(ctx context.Context, setups []setup) (figures figure.Set, _ error) {
	const table = "Ten compilations with gcc"
	if err := errors.Join(os.MkdirAll(jobFolder, 0o755), os.WriteFile(jobFolder+"/unit.c", []byte(jobUnit), 0o644)); err != nil {
		return nil, err
	}
	_, warmErr := compile()
	bare, err := compile()
	if err := errors.Join(warmErr, err); err != nil {
		return nil, err
	}
	figures = figures.With(table, "no agent", "Instructions", bare.Costs[jobTask], figure.Instructions)
	for _, s := range setups {
		o, err := s.run(ctx, jobTask, func(int) error { return nil })
		if err != nil {
			return nil, err
		}
		figures = figures.With(table, s.String(), "Instructions", o.Costs[jobTask], figure.Instructions)
		figures = figures.With(table, s.String(), "Added", 100*(o.Costs[jobTask]/bare.Costs[jobTask]-1), figure.Percent)
	}
	return figures, nil
}
