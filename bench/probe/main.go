// Command probe is the workload of the benchmark, and runs it under each agent in turn. It prints figures as JSON.
//
//	probe [-agent FILE] [-busybox FILE] instructions|wall|storm|job SETUP...
//
// It starts copies of itself as "subject", and bench/node starts them as "load".
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

func main() {
	agent := flag.String("agent", "/sightline", "the program to measure")
	busybox := flag.String("busybox", "/bin/busybox", "a static one")
	flag.Parse()

	var err error
	switch args := flag.Args(); {
	case len(args) < 2:
		err = errors.New("want a part and its setups")
	case args[0] == "subject":
		err = beSubject(args[1], args[2:])
	case args[0] == "load":
		err = makeLoad(context.Background(), args[1:])
	default:
		err = drive(context.Background(), *agent, *busybox, args[0], args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
}

func drive(ctx context.Context, agent, busybox, name string, names []string) error {
	part, ok := map[string]func(context.Context, []setup) (figure.Set, error){
		"instructions": countInstructions, "wall": timeOperations, "storm": weatherStorm, "job": countJob,
	}[name]
	if !ok {
		return fmt.Errorf("there is no part %q", name)
	}
	var setups []setup
	for _, name := range names {
		s, err := parseSetup(agent, name)
		if err != nil {
			return err
		}
		setups = append(setups, s)
	}
	if err := scene.Create(busybox); err != nil {
		return err
	}
	figures, err := part(ctx, setups)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}
