package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

type postedAlert struct {
	Labels map[string]string `json:"labels"`
}

// The alerts are written "cluster name node reason source", and a page is its alerts in order.
func TestOneCauseIsOnePage(t *testing.T) {
	t.Parallel()
	run(t, "amtool", "check-config", "alertmanager.yaml")

	pages := [][]string{
		{"fleet SourceDown a", "fleet SourceDown b", "fleet SourceDown c"},
		{"fleet AttachFailures d AttachFailed"},
		{"fleet MapNearlyFull d"},
		{"outage AgentDown a", "outage AgentMissing b", "outage ReportStale c"},
		{"headless ControllerAbsent"},
		{"headless SourceDown a"},
		{"dark PipelineSilent"},
		{"full AttachFailures a CapacityExceeded"},
		{"sensing EventsDropped a RingFull network-flows"},
		{"sensing PolicyNotReady"},
		{"burning BudgetBurn"},
		{"burning ExportFailing a", "burning ExportFailing b"},
	}
	symptoms := []string{
		"fleet AttachFailures a AttachFailed", "fleet EventsDropped b", "fleet SourceFlapping c", "fleet GapOpen c", "fleet SensorDown a",
		"outage SourceDown a", "outage ExportFailing c",
		"headless ReportStale b", "headless NodeTelemetrySilent c",
		"dark ControllerAbsent", "dark SourceDown a",
		"full MapNearlyFull a",
		"burning PolicyNotReady",
	}

	received := make(chan string, 100)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var page struct{ Alerts []postedAlert }
		if err := json.NewDecoder(r.Body).Decode(&page); err != nil {
			t.Error(err)
		}
		var alerts []string
		for _, a := range page.Alerts {
			l := a.Labels
			alerts = append(alerts, strings.TrimSpace(strings.Join([]string{
				l["cluster"], strings.TrimPrefix(l["alertname"], "Sightline"), l["k8s_node_name"], l["reason"], l["source"],
			}, " ")))
		}
		slices.Sort(alerts)
		received <- strings.Join(alerts, ", ")
	}))
	defer webhook.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	api := startAlertmanager(ctx, t, webhook.URL)

	var want, got []string
	for _, page := range pages {
		want = append(want, strings.Join(page, ", "))
	}
	awaitPage := func(page string) {
		for !slices.Contains(got, page) {
			select {
			case next := <-received:
				got = append(got, next)
			case <-ctx.Done():
				t.Fatalf("no page %q among %q", page, got)
			}
		}
	}
	post(ctx, t, api, append(slices.Concat(pages...), symptoms...)...)
	for _, page := range want {
		awaitPage(page)
	}
	// Its group waits as long as the others did, so any page of a symptom comes before it.
	const last = "last SourceDown a"
	post(ctx, t, api, last)
	awaitPage(last)
	if want = append(want, last); len(got) != len(want) {
		t.Errorf("got the pages\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// startAlertmanager runs the committed configuration with a webhook and a shorter wait.
func startAlertmanager(ctx context.Context, t *testing.T, webhook string) (api string) {
	server := daemon.Daemon{Dir: t.TempDir(), Name: "alertmanager"}
	config := strings.NewReplacer(
		"group_wait: 1m", "group_wait: 2s",
		"- name: sightline", "- {name: sightline, webhook_configs: [{url: '"+webhook+"'}]}",
	).Replace(read(t, "alertmanager.yaml"))
	if err := os.WriteFile(filepath.Join(server.Dir, "alertmanager.yaml"), []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	if err := server.Start(tool(t, "alertmanager"), "--config.file=alertmanager.yaml", "--storage.path=data",
		"--web.listen-address="+free.Addr().String(), "--cluster.listen-address="); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	api = "http://" + free.Addr().String() + "/api/v2/alerts"
	if err := server.Await(ctx, func(ctx context.Context) error { return send(ctx, api, []postedAlert{}) }); err != nil {
		t.Fatal(err)
	}
	return api
}

func post(ctx context.Context, t *testing.T, api string, written ...string) {
	var alerts []postedAlert
	for _, text := range written {
		labels := map[string]string{}
		for i, value := range strings.Fields(text) {
			labels[[]string{"cluster", "alertname", "k8s_node_name", "reason", "source"}[i]] = value
		}
		labels["alertname"] = "Sightline" + labels["alertname"]
		alerts = append(alerts, postedAlert{labels})
	}
	if err := send(ctx, api, alerts); err != nil {
		t.Fatal(err)
	}
}

func send(ctx context.Context, api string, alerts []postedAlert) error {
	body, err := json.Marshal(alerts)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, api, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("post alerts: %s", response.Status)
	}
	return nil
}
