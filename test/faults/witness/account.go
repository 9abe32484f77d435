package witness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/sightline-runtime/sightline/test/faults/checker"
)

var (
	eventsSeries = regexp.MustCompile(`(?m)^sightline_events_(observed|delivered|dropped)_total\{.*\bsource="([^"]+)".*\} (\S+)$`)
	sinkSeries   = regexp.MustCompile(`(?m)^sightline_sink_(produced|sent|suppressed|dropped|queued)(?:_total)?\{.*\bsink="([^"]+)".*\} (\S+)$`)
)

// Account scrapes a node's agent, and adds what the receiver has had from that node.
func (r *Receiver) Account(ctx context.Context, client *http.Client, node, address string) (checker.Account, error) {
	a := checker.Account{Node: node, Sources: map[string]checker.Events{}, Sinks: map[string]checker.Sink{}}
	scrape, err := Get(ctx, client, "http://"+address+"/metrics")
	if err != nil {
		return a, err
	}
	for _, match := range eventsSeries.FindAllStringSubmatch(scrape, -1) {
		e := a.Sources[match[2]]
		if err := add(map[string]*int{"observed": &e.Observed, "delivered": &e.Delivered, "dropped": &e.Dropped}, match); err != nil {
			return a, err
		}
		a.Sources[match[2]] = e
	}
	for _, match := range sinkSeries.FindAllStringSubmatch(scrape, -1) {
		s := a.Sinks[match[2]]
		counts := map[string]*int{"produced": &s.Produced, "sent": &s.Sent, "suppressed": &s.Suppressed, "dropped": &s.Dropped, "queued": &s.Queued}
		if err := add(counts, match); err != nil {
			return a, err
		}
		a.Sinks[match[2]] = s
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	a.Records, a.Counted = r.records[node], r.counted[node]
	return a, nil
}

// add takes a match of a series: its whole line, its count's name, its owner and its value.
func add(counts map[string]*int, match []string) error {
	value, err := strconv.ParseFloat(match[3], 64)
	if err != nil {
		return fmt.Errorf("read %q: %w", match[0], err)
	}
	*counts[match[1]] += int(value)
	return nil
}

// Get returns the body of a good answer.
func Get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("get %s: %s", url, response.Status)
	}
	return string(body), err
}
