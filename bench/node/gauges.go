package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

func get(ctx context.Context, address, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

// number finds one that a text gives after its name, at the start of a line.
func number(text []byte, name string) (float64, error) {
	found := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + `\s*(\d+)`).FindSubmatch(text)
	if found == nil {
		return 0, fmt.Errorf("%q is not given", name)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}

// scrape is what the agent's metrics say.
type scrape struct{ series, found, dropped float64 }

func scrapeAgent(ctx context.Context) (s scrape, _ error) {
	text, err := get(ctx, metricsAddr, "/metrics")
	if err != nil {
		return s, err
	}
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]), 64)
		if err != nil {
			return s, err
		}
		s.series++
		switch name, labels, _ := strings.Cut(line, "{"); {
		case name == "sightline_findings_total" && strings.Contains(labels, `policy="`+scene.Monitor+`"`):
			s.found += value
		case name == "sightline_events_dropped_total" || name == "sightline_sink_dropped_total":
			s.dropped += value
		}
	}
	return s, nil
}

// goHeap returns how many allocations the agent has made, and the bytes that it holds after a collection.
func goHeap(ctx context.Context) (allocations, live float64, _ error) {
	text, err := get(ctx, pprofAddr, "/debug/pprof/heap?debug=1&gc=1")
	if err != nil {
		return 0, 0, err
	}
	allocations, allocationsErr := number(text, "# Mallocs =")
	live, err = number(text, "# HeapAlloc =")
	return allocations, live, errors.Join(allocationsErr, err)
}

// cpu is the time that the agent and its canary have run.
func (n *node) cpu() (time.Duration, error) {
	text, err := os.ReadFile(filepath.Join(string(n.agentCgroup()), "cpu.stat"))
	if err != nil {
		return 0, err
	}
	microseconds, err := number(text, "usage_usec")
	return time.Duration(microseconds) * time.Microsecond, err
}

// memory is in MiB.
type memory struct {
	// resident is the agent's, and anonymous is what it and its canary have that no file backs.
	resident, anonymous, maps float64
}

func (n *node) memory() (m memory, _ error) {
	const kibibyte, mebibyte = 1 << 10, 1 << 20
	pids, err := n.agentCgroup().Processes()
	if err != nil || len(pids) != 1 {
		return m, errors.Join(fmt.Errorf("the agent's cgroup has the processes %v", pids), err)
	}
	agent := pids[0]
	if m.resident, err = scene.Resident(agent); err != nil {
		return m, err
	}
	if pids, err = n.agentCgroup().AllProcesses(); err != nil {
		return m, err
	}
	for _, pid := range pids {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // the canary's children come and go
		size, _ := number(text, "RssAnon:")
		m.anonymous += size / kibibyte
	}
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", agent))
	sizes := map[float64]float64{}
	for _, descriptor := range descriptors {
		text, _ := os.ReadFile(descriptor) // that of a map stays open
		if id, err := number(text, "map_id:"); err == nil {
			sizes[id], _ = number(text, "memlock:")
		}
	}
	for _, size := range sizes {
		m.maps += size / mebibyte
	}
	if m.maps == 0 {
		return m, errors.Join(errors.New("the agent has no maps"), err)
	}
	return m, nil
}
