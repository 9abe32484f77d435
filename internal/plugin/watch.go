package plugin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/instant"
)

const (
	// The status is judged this often even if no object changes, since silence is news too.
	minPause = 2 * time.Second
	maxPause = 30 * time.Second
	// settle lets one watch catch up with another before a change is believed.
	settle = 300 * time.Millisecond
)

// Watch prints the status, and prints it again whenever it changes. An error is one more status. When
// ctx ends, it returns the last verdict.
func (p Plugin) Watch(ctx context.Context) (Verdict, error) {
	w := &watcher{Plugin: p}
	defer w.forget()
	verdict, shown := CouldNotTell, ""
	for pause := time.Duration(0); instant.Sleep(ctx, pause); {
		began := time.Now()
		now, substance := w.look(ctx)
		// However large the cluster or slow its API server, most of the time is spent waiting.
		pause = min(max(minPause, 4*time.Since(began)), maxPause)
		if shown != "" && substance != shown && instant.Sleep(ctx, settle) {
			now, substance = w.look(ctx)
		}
		if substance == shown || ctx.Err() != nil {
			continue
		}
		if p.Format != JSON && p.Format != YAML {
			fmt.Fprintf(p.Stdout, "--- %s\n", attest.Clock(now.header().Time))
		}
		var err error
		if verdict, err = p.write(now); err != nil {
			return verdict, err
		}
		shown = substance
	}
	return verdict, nil
}

type watcher struct {
	Plugin
	// inventory is of the installation at place.
	inventory *apiread.Inventory
	place     string
}

// look returns the status, and a string that changes with it but not with time alone.
func (w *watcher) look(ctx context.Context) (answer, string) {
	s, err := w.status(ctx, func(i apiread.Installation) *apiread.Inventory {
		if place := i.Namespace + "/" + i.DaemonSet; place != w.place {
			w.forget()
			w.place, w.inventory = place, w.Client.Inventory(i, apiread.Scope{Namespace: w.Namespace})
			w.inventory.Follow()
		}
		return w.inventory
	})
	if err != nil {
		// A watch may have missed what happened while the server was out of reach.
		w.forget()
		return newHeader(CouldNotTell, err.Error(), w.Client.Now()), err.Error()
	}
	var substance strings.Builder
	fmt.Fprint(&substance, s.Verdict, s.Summary, s.Counts, s.Policies, s.Rules, s.Sensors)
	for _, node := range s.Nodes {
		node.Since = time.Time{}
		fmt.Fprint(&substance, node)
	}
	for _, pod := range s.UncoveredPods {
		pod.Since = time.Time{}
		fmt.Fprint(&substance, pod)
	}
	return s, substance.String()
}

func (w *watcher) forget() {
	if w.inventory != nil {
		w.inventory.Close()
	}
	w.inventory, w.place = nil, ""
}
