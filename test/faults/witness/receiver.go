// Package witness takes down what the product and the workload say, from their outputs alone.
package witness

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
)

const (
	// Host is the subject of a finding that names no pod.
	Host = "host"
	// Burst is in the targets of a storm. What comes before it differs for each operation, and what follows is their key.
	Burst = ".burst."
)

// endpoint is a server that can be made to fail.
type endpoint struct{ down, hung atomic.Bool }

// Receiver is the destination of an http sink, at /findings, and stands in for a Collector on every other path.
type Receiver struct {
	sink, collector endpoint

	mu       sync.Mutex
	seen     map[string]bool
	findings []checker.Finding
	// records and counted are by node.
	records, counted map[string]int
}

// NewReceiver returns one that has had nothing.
func NewReceiver() *Receiver {
	return &Receiver{seen: map[string]bool{}, records: map[string]int{}, counted: map[string]int{}}
}

// Kinds returns the faults of the receiver.
func (r *Receiver) Kinds() []schedule.Kind {
	kind := func(name, group string, shows bool, flag *atomic.Bool) schedule.Kind {
		set := func(value bool) schedule.Action {
			return func(context.Context, schedule.Target) error {
				flag.Store(value)
				return nil
			}
		}
		return schedule.Kind{
			Name: name, Group: group, Scope: schedule.Cluster, Traits: checker.Traits{Shows: shows},
			Hold: 40 * time.Second, Inject: set(true), Heal: set(false),
		}
	}
	return []schedule.Kind{
		kind("sink-down", "sink", true, &r.sink.down),
		kind("sink-hung", "sink", true, &r.sink.hung),
		kind("collector-down", "", false, &r.collector.down),
	}
}

// admit ends the connection of a request that comes while the endpoint is down, and holds one while it hangs.
func (e *endpoint) admit(ctx context.Context) {
	for e.hung.Load() && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	if e.down.Load() || ctx.Err() != nil {
		panic(http.ErrAbortHandler)
	}
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if request.URL.Path != "/findings" {
		r.collector.admit(request.Context())
		return
	}
	r.sink.admit(request.Context())
	var records []struct {
		ID, Node, Pod, Behavior, Target string
		Count                           int
	}
	if err = cmp.Or(err, json.Unmarshal(body, &records)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range records {
		if r.seen[record.ID] {
			continue // delivery is at least once
		}
		r.seen[record.ID] = true
		r.records[record.Node]++
		r.counted[record.Node] += record.Count
		key := checker.Key{Subject: cmp.Or(record.Pod, Host), Behavior: record.Behavior, Target: record.Target}
		if _, shared, ok := strings.Cut(key.Target, Burst); ok {
			key.Target = shared
		}
		if last := len(r.findings) - 1; last >= 0 && r.findings[last].Key == key {
			r.findings[last].Count += record.Count
		} else {
			r.findings = append(r.findings, checker.Finding{Key: key, Count: record.Count})
		}
	}
}

// Take returns the findings that have come since its last call.
func (r *Receiver) Take() (findings []checker.Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	findings, r.findings = r.findings, nil
	return findings
}
