package controller

import (
	"encoding/json"
	"fmt"
	"runtime"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

// cached returns an object as a cache would hold it: decoded, so that it shares no string, and trimmed.
func cached[Kept, T any](b *testing.B, t trimmer, object *T) change[Kept] {
	decoded := new(T)
	encoded, _ := json.Marshal(object)
	if err := json.Unmarshal(encoded, decoded); err != nil {
		b.Fatal(err)
	}
	trimmed, _ := t.trim(decoded)
	kept, ok := trimmed.(*Kept)
	if !ok {
		b.Fatalf("%T is kept as %T", object, trimmed)
	}
	return change[Kept]{after: kept}
}

// populate gives each node 30 pods of two containers. Of 50 policies, 5 select every pod and the rest one app each.
func populate(b *testing.B, inv *inventory, nodes int, now time.Time) (cache []*cachedPod) {
	t, began := newTrimmer(), now.Add(-time.Hour)
	set := judgetest.DaemonSet(began)
	inv.daemonSetChanged(cached[appsv1.DaemonSet](b, t, set))
	var policies []v1alpha1.RuntimePolicy
	for i := range 50 {
		selector := "{}"
		if i >= 5 {
			selector = fmt.Sprintf("{matchLabels: {app: app-%d}}", i)
		}
		policies = append(policies, *judgetest.Policy(fmt.Sprint("policy-", i), "{mode: enforce, podSelector: "+selector+
			", behaviors: [{open: {deny: {values: [/a]}}}, {exec: {deny: {values: [/a]}}}, {network: {deny: {values: ['*']}}}]}", began))
		inv.policyChanged(cached[v1alpha1.RuntimePolicy](b, t, &policies[i]))
	}
	for n := range nodes {
		node := fmt.Sprint("node-", n)
		pods := []corev1.Pod{*judgetest.Agent(set, node, began)}
		for p := range 30 {
			pod := judgetest.Pod(fmt.Sprint("team-", p), fmt.Sprint("deployment-5d78c9869d-", n, "-", p), fmt.Sprint("app-", 5+(n+p)%45), node, began)
			pod.UID, pod.Labels["pod-template-hash"], pod.Labels["app.kubernetes.io/version"] = uuid.NewUUID(), "5d78c9869d", "1.2.3"
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy"})
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, judgetest.Running(pod.Name, "proxy", began))
			pods = append(pods, *pod)
		}
		for i := range pods {
			c := cached[cachedPod](b, t, &pods[i])
			inv.podChanged(c)
			cache = append(cache, c.after)
		}
		report := judgetest.Report(node, policies, pods, now)
		inv.nodeChanged(cached[corev1.Node](b, t, judgetest.Node(node, began)))
		inv.reportChanged(cached[v1alpha1.NodeCoverage](b, t, report))
		inv.leaseChanged(cached[coordinationv1.Lease](b, t, judgetest.Lease(report, now)))
	}
	return cache
}

// BenchmarkJudgeEverything times what a policy's edit costs, without the requests, and gives the live heap
// of the cached objects and the verdicts.
func BenchmarkJudgeEverything(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			now := time.Now()
			inv, verdicts := newInventory(func() time.Time { return now }), map[string]*judge.NodeVerdict{}
			cache := populate(b, inv, nodes, now)
			l := &leader{Controller: &Controller{Options: Options{Namespace: judgetest.Home}}, verdicts: verdicts}
			for b.Loop() {
				inv.pending.everything = true
				l.judge(inv.take(verdicts, now), now)
				for policy := range 50 {
					if status := l.scope.Status(policy, l.fleet, nil, now); status.Pods.Covered == 0 || status.Nodes.Healthy != int32(nodes) {
						b.Fatalf("%+v", status)
					}
				}
			}
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			b.ReportMetric(float64(stats.HeapAlloc)/(1<<20), "live-MiB")
			runtime.KeepAlive(cache)
			runtime.KeepAlive(inv)
			runtime.KeepAlive(l)
		})
	}
}
