package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
	"github.com/sightline-runtime/sightline/internal/lab"
)

const (
	partTimeout = time.Hour
	// releaseTags are those of the Makefile.
	releaseTags = "grpcnotrace,nri_no_wasm"
)

// rig has the programs of one tree, and those of the harness.
type rig struct {
	settings
	// root is the harness's module, and tree the product's. out gets the results.
	root, tree, bin, out string
}

// measure stops at the first part that fails, and returns the figures so far.
func measure(ctx context.Context, s settings, root, tree, out string) (all figure.Set, _ error) {
	bin, err := os.MkdirTemp("", "sightline-bench")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(bin) }() // nothing rests on it
	r := rig{s, root, tree, bin, out}
	var parts []func(context.Context) (figure.Set, error)
	names := strings.Split(s.parts, ",")
	for _, name := range names {
		part, ok := r.parts()[name]
		if !ok {
			return nil, fmt.Errorf("there is no part %q", name)
		}
		parts = append(parts, part)
	}
	if err := errors.Join(r.build(ctx, tree, "./cmd/sightline"), r.build(ctx, root, "./bench/probe")); err != nil {
		return nil, err
	}
	for i, part := range parts {
		ctx, cancel := context.WithTimeout(ctx, partTimeout)
		figures, err := part(ctx)
		cancel()
		if err := cmp.Or(err, figures.Check()); err != nil {
			return all, fmt.Errorf("%s: %w", names[i], err)
		}
		all = append(all, figures...)
	}
	return all, nil
}

func (r rig) parts() map[string]func(context.Context) (figure.Set, error) {
	const tracepoints = "tracepoint:1:monitor,tracepoint:1"
	return map[string]func(context.Context) (figure.Set, error){
		"instructions": r.inGuest("instructions", "lsm:1,lsm:100,lsm:1:names,fmod-ret:1,fmod-ret:100,"+tracepoints),
		"storm":        r.inGuest("storm", "lsm:1,fmod-ret:1,tracepoint:1:monitor"),
		"job":          r.inGuest("job", "lsm:100,fmod-ret:100,"+tracepoints),
		"go":           r.goBenchmarks,
		"wall": func(ctx context.Context) (figure.Set, error) {
			busybox, err := lab.Cached("busybox")
			if err != nil {
				return nil, err
			}
			return r.here(ctx, cmp.Or(r.setups, tracepoints), "probe", "-agent", r.bin+"/sightline", "-busybox", busybox, "wall")
		},
		"load":  r.onNode("1x10,1x110,1x500,10x10,10x110,10x500,100x10,100x110,100x500,50x110,50x110x10"),
		"churn": r.onNode("50x110", "-churn=30m"),
	}
}

func (r rig) inGuest(part, setups string) func(context.Context) (figure.Set, error) {
	return func(ctx context.Context) (figure.Set, error) {
		guest := lab.Guest{
			Kernel: r.kernel, Cmdline: "norandmaps", ICount: true,
			Files: map[string]string{"/sightline": r.bin + "/sightline", "/probe": r.bin + "/probe"},
		}
		argv := append([]string{"/probe", part}, strings.Split(cmp.Or(r.setups, setups), ",")...)
		if r.peer != "" {
			guest.Files["/peer"], argv = r.peer, append(argv, "peer")
		}
		if part == "job" {
			if err := addCompiler(ctx, &guest); err != nil {
				return nil, err
			}
		}
		var output bytes.Buffer
		status, err := guest.Run(ctx, &output, argv...)
		if err == nil && status != 0 {
			err = fmt.Errorf("the probe exited with %d", status)
		}
		if err != nil {
			return nil, fmt.Errorf("%w\n%s", err, &output)
		}
		return decode(output.Bytes())
	}
}

func addCompiler(ctx context.Context, guest *lab.Guest) error {
	compiler, err := command(ctx, ".", "gcc", "-print-prog-name=cc1")
	if err != nil {
		return err
	}
	cc1 := strings.TrimSpace(string(compiler))
	headers := filepath.Join(filepath.Dir(cc1), "include")
	guest.Programs = []string{"/usr/bin/gcc", "/usr/bin/as", cc1}
	guest.Files["/usr/include"], guest.Files[headers] = "/usr/include", headers
	return nil
}

func (r rig) onNode(sizes string, flags ...string) func(context.Context) (figure.Set, error) {
	return func(ctx context.Context) (figure.Set, error) {
		if err := errors.Join(r.build(ctx, r.tree, "./cmd/sightline-controller"), r.build(ctx, r.root, "./bench/node")); err != nil {
			return nil, err
		}
		chart, err := filepath.Abs(filepath.Join(r.tree, "charts/sightline"))
		if err != nil {
			return nil, err
		}
		return r.here(ctx, cmp.Or(r.sizes, sizes), "node", append(flags, "-bin", r.bin, "-chart", chart)...)
	}
}

// here runs one of the harness's programs on this machine's kernel, with a list as its last arguments.
func (r rig) here(ctx context.Context, list, program string, args ...string) (figure.Set, error) {
	args = append([]string{"unshare", "--mount", "--net", filepath.Join(r.bin, program)}, args...)
	output, err := command(ctx, r.root, "scripts/as-root.sh", append(args, strings.Split(list, ",")...)...)
	if err != nil {
		return nil, err
	}
	return decode(output)
}

func decode(output []byte) (figures figure.Set, _ error) {
	if err := json.Unmarshal(output, &figures); err != nil {
		return nil, fmt.Errorf("no figures: %w\n%s", err, output)
	}
	return figures, nil
}

func (r rig) build(ctx context.Context, tree, program string) error {
	_, err := command(ctx, tree, "go", "build", "-trimpath", "-buildvcs=false", "-tags="+releaseTags, "-ldflags=-s -w", "-o", r.bin+"/", program)
	return err
}

// checkOut returns a new folder with the files of a revision.
func checkOut(ctx context.Context, revision string) (string, error) {
	tree, err := os.MkdirTemp("", "sightline-base")
	if err != nil {
		return "", err
	}
	const unpack = `git archive --end-of-options "$0" | tar -x -C "$1"`
	if _, err := command(ctx, ".", "bash", "-o", "pipefail", "-c", unpack, revision, tree); err != nil {
		return "", errors.Join(fmt.Errorf("check out %s: %w", revision, err), os.RemoveAll(tree))
	}
	return tree, nil
}

// command returns a program's standard output. It is interrupted rather than killed, so that it can clean up.
func command(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0"), &stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, time.Minute
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", program, err, output, &stderr)
	}
	return output, nil
}
