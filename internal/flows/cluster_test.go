//go:build apiserver

package flows

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
)

// access is no more than the chart gives an agent.
const access = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: agent, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: agent}, rules: [{apiGroups: [""], resources: [pods, services], verbs: [list]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: agent}
subjects: [{kind: ServiceAccount, name: agent, namespace: default}]
`

func TestPodsAndServicesAreNamed(t *testing.T) {
	server, ctx := apiserver.New(t), t.Context()
	must(t, server.Apply(ctx, []byte("---"+access)))
	core, err := corev1client.NewForConfig(server.Config)
	must(t, err)
	pods := core.Pods("default")
	run := func(name, address string, phase corev1.PodPhase, hostNetwork bool) {
		pod, err := pods.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.PodSpec{HostNetwork: hostNetwork, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{})
		must(t, err)
		pod.Status = corev1.PodStatus{Phase: phase, PodIP: address}
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		must(t, err)
	}
	run("ended", "10.200.0.2", corev1.PodSucceeded, false)
	run("on-the-node", "10.200.0.3", corev1.PodRunning, true)
	run("six", "2001:db8::1", corev1.PodRunning, false)
	run("web", "10.200.0.1", corev1.PodRunning, false)
	service, err := core.Services("default").Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	must(t, err)

	directoryOf := func(account string) *directory {
		config, err := server.AsServiceAccount(ctx, "default", account)
		must(t, err)
		objects, err := newCluster(config)
		must(t, err)
		d := newDirectory(objects, func(context.Context, netip.Addr) (string, error) { return "node.example.test", nil })
		var running sync.WaitGroup
		running.Go(func() { d.run(ctx) })
		t.Cleanup(running.Wait)
		return d
	}
	// The server's cache and its authorizer may lag, so each answer is expired until the right one comes.
	awaitName := func(d *directory, address, want string) {
		t.Helper()
		var got string
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			l := d.ask(question{address: netip.MustParseAddr(address)})
			if l.pending() {
				continue
			}
			name := l.result()
			l.answer.Store(&answer{PeerName: name})
			if got = strings.Join(strings.Fields(fmt.Sprint(name)), " "); strings.HasPrefix(got, want) {
				return
			}
		}
		t.Errorf("%s is %s, want %s", address, got, want)
	}

	d := directoryOf("agent")
	awaitName(d, "10.200.0.1", "{default/web pod default web }")
	awaitName(d, "2001:db8::1", "{default/six pod default six }")
	awaitName(d, service.Spec.ClusterIP, "{default/web service default web }")
	awaitName(d, "10.200.0.2", "{node.example.test reverse }")
	awaitName(d, "10.200.0.3", "{node.example.test reverse }")

	must(t, pods.Delete(ctx, "web", *metav1.NewDeleteOptions(0)))
	run("heir", "10.200.0.1", corev1.PodRunning, false)
	awaitName(d, "10.200.0.1", "{default/heir pod default heir }")
	awaitName(directoryOf("default"), "10.200.0.1", "{node.example.test "+string(finding.FromReverse)+" list services: services is forbidden")
}
