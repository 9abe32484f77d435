//go:build cluster

package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

// The cluster's network is its own, so these ports are free.
const (
	prometheusAddress   = "127.0.0.1:9090"
	alertmanagerAddress = "127.0.0.1:9093"
)

// podMonitor is what the test reads of one. It stands in for the Prometheus Operator.
type podMonitor struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct {
			Port, Interval string
			HonorLabels    bool
			Relabelings    []map[string]string
		}
	}
}

func (p podMonitor) scrapeConfig(t *testing.T, route string) string {
	must(t, equal("the number of endpoints", len(p.Spec.PodMetricsEndpoints), 1))
	e := p.Spec.PodMetricsEndpoints[0]
	relabelings, err := json.Marshal(e.Relabelings)
	must(t, err)
	return fmt.Sprintf("{job_name: %s, scrape_interval: %s, honor_labels: %t, relabel_configs: %s, file_sd_configs: [{files: [%[1]s.json]}]}",
		route, e.Interval, e.HonorLabels, strings.ReplaceAll(string(relabelings), "targetLabel", "target_label"))
}

// discover writes the targets to a file.
func (p podMonitor) discover(ctx context.Context, reader client.Reader, file string) error {
	selector, err := metav1.LabelSelectorAsSelector(&p.Spec.Selector)
	if err != nil {
		return err
	}
	var list corev1.PodList
	if err := reader.List(ctx, &list, client.InNamespace(p.Metadata.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return err
	}
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	groups := []group{}
	for _, pod := range list.Items {
		c := pod.Spec.Containers[0]
		for _, port := range c.Ports {
			if port.Name == p.Spec.PodMetricsEndpoints[0].Port && pod.Status.PodIP != "" {
				groups = append(groups, group{
					[]string{net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))},
					map[string]string{"namespace": pod.Namespace, "pod": pod.Name, "container": c.Name},
				})
			}
		}
	}
	content, err := json.Marshal(groups)
	if old, _ := os.ReadFile(file); err != nil || slices.Equal(old, content) {
		return err
	}
	return errors.Join(os.WriteFile(file+".new", content, 0o644), os.Rename(file+".new", file))
}

// startServer runs a tool in the cluster's network until the test ends.
func (s *site) startServer(t *testing.T, dir, tool, address string, args ...string) {
	server := daemon.Daemon{Dir: dir, Name: tool}
	must(t, s.StartDaemon(server, tool, append(args, "--web.listen-address="+address)...))
	t.Cleanup(func() { must(t, server.Stop()) })
	ctx, cancel := lasting(t, patience)
	defer cancel()
	must(t, server.Await(ctx, func(context.Context) error {
		_, err := endpoint{s.web, address}.get(t, "/-/ready")
		return err
	}))
}

// startPrometheus gives it what the chart's PodMonitor and PrometheusRule ask for. Each route has a podMonitor.target.
func (m *monitored) startPrometheus(t *testing.T, targets map[string]string) prometheus {
	dir := t.TempDir()
	var rule struct{ Spec json.RawMessage }
	must(t, yaml.Unmarshal(m.render(t, "prometheus-rule.yaml", "prometheusRule.enabled=true"), &rule))
	must(t, os.WriteFile(filepath.Join(dir, "rules.json"), rule.Spec, 0o644))

	var jobs []string
	for route, target := range targets {
		var monitor podMonitor
		must(t, yaml.Unmarshal(m.render(t, "pod-monitor.yaml", "podMonitor.enabled=true", "podMonitor.target="+target, "telemetry.clusterName="+route), &monitor))
		jobs = append(jobs, monitor.scrapeConfig(t, route))
		repeat(t, time.Second, func(ctx context.Context) error {
			return monitor.discover(ctx, m.api, filepath.Join(dir, route+".json"))
		})
	}
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil,
		"{rule_files: [rules.json], alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}, scrape_configs: [%s]}",
		alertmanagerAddress, strings.Join(jobs, ", ")), 0o644))
	m.startServer(t, dir, "prometheus", prometheusAddress, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--enable-feature=exemplar-storage")

	connection, err := api.NewClient(api.Config{Address: (&url.URL{Scheme: "http", Host: prometheusAddress}).String(), Client: m.web})
	must(t, err)
	return prometheus{promv1.NewAPI(connection)}
}

// repeat calls do in the background until the test ends.
func repeat(t *testing.T, interval time.Duration, do func(context.Context) error) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(interval) {
			if err := do(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	}()
}

type prometheus struct{ promv1.API }

func (p prometheus) query(t *testing.T, at time.Time, format string, args ...any) model.Vector {
	t.Helper()
	query := fmt.Sprintf(format, args...)
	result, _, _, err := p.Query(t.Context(), query, at)
	vector, ok := result.(model.Vector)
	if !ok {
		t.Fatalf("%s: %v, %v", query, result, err)
	}
	return vector
}

// value returns the only sample of a query.
func (p prometheus) value(t *testing.T, at time.Time, format string, args ...any) float64 {
	t.Helper()
	vector := p.query(t, at, format, args...)
	if len(vector) != 1 {
		t.Fatalf("%s gives %v, want one sample", fmt.Sprintf(format, args...), vector)
	}
	return float64(vector[0].Value)
}

// has returns a check that a query finds something now.
func (p prometheus) has(t *testing.T, format string, args ...any) func() error {
	return func() error {
		return equal("whether there is any "+fmt.Sprintf(format, args...), len(p.query(t, time.Now(), format, args...)) > 0, true)
	}
}

func (p prometheus) await(t *testing.T, format string, args ...any) {
	t.Helper()
	await(t, patience, "Prometheus", p.has(t, format, args...))
}

// seen returns the series that have ever matched a selector.
func (p prometheus) seen(t *testing.T, selector string) []model.LabelSet {
	t.Helper()
	series, _, _, err := p.Series(t.Context(), []string{selector}, time.Time{}, time.Time{})
	must(t, err)
	return series
}

// history tells when each alert was pending or firing.
func (p prometheus) history(t *testing.T, after time.Time) string {
	ctx, cancel := lasting(t, time.Minute)
	defer cancel()
	result, _, _, err := p.QueryRange(ctx, "ALERTS", promv1.Range{Start: after, End: time.Now(), Step: 2 * time.Second})
	matrix, ok := result.(model.Matrix)
	if !ok {
		return fmt.Sprint(err)
	}
	lines := map[string]bool{}
	for _, series := range matrix {
		first := series.Values[0].Timestamp
		for i, sample := range series.Values {
			if last := i+1 == len(series.Values); last || series.Values[i+1].Timestamp.Sub(sample.Timestamp) > 3*time.Second {
				lines[fmt.Sprintln(first.Time().UTC().Format(time.TimeOnly), sample.Timestamp.Sub(first), series.Metric)] = true
				first = series.Values[min(i+1, len(series.Values)-1)].Timestamp
			}
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(lines)), "")
}
