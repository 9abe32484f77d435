//go:build cluster

package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
)

// Nothing else on a node makes these syscalls.
const (
	knownCall  = "sched_rr_get_interval"
	unseenCall = "getitimer"
)

// learner is a cluster whose hosts, and a workload with a replica on each node, have baselines.
type learner struct {
	*site
	clusterUID, namespace string
	// The rules report the probe's syscalls on a host, and its opens in a replica.
	hostRule, podRule string
	replicas          []*corev1.Pod
	// learned is what each replica opens, and the other does not.
	learned []string
	hosts   []v1alpha1.HostReport
	// completed holds the hosts' baselines, and then the workload's.
	completed []*v1alpha1.Baseline
}

func testBaselines(t *testing.T, s *site) {
	s.install(t, "--set", "host.enabled=true,baselines.learningPeriod=50s")
	l := &learner{site: s, namespace: s.namespace(t, uniqueName(t), nil), learned: []string{"/etc/passwd", "/etc/hostname"}}
	var system corev1.Namespace
	must(t, s.api.Get(t.Context(), client.ObjectKey{Name: "kube-system"}, &system))
	l.clusterUID = string(system.UID)
	l.hostRule = s.detectionRule(t, l.namespace+"-host", `scope: Host, event: syscall, targets: [`+knownCall+`, `+unseenCall+`], severity: High,
		baseline: Required, condition: "!baseline.usedSyscall(event.syscall.name)"`)
	l.podRule = s.detectionRule(t, l.namespace, `namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+l.namespace+`}}, event: open,
		targets: [/etc/passwd, /etc/hostname, /etc/shadow], baseline: Required, condition: "!baseline.opened(event.open.path)"`)
	s.watch(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{{"learning", l.learn}, {"verdicts", l.checkVerdicts}, {"new agents", l.replaceAgents}, {"new identities", l.changeIdentities}} {
		began := time.Now()
		step.run(t)
		t.Logf("%s took %s", step.name, since(began))
	}
}

func (l *learner) learn(t *testing.T) {
	// The windows began while Helm waited, or in an earlier run. Deleting a baseline begins another.
	for _, node := range l.Nodes {
		host := l.awaitHost(t, node)
		l.hosts = append(l.hosts, host)
		await(t, patience, "a baseline to delete", func() error {
			return l.api.Get(t.Context(), client.ObjectKey{Name: host.Baseline}, &v1alpha1.Baseline{})
		})
	}
	must(t, l.api.DeleteAllOf(t.Context(), &v1alpha1.Baseline{}))
	for i, node := range l.Nodes {
		l.awaitBaseline(t, l.hosts[i].Baseline, v1alpha1.PhaseLearning)
		l.shell(t, node, "probe try call:"+knownCall)
	}
	l.awaitRuleStatus(t, l.hostRule, is("Ready=False/BaselineLearning"), nodes("0/2"))
	name := l.startReplicas(t)
	for i, pod := range l.replicas {
		must(t, l.probe(pod).finds(t, allowed, "open:"+l.learned[i]))
	}
	l.awaitRuleStatus(t, l.podRule, is("Ready=False/BaselineLearning"), pods("0/2"))
	l.awaitKubectl(t, "sightline why "+l.namespace+"/"+l.replicas[0].Name, 1, name, "BaselineLearning")

	for i, name := range []string{l.hosts[0].Baseline, l.hosts[1].Baseline, name} {
		b := l.awaitBaseline(t, name, v1alpha1.PhaseCompleted)
		l.completed = append(l.completed, b)
		// An emulated node that is starved misses a round now and then, and is right to say so.
		unexplained := func(g v1alpha1.BaselineGap) bool {
			return g.Reason != coverage.ReportStale && g.Reason != coverage.CanaryMissed
		}
		if t.Log(describeGaps(b)); slices.ContainsFunc(b.Status.Gaps, unexplained) || isFull(b) != (len(b.Status.Gaps) == 0) {
			t.Fatalf("%s should be Full", name)
		}
		if i < len(l.hosts) {
			must(t, equal("the label of "+name, b.Labels[v1alpha1.HostGenerationLabel], l.hosts[i].Generation))
		}
	}
	must(t, equal("start-up was seen", l.completed[2].Status.StartupSeen, true))
	l.awaitGap(t, gap{reason: coverage.BaselineLearning, namespace: l.namespace, closed: true})
}

func isFull(b *v1alpha1.Baseline) bool { return b.Status.Completeness == v1alpha1.Full }

// runsOn claims that a rule is evaluated against the baselines, which makes it Ready if they are Full.
func runsOn(baselines ...*v1alpha1.Baseline) claim {
	for _, b := range baselines {
		if !isFull(b) {
			return is("Ready=False/BaselinePartial")
		}
	}
	return is("Ready=True/Monitoring")
}

// exitOf returns the exit status of `why` for a subject that lacks nothing, unless its baseline is Partial.
func exitOf(b *v1alpha1.Baseline) int {
	if isFull(b) {
		return 0
	}
	return 1
}

// startReplicas returns the name of their baseline.
func (l *learner) startReplicas(t *testing.T) (name string) {
	l.awaitRuleStatus(t, l.podRule, is("Ready=True"), nodes("2/2"))
	labels, spec := map[string]string{"app": "replica"}, newPod("", "", lab.Node{}).Spec
	spec.Containers = []corev1.Container{container("app", "probe", "serve", strconv.Itoa(probePort))}
	must(t, l.api.Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: "replica"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}))
	for _, node := range l.Nodes {
		await(t, patience, "a replica on "+node.Name, func() error {
			var list corev1.PodList
			must(t, l.api.List(t.Context(), &list, client.InNamespace(l.namespace), client.MatchingFields{"spec.nodeName": node.Name}))
			if len(list.Items) != 1 || !ready(&list.Items[0]) {
				return fmt.Errorf("there are %d, or it is not ready", len(list.Items))
			}
			l.replicas = append(l.replicas, &list.Items[0])
			return nil
		})
	}
	await(t, patience, "the replicas' baseline", func() error {
		var list v1alpha1.BaselineList
		must(t, l.api.List(t.Context(), &list, client.MatchingLabels{v1alpha1.NamespaceLabel: l.namespace}))
		for _, b := range list.Items {
			name = b.Name
		}
		return equal("their number", len(list.Items), 1)
	})
	return name
}

// checkVerdicts does what is known before what is not, so that a finding of the second shows that the first had none.
func (l *learner) checkVerdicts(t *testing.T) {
	l.awaitRuleStatus(t, l.hostRule, runsOn(l.completed[:2]...))
	l.awaitRuleStatus(t, l.podRule, runsOn(l.completed[2]))
	for i, node := range l.Nodes {
		l.shell(t, node, "probe try call:"+knownCall+"; probe try call:"+unseenCall)
		// Each replica has what the other learned.
		must(t, l.probe(l.replicas[i]).finds(t, allowed, "open:"+l.learned[0], "open:"+l.learned[1], openShadow))
	}
	for i, node := range l.Nodes {
		onlyDetects(t, detection{
			finding: finding{Policy: l.hostRule, Behavior: "syscall", Target: unseenCall, Action: "Reported"},
			Node:    node.Name, ClusterUID: l.clusterUID, HostGeneration: l.hosts[i].Generation, Severity: "High",
		}, func() []detection { return l.detections(t, node, l.hostRule) })
		onlyDetects(t, detection{
			finding: finding{Policy: l.podRule, Behavior: "open", Target: "/etc/shadow", Action: "Reported", Namespace: l.namespace, Pod: l.replicas[i].Name},
			Node:    node.Name, ClusterUID: l.clusterUID, Severity: "Medium",
		}, func() []detection { return l.detections(t, node, l.podRule) })
	}
	l.awaitKubectl(t, "sightline why --host "+l.Nodes[0].Name, exitOf(l.completed[0]), l.hosts[0].Generation, l.hosts[0].Baseline)
}

func (l *learner) replaceAgents(t *testing.T) {
	await(t, time.Minute, "the shares to go", func() error { return holds(l.kubectl(t, "get", "baselineshares"), "No resources found") })
	began, runs := time.Now(), l.runs(t)
	l.kubectl(t, "delete", "pods", "--namespace", home, "--selector", "app.kubernetes.io/component=agent")
	l.awaitNewRuns(t, runs)
	l.awaitRenewals(t, time.Now())
	for i, node := range l.Nodes {
		must(t, equal("the baseline of "+node.Name, l.awaitHost(t, node).Baseline, l.hosts[i].Baseline))
	}
	l.checkVerdicts(t)
	l.checkUnchanged(t)
	for _, write := range l.writes(t, began) {
		if strings.Contains(write, " baselines/") || strings.Contains(write, " baselineshares/") {
			t.Errorf("after the baselines were completed: %s", write)
		}
	}
}

func (l *learner) checkUnchanged(t *testing.T) {
	for _, before := range l.completed {
		after := l.awaitBaseline(t, before.Name, v1alpha1.PhaseCompleted)
		must(t, errors.Join(equal("the version of "+before.Name, after.ResourceVersion, before.ResourceVersion),
			equal("its checksum", after.Status.Checksum, before.Status.Checksum)))
	}
}

// changeIdentities has one node lose its machine-id and then take that of the other, whose Node is made anew.
func (l *learner) changeIdentities(t *testing.T) {
	const restartKubelet = "kill $(pidof kubelet)"
	changed, recreated := l.Nodes[0], l.Nodes[1]
	own, shared := l.shell(t, changed, "cat /etc/machine-id"), l.shell(t, recreated, "cat /etc/machine-id")
	t.Cleanup(func() { l.shell(t, changed, "echo "+own+" >/etc/machine-id; "+restartKubelet) })
	l.watch(t)

	l.shell(t, changed, "rm /etc/machine-id; kill "+l.agentPID(t, changed))
	l.kubectl(t, "delete", "node", recreated.Name)
	l.shell(t, recreated, restartKubelet)

	l.awaitRuleStatus(t, l.hostRule, is("Ready=False/IdentityPending", changed.Name, "machine-id"), unhealthy(changed.Name, coverage.IdentityPending))
	l.awaitKubectl(t, "sightline why "+l.namespace+"/"+l.replicas[0].Name, exitOf(l.completed[2]), l.completed[2].Name)
	// The Node reports the old id until its kubelet starts again.
	l.shell(t, changed, "echo "+shared+" >/etc/machine-id; "+restartKubelet)

	old := []string{l.hosts[0].Baseline, l.hosts[1].Baseline}
	second := l.awaitHost(t, recreated, old...)
	first := l.awaitHost(t, changed, append(old, second.Baseline)...)
	l.awaitRuleStatus(t, l.hostRule, is("Ready=False"), unhealthy(changed.Name, coverage.BaselineLearning))
	l.shell(t, changed, "probe try call:"+unseenCall)
	l.awaitBaseline(t, first.Baseline, v1alpha1.PhaseLearning, func(b *v1alpha1.Baseline) error {
		return equal("it has "+unseenCall+" and not "+knownCall,
			slices.Contains(b.Status.Content.Syscalls, unseenCall) && !slices.Contains(b.Status.Content.Syscalls, knownCall), true)
	})
	must(t, equal("the number of findings by the old baseline", len(l.detections(t, changed, l.hostRule)), 0))

	// A restart during learning loses nothing that was learned, and is not hidden.
	l.kubectl(t, "delete", "pod", "--namespace", home, l.agent(t, changed).Name)
	partial := l.awaitBaseline(t, first.Baseline, v1alpha1.PhaseCompleted)
	if !slices.ContainsFunc(partial.Status.Gaps, func(g v1alpha1.BaselineGap) bool { return g.Reason == coverage.AgentDown }) ||
		partial.Status.Completeness != v1alpha1.Partial || !slices.Contains(partial.Status.Content.Syscalls, unseenCall) {
		t.Errorf("%s, and with the syscalls %v", describeGaps(partial), partial.Status.Content.Syscalls)
	}
	l.awaitRuleStatus(t, l.hostRule, is("Ready=False"), unhealthy(changed.Name, coverage.BaselinePartial))

	if b := l.awaitBaseline(t, second.Baseline, v1alpha1.PhaseCompleted); slices.Contains(b.Status.Content.Syscalls, knownCall) {
		t.Errorf("%s has what the earlier Node learned", b.Name)
	}
	l.checkUnchanged(t)
	if exported := l.kubectl(t, "get", "sightline", "--output", "yaml"); strings.Contains(exported, own) || strings.Contains(exported, shared) {
		t.Error("a machine-id is in one of Sightline's objects")
	}
}
