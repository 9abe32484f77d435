//go:build apiserver || soak

package scale

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

// pager is a real Prometheus with the chart's rules, and a real Alertmanager with the committed routes.
type pager struct {
	*cluster
	prometheus promv1.API
	// causes names the alerts of the failures so far, which may go on firing after they are over.
	causes []string

	mu    sync.Mutex
	pages []page
	// groups holds those that have paged. What follows for one, as nodes join it, updates that page.
	groups map[string]bool
}

// page is the first notification of a group.
type page struct {
	GroupKey string
	Alerts   []struct{ Labels map[string]string }
}

// startPager leaves every delay as it is shipped, unless it is hasty.
func (c *cluster) startPager(hasty bool) *pager {
	p := &pager{cluster: c, groups: map[string]bool{}}
	webhook := httptest.NewServer(http.HandlerFunc(p.receive))
	c.Cleanup(webhook.Close)
	agents := httptest.NewServer(http.HandlerFunc(c.fleet.serveMetrics))
	c.Cleanup(agents.Close)

	interval, wait, values := "30s", "1m", "prometheusRule.enabled=true"
	if hasty {
		interval, wait = fmt.Sprint(1+c.nodes/100, "s"), "1s"
		values += ",alerts.sourceDown.for=0s,alerts.agentDown.for=0s,alerts.interval=" + interval
	}
	routes, err := os.ReadFile("../../alerts/alertmanager.yaml")
	c.must(err)
	p.write("alertmanager.yaml", strings.NewReplacer("group_wait: 1m", "group_wait: "+wait,
		"- name: sightline", "- {name: sightline, webhook_configs: [{send_resolved: false, url: '"+webhook.URL+"'}]}").Replace(string(routes)))
	alertmanager := p.start("alertmanager", "--config.file=alertmanager.yaml", "--storage.path=alerts", "--cluster.listen-address=")

	var rule struct{ Spec json.RawMessage }
	c.must(yaml.Unmarshal(c.render("--show-only=templates/prometheus-rule.yaml", "--set="+values), &rule))
	p.write("rules.json", string(rule.Spec))
	p.write("prometheus.yml", fmt.Sprintf(`{global: {scrape_interval: %s, scrape_timeout: %[1]s}, rule_files: [rules.json],
  alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}, scrape_configs: [{job_name: sightline, static_configs: [{targets: [%q, %q]}]}]}`,
		interval, alertmanager, c.metrics, agents.Listener.Addr()))
	connection, err := api.NewClient(api.Config{Address: "http://" + p.start("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series")})
	c.must(err)
	p.prometheus = promv1.NewAPI(connection)
	return p
}

func (p *pager) write(name, content string) {
	p.must(os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o644))
}

func (p *pager) start(tool string, args ...string) (address string) {
	program, err := lab.Tool(tool)
	p.must(err)
	server, address := daemon.Daemon{Dir: p.dir, Name: tool}, p.freeAddress()
	p.must(server.Start(append([]string{program, "--web.listen-address=" + address}, args...)...))
	p.Cleanup(func() { p.must(server.Stop()) })
	return address
}

func (p *pager) receive(_ http.ResponseWriter, r *http.Request) {
	var received page
	if err := json.NewDecoder(r.Body).Decode(&received); err != nil {
		p.Error(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.groups[received.GroupKey] {
		p.Logf("%d nodes: a page was updated, with %d alerts", p.nodes, len(received.Alerts))
		return
	}
	p.pages, p.groups[received.GroupKey] = append(p.pages, received), true
}

// take returns the pages that have come since it was last called.
func (p *pager) take() (pages []page) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pages, p.pages = p.pages, nil
	return pages
}

// expectOnePage waits until every node has one of the alerts, and no other alert is so much as pending.
func (p *pager) expectOnePage(alerts ...string) {
	p.Helper()
	p.causes = append(p.causes, alerts...)
	var pages []page
	p.await("a page", func() error {
		pages = append(pages, p.take()...)
		return expect("pages", min(len(pages), 1), 1)
	})
	p.await("the alerts to settle", func() error {
		nodes, err := p.query(`group by (k8s_node_name) (ALERTS{alertname=~%q})`, strings.Join(alerts, "|"))
		others, othersErr := p.query(`count by (alertname, alertstate) (ALERTS{alertname!~%q})`, strings.Join(p.causes, "|"))
		return cmp.Or(err, othersErr, expect("nodes with an alert", len(nodes), p.nodes), expect(fmt.Sprint("other alerts: ", others), len(others), 0))
	})
	pages = append(pages, p.take()...)
	for _, page := range pages {
		names := map[string]int{}
		for _, alert := range page.Alerts {
			names[alert.Labels["alertname"]]++
		}
		p.Logf("%d nodes: paged with %v", p.nodes, names)
		for name := range names {
			if !slices.Contains(alerts, name) {
				p.Errorf("paged for %s, want only %v", name, alerts)
			}
		}
	}
	p.must(expect("pages", len(pages), 1))
}

func (p *pager) query(format, names string) (model.Vector, error) {
	result, _, _, err := p.prometheus.Query(p.Context(), fmt.Sprintf(format, names), time.Now())
	vector, _ := result.(model.Vector) // it is nil with an error
	return vector, err
}

// serveMetrics stands for a Collector, with the series of each agent that the alerts on a failed source read.
func (f *fleet) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	for _, a := range f.agents {
		snapshot := a.Snapshot()
		fmt.Fprintf(w, "sightline_heartbeat_timestamp_seconds{sightline_component=\"agent\",k8s_node_name=%q} %d\n", a.name, snapshot.Progress.Unix())
		for _, source := range snapshot.Report.Sources {
			available := 1
			if source.Reason != "" {
				available = 0
				fmt.Fprintf(w, "sightline_gaps_open{reason=%q,k8s_node_name=%q} %d\n", source.Reason, a.name, podsPerNode*containersPerPod)
			}
			fmt.Fprintf(w, "sightline_source_available{source=%q,k8s_node_name=%q} %d\n", source.Name, a.name, available)
		}
	}
}
