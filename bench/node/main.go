// Command node measures the agent of a node under load, against a real API server and controller. Its containers are
// bare cgroups. It needs root and `unshare --mount --net`, and prints figures as JSON.
//
//	node -bin FOLDER [-churn DURATION] POLICIESxSUBJECTS[xLOAD]...
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
	"github.com/sightline-runtime/sightline/bench/internal/scene"
	"github.com/sightline-runtime/sightline/internal/lab"
)

type options struct {
	bin, chart, profiles string
	length, churn        time.Duration
}

// size is that of a node. A load of 1 is the steady one.
type size struct{ policies, subjects, load int }

func (s size) String() string {
	name := fmt.Sprintf("%d × %d", s.policies, s.subjects)
	if s.load != 1 {
		name += fmt.Sprintf(", %d times the load", s.load)
	}
	return name
}

func main() {
	var opts options
	flag.StringVar(&opts.bin, "bin", "", "the folder with sightline, sightline-controller and probe")
	flag.StringVar(&opts.chart, "chart", "charts/sightline", "the folder with the CRDs and the default rules")
	flag.StringVar(&opts.profiles, "profiles", "", "a folder that gets the agent's heap and CPU profiles")
	flag.DurationVar(&opts.length, "length", time.Minute, "how long to measure each size")
	flag.DurationVar(&opts.churn, "churn", 0, "replace a pod every second for so long, and follow the memory instead")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM)
	figures, err := run(ctx, opts, flag.Args())
	stop()
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(figures)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "node:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, names []string) (figures figure.Set, _ error) {
	sizes := make([]size, len(names))
	for i, name := range names {
		s := &sizes[i]
		if _, err := fmt.Sscanf(name+"x1", "%dx%dx%d", &s.policies, &s.subjects, &s.load); err != nil || s.policies < 1 || s.subjects < workers || s.load < 1 {
			return nil, fmt.Errorf("the size %q is not POLICIESxSUBJECTS[xLOAD], with at least %d subjects", name, workers)
		}
	}
	busybox, err := lab.Cached("busybox")
	if err != nil {
		return nil, err
	}
	if err := scene.Create(busybox); err != nil {
		return nil, err
	}
	if err := mountImage(opts.bin); err != nil {
		return nil, fmt.Errorf("mount the pods' image: %w", err)
	}
	peers, err := servePeers(ctx)
	if err != nil {
		return nil, err
	}
	for _, size := range sizes {
		n := &node{options: opts, size: size, peers: peers}
		if err = n.start(ctx); err == nil && opts.churn > 0 {
			err = n.followChurn(ctx, &figures)
		} else if err == nil {
			err = n.measure(ctx, &figures)
		}
		if err != nil {
			err = fmt.Errorf("%v: %w\nThe agent's log:\n%s", size, err, n.agent.Tail(10))
		}
		if err := errors.Join(err, n.stop()); err != nil {
			return nil, err
		}
	}
	return figures, nil
}
