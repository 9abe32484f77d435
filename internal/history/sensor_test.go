package history

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/judge"
)

func TestSensorsDoNotMakeANamespaceSelected(t *testing.T) {
	b, pod := emptyBook(), runningPod("web", 0, coverage.Flow)
	record := func(at int) {
		b.Record(&judge.NodeVerdict{Name: "a", Pods: []*judge.PodVerdict{pod}}, second(at))
		b.Settle(second(at))
	}
	if record(0); len(b.namespaces) > 0 {
		t.Errorf("with sensors alone, there are the records %v", b.namespaces)
	}
	pod = runningPod("web", 0, coverage.Flow, coverage.Open)
	pod.RuledSince = second(30)
	record(31)
	if got := b.namespaces["shop"].spans; !slices.Equal(got, []span{{at(second(30)), never}}) {
		t.Errorf("selected in %v", got)
	}
}

func TestSensorsSecondsOfAHost(t *testing.T) {
	b := emptyBook()
	host := &judge.HostVerdict{Observed: []coverage.Behavior{coverage.Integrity, coverage.Open}, Selected: second(0)}
	gap := func(onHost bool, start, end int, lost ...coverage.Behavior) v1alpha1.GapReport {
		return v1alpha1.GapReport{
			Reason: coverage.EventsDropped, Host: onHost, Unobserved: lost, Start: metav1.NewMicroTime(second(start)), End: new(metav1.NewMicroTime(second(end))),
		}
	}
	// Of these, only the first is the sensor's.
	gaps := []v1alpha1.GapReport{gap(true, 1, 3, coverage.Integrity), gap(true, 4, 8, coverage.Open), gap(false, 10, 18)}
	b.Record(&judge.NodeVerdict{Name: "a", Host: host, Report: &v1alpha1.NodeReport{Gaps: gaps}}, second(20))
	b.RecordDowntime(second(20), second(25), "no controller was running")
	cause := &judge.Cause{Reason: coverage.AgentDown, Since: second(40)}
	b.Record(&judge.NodeVerdict{Name: "a", Host: host, Silence: cause, Doubts: []judge.Doubt{{Cause: cause, Start: second(40), Host: true, Unobserved: host.Observed}}}, second(50))
	b.Retire(func(string) bool { return false }, second(100))
	if b.Settle(second(200)); b.counted() != "integrity 33/100" || b.Seconds()[0].Namespace != "_host" || len(b.meter.nodes) > 0 {
		t.Errorf("got %v, and the meter holds %v", b.Seconds(), b.meter.nodes)
	}
}

func TestSensorsGapsDoNotPushOutThoseOfPolicies(t *testing.T) {
	b := emptyBook()
	b.limits.MaxGaps = 4
	record := func(hour int, reason coverage.Reason, lost ...coverage.Behavior) {
		report := &v1alpha1.NodeReport{Gaps: []v1alpha1.GapReport{{
			Reason: reason, Unobserved: lost, Containers: []v1alpha1.ContainerRef{{Namespace: "shop", Pod: "web", Container: "app"}},
			Start: metav1.NewMicroTime(second(3600 * hour)), End: new(metav1.NewMicroTime(second(3600*hour + 1))),
		}}}
		b.Record(&judge.NodeVerdict{Name: "a", Report: report}, second(3600*hour+2))
		b.Settle(second(3600*hour + 2))
	}
	want := func(dropped, ofSensors string) {
		t.Helper()
		if status := b.cluster.Status; len(b.incidents) != 4 || seconds(status.DroppedBefore) != dropped || seconds(status.SensorsDroppedBefore) != ofSensors {
			t.Errorf("dropped before %q, and of sensors %q, leaving %s", seconds(status.DroppedBefore), seconds(status.SensorsDroppedBefore), b)
		}
	}
	record(0, coverage.AgentDown, coverage.Malware, coverage.Open)
	for hour := 1; hour <= 10; hour++ {
		record(hour, coverage.ScanSkipped, coverage.Malware)
	}
	want("", "25201")
	record(11, coverage.AttachFailed, coverage.Open)
	want("", "28801")
	record(12, coverage.AttachFailed, coverage.Open) // the sensors keep their half
	want("1", "28801")
}
