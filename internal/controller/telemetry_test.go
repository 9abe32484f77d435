//go:build apiserver

package controller_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/lab/otlp"
)

// scraped returns a replica's samples whose series hold all of some words, in the order of their labels.
func (c *cluster) scraped(identity string, words ...string) (values []float64) {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + c.metrics[identity] + "/metrics")
	c.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	c.must(err)
	for line := range strings.Lines(string(body)) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(series, word) }) {
			number, err := strconv.ParseFloat(value, 64)
			c.must(err)
			values = append(values, number)
		}
	}
	return values
}

func (c *cluster) awaitScraped(want string, words ...string) {
	c.t.Helper()
	c.eventually(want, func() string { return fmt.Sprint(c.scraped("first", words...)) })
}

func TestADeadAgentLowersTheRatioAndHasASpan(t *testing.T) {
	receiver := otlp.NewReceiver(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	c, stop := healthy(t, "a", "b")
	c.standBy("second")
	c.awaitScraped("[3 3]", "sightline_node_state")
	c.awaitScraped("[1]", "sightline_policy_ready")
	if standby := c.scraped("second", "sightline_node_"); standby != nil {
		t.Errorf("the standby exports %v", standby)
	}

	c.advance(120*time.Second, "a")
	c.awaitScraped("[0 1]", "sightline_node_silent", "ReportStale")
	c.awaitScraped("[1 1]", "sightline_node_expected")
	c.awaitScraped("[-1]", "sightline_policy_ready")
	heard := c.scraped("first", "sightline_node_last_report")
	expected, covered := c.scraped("first", "coverage_expected", `"open"`)[0], c.scraped("first", "coverage_covered", `"open"`)[0]
	if heard[0]-heard[1] < 100 || expected < 90 || covered < expected/2 || covered > expected*0.7 {
		t.Errorf("last reports at %f, and %v of %v seconds covered, with one of two agents dead", heard, covered, expected)
	}

	c.renew("a", "b")
	c.awaitGaps("ReportStale shop/web-b both closed")
	c.remove(&corev1.Node{}, "", "b")
	c.awaitScraped("[1 0]", "sightline_node_expected")
	c.awaitScraped("[0 0 0]", "sightline_node_silent", `"b"`)
	if writes := c.scraped("first", "api_writes", "coveragegaps", `"ok"`); len(writes) != 1 || writes[0] < 2 {
		t.Errorf("%v writes of gaps", writes)
	}
	c.remove(&v1alpha1.RuntimePolicy{}, "", "p")
	c.awaitScraped("[]", "sightline_policy_")

	stop()
	var stored, sent []string
	for _, i := range c.intervals(coverage.ReportStale) {
		stored = append(stored, fmt.Sprintf("%s %d %d %d", i.Node, i.Start.UnixNano(), i.End.UnixNano(), len(i.Containers)))
	}
	got := receiver.Take()
	for _, span := range got.Named("sightline.gap") {
		sent = append(sent, fmt.Sprintf("%s %d %d %d", otlp.Text(span.GetAttributes(), "k8s.node.name"), span.GetStartTimeUnixNano(), span.GetEndTimeUnixNano(),
			otlp.Value(span.GetAttributes(), "sightline.gap.workload_count").GetIntValue()))
	}
	slices.Sort(stored)
	slices.Sort(sent)
	if !slices.Equal(stored, sent) || len(got.Named("sightline.policy.compile")) == 0 || len(got.Named("sightline.report")) == 0 {
		t.Errorf("stored %q, but sent %q among %d spans", stored, sent, len(got.Spans))
	}
}
