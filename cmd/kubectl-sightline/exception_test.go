//go:build apiserver

package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

func TestWhyShowsThePodsExceptions(t *testing.T) {
	w := newWorld(t)
	w.policy("payments", fmt.Sprintf(`mode: enforce, podSelector: {matchLabels: {app: pay}}, behaviors: [{open: {deny: {values: [/etc/**]}}}], exceptions: [
		{name: used, behavior: open, values: [/etc/a, "/etc/\e[2J", /etc/c, /etc/d], reason: %q, expires: "2999-01-01T01:00:00+01:00",
			namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}},
		{name: over, behavior: open, values: [/etc/e], reason: r, expires: "2020-01-05T00:00:00Z"},
		{name: elsewhere, behavior: open, values: [/etc/f], reason: r, expires: "2999-01-01T00:00:00Z", podSelector: {matchLabels: {app: other}}}]`, hostile))
	report := w.agent("node1", w.pod("shop", "api", "node1", "pay"))
	report.Status.Policies[0].Exceptions = []v1alpha1.ExceptionReport{{Name: "used", Hits: 41}}
	w.must(admin.Update(w.Context(), report))

	out := padding.ReplaceAllString(w.run(0, "why shop/api"), " ")
	if !strings.Contains(out, `payments/used open /etc/a, "/etc/\x1b[2J", /etc/c, and 1 more 2999-01-01T00:00:00Z 41 `) ||
		!strings.Contains(out, "payments/over open /etc/e 2020-01-05T00:00:00Z (lapsed) 0 r") || strings.Contains(out, "elsewhere") {
		t.Error(out)
	}
	w.expect(0, "why shop/api -o json", `"nodeHits": 41`, `"lapsed": true`)

	w.silence("node1", time.Now().Add(-heartbeat.StaleAfter-time.Second))
	if out := w.run(2, "why shop/api -o json"); strings.Contains(out, "nodeHits") {
		t.Errorf("a silent node's count is shown:\n%s", out)
	}
}
