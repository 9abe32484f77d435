package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sightline-runtime/sightline/bench/internal/figure"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	// settling is longer than a round, in which the agent takes the kernel's counts.
	settling       = 7 * time.Second
	scrapeInterval = 15 * time.Second
)

func sleep(ctx context.Context, length time.Duration) error {
	instant.Sleep(ctx, length)
	return context.Cause(ctx)
}

// account is taken while the load is paused.
type account struct {
	scrape
	made int
}

func (n *node) account(ctx context.Context, coveredSince time.Time) (a account, err error) {
	if a.made, err = n.pause(); err != nil {
		return a, err
	}
	if err := sleep(ctx, settling); err != nil {
		return a, err
	}
	if a.scrape, err = scrapeAgent(ctx); err != nil {
		return a, err
	}
	return a, errors.Join(n.checkCoverage(ctx, coveredSince), n.order())
}

// lost fails unless the agent reported the opens that were made, or owned to their loss.
func lost(before, after account) (float64, error) {
	made, found, dropped := float64(after.made-before.made), after.found-before.found, after.dropped-before.dropped
	if made == 0 || found > made || found+dropped < made {
		return 0, fmt.Errorf("of %v opens the agent reported %v, and it dropped %v events", made, found, dropped)
	}
	return dropped, nil
}

// work lets the load run, scrapes as Prometheus would, and returns the most memory that it saw.
func (n *node) work(ctx context.Context, length time.Duration, eachSecond func(context.Context) error) (most memory, _ error) {
	began := time.Now()
	for elapsed := time.Second; elapsed <= length; elapsed += time.Second {
		if err := errors.Join(sleep(ctx, time.Until(began.Add(elapsed))), eachSecond(ctx)); err != nil {
			return most, err
		}
		if elapsed%scrapeInterval != 0 && elapsed+time.Second <= length {
			continue
		}
		_, scrapeErr := scrapeAgent(ctx)
		m, err := n.memory()
		if err := errors.Join(scrapeErr, err); err != nil {
			return most, err
		}
		most = memory{max(most.resident, m.resident), max(most.anonymous, m.anonymous), max(most.maps, m.maps)}
	}
	return most, nil
}

func idle(context.Context) error { return nil }

func (n *node) measure(ctx context.Context, figures *figure.Set) error {
	before, err := n.account(ctx, time.Now())
	if err != nil {
		return err
	}
	cpuBefore, cpuErr := n.cpu()
	began := time.Now()
	most, err := n.work(ctx, n.length, idle)
	if err := errors.Join(cpuErr, err); err != nil {
		return err
	}
	cpu, cpuErr := n.cpu()
	elapsed := time.Since(began)
	writes, writesErr := n.server.Writes(began)
	allocations, heapErr := n.allocationRate(ctx)
	after, err := n.account(ctx, began)
	if err := errors.Join(cpuErr, heapErr, writesErr, err); err != nil {
		return err
	}
	dropped, err := lost(before, after)
	if err != nil {
		return err
	}
	var written float64
	for _, w := range writes {
		if w.User.Name == agentUser {
			written++
		}
	}

	add := func(column string, value float64, unit figure.Unit) {
		*figures = figures.With("The agent under load, by policies × subjects", n.String(), column, value, unit)
	}
	add("CPU", 100*(cpu-cpuBefore).Seconds()/elapsed.Seconds(), figure.Percent)
	add("Resident", most.resident, figure.Mebibytes)
	add("Anonymous", most.anonymous, figure.Mebibytes)
	add("BPF maps", most.maps, figure.Mebibytes)
	add("Allocations", allocations, figure.PerSecond)
	add("Lost", dropped, figure.Events)
	add("API writes", written/elapsed.Minutes(), figure.PerMinute)
	add("Series", after.series, figure.Series)
	return n.profile(ctx)
}

// allocationRate has a time of its own, because asking costs the agent a collection and many allocations. Those are taken off.
func (n *node) allocationRate(ctx context.Context) (float64, error) {
	first, _, firstErr := goHeap(ctx)
	before, _, beforeErr := goHeap(ctx)
	began := time.Now()
	_, workErr := n.work(ctx, scrapeInterval, idle)
	after, _, err := goHeap(ctx)
	return (after - before - (before - first)) / time.Since(began).Seconds(), errors.Join(firstErr, beforeErr, workErr, err)
}

func (n *node) profile(ctx context.Context) error {
	if n.profiles == "" {
		return nil
	}
	for name, path := range map[string]string{"heap": "heap?gc=1", "cpu": "profile?seconds=60"} {
		profile, err := get(ctx, pprofAddr, "/debug/pprof/"+path)
		if err != nil {
			return err
		}
		file := filepath.Join(n.profiles, fmt.Sprintf("%dx%dx%d.%s", n.policies, n.subjects, n.load, name))
		if err := os.WriteFile(file, profile, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// followChurn fails if the memory after the last sixth of the time is more than a tenth above that after the second.
func (n *node) followChurn(ctx context.Context, figures *figure.Set) error {
	const steps, mebibyte, slack = 6, 1 << 20, 1.1
	table := fmt.Sprintf("The agent's memory while a pod is replaced every second, at %v", n.size)
	before, err := n.account(ctx, time.Now())
	if err != nil {
		return err
	}
	var heaps, maps [steps]float64
	for step := range steps {
		most, workErr := n.work(ctx, n.churn/steps, n.replacePod)
		_, live, err := goHeap(ctx)
		if err := errors.Join(workErr, err); err != nil {
			return err
		}
		row := fmt.Sprint("after ", n.churn/steps*time.Duration(step+1))
		heaps[step], maps[step] = live/mebibyte, most.maps
		*figures = figures.With(table, row, "Resident", most.resident, figure.Mebibytes)
		*figures = figures.With(table, row, "Live heap", heaps[step], figure.Mebibytes)
		*figures = figures.With(table, row, "BPF maps", most.maps, figure.Mebibytes)
	}
	if err := n.awaitCoverage(ctx); err != nil {
		return err
	}
	after, err := n.account(ctx, time.Now())
	if err != nil {
		return err
	}
	if dropped, err := lost(before, after); err != nil || dropped > 0 {
		return errors.Join(fmt.Errorf("%v events were lost", dropped), err)
	}
	if heaps[steps-1] > slack*heaps[1] || maps[steps-1] > slack*maps[1] {
		return fmt.Errorf("the memory grows: the heap had %.1f MiB, and the maps %.1f", heaps, maps)
	}
	return nil
}
