package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
)

// Addresses gives health, metrics and profiles a port each. An empty one is not served.
type Addresses struct{ Health, Metrics, Pprof string }

// Daemon is what a long-lived program serves.
type Daemon struct {
	// Live and Ready answer the probes.
	Live, Ready func() error
	Metrics     http.Handler
	Log         *slog.Logger
}

// Start serves until stop is called.
func (d Daemon) Start(ctx context.Context, at Addresses) (stop func() error, _ error) {
	health, metrics, profiles := http.NewServeMux(), http.NewServeMux(), http.NewServeMux()
	health.Handle("GET /healthz", probe(d.Live))
	health.Handle("GET /readyz", probe(d.Ready))
	metrics.Handle("GET /metrics", d.Metrics)
	profiles.HandleFunc("GET /debug/pprof/", pprof.Index)
	profiles.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	profiles.HandleFunc("GET /debug/pprof/trace", pprof.Trace)

	var servers []*Server
	stop = func() error {
		var errs []error
		for _, server := range servers {
			errs = append(errs, server.Stop())
		}
		return errors.Join(errs...)
	}
	for _, s := range []struct {
		name, address string
		mux           *http.ServeMux
	}{{"health", at.Health, health}, {"metrics", at.Metrics, metrics}, {"profiles", at.Pprof, profiles}} {
		if s.address == "" {
			continue
		}
		server, err := Start(ctx, s.address, s.mux)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("serve %s: %w", s.name, err), stop())
		}
		d.Log.Info("serving", "what", s.name, "address", server.String())
		servers = append(servers, server)
	}
	return stop, nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
