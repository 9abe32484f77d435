package sink

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sightline-runtime/sightline/internal/finding"
)

const (
	source    = "sightline"
	managedBy = "app.kubernetes.io/managed-by"
	// These keep a Report well below what etcd takes.
	maxResults     = 100
	maxResultBytes = 3000

	resultFail, resultWarn openreports.Result = "fail", "warn"
)

func reportName(node string) string {
	if name := source + "-" + node; validation.IsDNS1123Subdomain(name) == nil {
		return name
	}
	return fmt.Sprintf("%s-%.16x", source, sha256.Sum256([]byte(node)))
}

func newReport(name string, owners []metav1.OwnerReference) *openreports.Report {
	return &openreports.Report{
		ObjectMeta:    metav1.ObjectMeta{Name: name, Labels: map[string]string{managedBy: source}, OwnerReferences: owners},
		Source:        source,
		Configuration: &openreports.ReportConfiguration{Limits: openreports.Limits{MaxResults: maxResults}},
	}
}

// merge keeps one result for each fingerprint, latest first, and reports whether it changed any. A
// result has the id of its latest record, so one that is delivered again is not counted again.
func merge(report *openreports.Report, records []*finding.Record) (changed bool) {
	for _, r := range records {
		result := newResult(r.Within(maxResultBytes))
		if i := slices.IndexFunc(report.Results, func(old openreports.ReportResult) bool { return old.Properties["fingerprint"] == r.Fingerprint }); i >= 0 {
			old := report.Results[i].Properties
			if old["id"] >= r.ID {
				continue
			}
			count, _ := strconv.ParseUint(old["count"], 10, 64) // zero if someone has edited it
			result.Properties["count"], result.Properties["first"] = strconv.FormatUint(count+r.Count, 10), old["first"]
			report.Results = slices.Delete(report.Results, i, i+1)
		}
		report.Results, changed = slices.Insert(report.Results, 0, result), true
	}
	for len(report.Results) > maxResults {
		i := oldestOfCommonest(report.Results)
		report.Results = slices.Delete(report.Results, i, i+1)
	}

	report.Summary = openreports.ReportSummary{}
	for _, result := range report.Results {
		if result.Result == resultFail {
			report.Summary.Fail++
		} else {
			report.Summary.Warn++
		}
	}
	return changed
}

// oldestOfCommonest chooses the result to let go of, so that a noisy rule does not push out a rare one.
func oldestOfCommonest(results []openreports.ReportResult) (oldest int) {
	counts, most := map[[2]string]int{}, 0
	for i, result := range results {
		rule := [2]string{result.Policy, result.Rule}
		if counts[rule]++; counts[rule] >= most {
			oldest, most = i, counts[rule]
		}
	}
	return oldest
}

func newResult(r *finding.Record) openreports.ReportResult {
	result := openreports.ReportResult{
		Source: source, Policy: r.Policy, Rule: string(r.Behavior), Category: string(r.Kind), Result: resultWarn,
		Timestamp:   metav1.Timestamp{Seconds: r.Time.Unix(), Nanos: int32(r.Time.Nanosecond())},
		Severity:    openreports.ResultSeverity(strings.ToLower(string(r.Severity))),
		Description: r.Summary(), Properties: fieldMap(r),
	}
	if r.Action == finding.Denied || r.Kind == finding.KindMalware {
		result.Result = resultFail
	}
	if r.Pod != "" {
		result.Subjects = []corev1.ObjectReference{{APIVersion: "v1", Kind: "Pod", Namespace: r.Namespace, Name: r.Pod, UID: types.UID(r.PodUID)}}
	} else if r.HostGeneration != "" && r.ClusterUID != "" {
		result.Subjects = []corev1.ObjectReference{{APIVersion: "v1", Kind: "Node", Name: r.Node}}
	}
	return result
}
