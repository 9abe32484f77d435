//go:build apiserver

package sink

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
)

const reportsCluster = `
{apiVersion: v1, kind: Node, metadata: {name: n1}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: taken}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: ending}}
---
{apiVersion: openreports.io/v1alpha1, kind: Report, metadata: {name: sightline-n1, namespace: taken}, source: other}
`

func TestReports(t *testing.T) {
	t.Parallel()
	server := apiserver.New(t)
	kubectl := func(args ...string) []byte {
		t.Helper()
		out, err := server.Command(t.Context(), "kubectl", args...).Output()
		must(t, err)
		return out
	}
	get := func(namespace string) (report openreports.Report) {
		t.Helper()
		must(t, json.Unmarshal(kubectl("get", "report", "sightline-n1", "--output=json", "--namespace", namespace), &report))
		return report
	}
	variant := func(change func(*finding.Record)) *finding.Record {
		r := samples()[0]
		change(r)
		return r
	}

	d := open(t, "type: reports, kubeconfig: %s", server.Kubeconfig)
	retriable(t, d.Send(t.Context(), samples()), "lacks the CRD reports.openreports.io")
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/openreports/reports-api").Output()
	must(t, err)
	must(t, server.InstallCRDs(t.Context(), strings.TrimSpace(string(module))+"/config/crd"))
	must(t, server.Apply(t.Context(), []byte(reportsCluster)))
	kubectl("delete", "namespace", "ending", "--wait=false")

	must(t, d.Send(t.Context(), samples()))
	first := get("shop")
	equal(t, "summary", first.Summary, openreports.ReportSummary{Fail: 3, Warn: 3})
	equal(t, "owner", first.OwnerReferences[0].Kind+"/"+first.OwnerReferences[0].Name, "Node/n1")
	equal(t, "result", first.Results[5], newResult(samples()[0]))
	home := get("default").Results
	equal(t, "the finding without a namespace", home[1].Description, "the limit suppressed 3")
	equal(t, "the host's detection", []string{string(home[0].Severity), home[0].Subjects[0].Kind, home[0].Properties["hostGeneration"], home[0].Properties["clusterUID"]},
		[]string{"critical", "Node", "9f2c", "c1d"})

	must(t, d.Send(t.Context(), samples()))
	equal(t, "the Report after a second delivery", get("shop").ResourceVersion, first.ResourceVersion)

	batch := []*finding.Record{variant(func(r *finding.Record) { r.ID, r.First = "id7", r.Last })}
	for _, namespace := range []string{"taken", "ending", "gone"} {
		batch = append(batch, variant(func(r *finding.Record) { r.Namespace, r.Fingerprint = namespace, namespace }))
	}
	for i := range 2 * maxResults {
		noisy := samples()[2]
		noisy.Fingerprint = fmt.Sprint(i)
		batch = append(batch, noisy)
	}
	must(t, d.Send(t.Context(), batch))
	equal(t, "results at home, with those of namespaces that are closed", len(get("default").Results), 5)
	equal(t, "results in another tool's Report", len(get("taken").Results), 0)
	crowded := get("shop").Results
	equal(t, "results after a flood", len(crowded), maxResults)
	repeated := crowded[maxResults-5].Properties
	equal(t, "the repeated finding", []string{repeated["target"], repeated["count"], repeated["first"]}, []string{"/etc/shadow", "6", "2026-01-01T10:00:00.25Z"})
}
