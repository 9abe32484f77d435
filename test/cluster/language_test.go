//go:build cluster

package cluster

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// readable is the ConfigMap in the namespace default that the release lets policies read.
const readable = "denied-paths"

// Rules follow a ConfigMap and a Service, with no more than the chart's roles.
func testLiveValues(t *testing.T, s *site) {
	list := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: readable}, Data: map[string]string{"path": "/etc/shadow"}}
	must(t, client.IgnoreNotFound(s.api.Delete(t.Context(), list)))
	must(t, s.api.Create(t.Context(), list))
	name := s.namespace(t, uniqueName(t), nil)
	s.kubectl(t, "create", "service", "clusterip", "peer", "--namespace", name, "--tcp", fmt.Sprint(probePort))
	s.policy(t, name, "evaluationInterval: 5s, "+enforcing(name,
		`{open: {deny: {expression: "[string(resource.get('v1', 'configmaps', 'default', '`+readable+`').data.path)]"}}}, `+
			`{network: {deny: {values: ["*"]}, allow: {values: [127.0.0.1, peer.`+name+`.svc.cluster.local]}}}`))
	monitor := s.policy(t, name+"-monitor", monitoring(name, `{dns: {deny: {values: ["*.example.com"]}}}, {protocol: {deny: {values: [http/1.1]}}}`))
	started := s.startOnEach(t, name, nil)

	for i, pod := range started {
		finds := func(outcome string, operations ...string) {
			t.Helper()
			await(t, patience, "the rules of "+pod.Name, func() error { return s.probe(pod).finds(t, outcome, operations...) })
		}
		other := started[1-i]
		connect := "connect:" + s.probe(other).address
		finds(refused, openShadow, connect)
		s.kubectl(t, "label", "pod", "--namespace", name, other.Name, "app=peer")
		finds(allowed, connect)
	}

	list.Data["path"] = "/etc/passwd"
	must(t, s.api.Update(t.Context(), list))
	s.awaitStatus(t, monitor, is("Ready=True"), pods("2/2"))
	for _, pod := range started {
		await(t, patience, "the new path", func() error { return s.probe(pod).finds(t, refused, "open:/etc/passwd", connectSelf) })
		must(t, s.probe(pod).finds(t, allowed, openShadow))

		// Nothing answers the query, so its status is of no interest.
		s.command(t, "", "kubectl", "exec", "--namespace", name, pod.Name, "--", "sh", "-c",
			fmt.Sprintf("wget -O - http://127.0.0.1:%d/first; nslookup -type=a -timeout=1 -retry=1 Tracker.Example.com 127.0.0.1", probePort))
		s.awaitFinding(t, pod, monitor, "WouldDeny", "http/1.1")
		s.awaitFinding(t, pod, monitor, "Reported", "tracker.example.com")
	}
}
