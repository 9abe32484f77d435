//go:build cluster

package cluster

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/coverage"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
)

// delivered is a finding as an HTTP sink has it.
type delivered struct {
	finding
	Cluster, Hostname, PodUID, Container, Image, Coverage string
	PolicyGeneration                                      int
}

// testSinks has a receiver down while the agent is killed.
func testSinks(t *testing.T, s *site) {
	const address = lab.Gateway + ":8099"
	token := "Bearer " + rand.Text()
	var up atomic.Bool
	var arrived inbox[delivered]
	s.newServer(t, address, func(r *http.Request) error {
		var batch []delivered
		err := errors.Join(equal("up", up.Load(), true), equal("the token", r.Header.Get("Authorization"), token), json.NewDecoder(r.Body).Decode(&batch))
		if err == nil {
			arrived.add(batch...)
		}
		return err
	}).Start()

	s.putSecret(t, "siem", map[string][]byte{"Authorization": []byte(token)})
	s.install(t, "--set-json", `findings.secrets=["siem"]`, "--set-json",
		`findings.sinks=[{"type": "json"}, {"type": "http", "name": "siem", "url": "http://`+address+`", "headersDir": "/etc/sightline/secrets/siem"}]`)

	name, node := s.enforce(t, denyConnect), s.Nodes[0]
	pod := newPod(name, "app", node)
	s.start(t, pod)
	s.awaitStatus(t, name, is("Ready=True"), pods("1/1"))
	must(t, s.probe(pod).finds(t, refused, connectSelf))
	line := s.awaitFinding(t, pod, name, "Denied", "127.0.0.2:8080")[0]
	s.awaitStatus(t, name, is("Ready=False"), unhealthy(node.Name, coverage.ExportFailing))
	s.awaitKubectl(t, "sightline status", 1, string(coverage.ExportFailing), "sink siem")

	run := s.report(t, node).Agent.Run
	s.shell(t, node, "kill -9 "+s.agentPID(t, node))
	s.awaitNewRuns(t, []string{run})
	up.Store(true)

	var system corev1.Namespace
	must(t, s.api.Get(t.Context(), client.ObjectKey{Name: "kube-system"}, &system))
	want := delivered{
		finding: line, Cluster: string(system.UID), Hostname: node.Name, PodUID: string(pod.UID), Container: "app", Image: probeImage,
		Coverage: string(coverage.Covered), PolicyGeneration: 1,
	}
	await(t, patience, "the spooled finding", func() error {
		if got := arrived.all(); !slices.Contains(got, want) {
			return fmt.Errorf("got %+v, want %+v", got, want)
		}
		return nil
	})
	s.awaitStatus(t, name, is("Ready=True"), pods("1/1"))
	s.awaitGap(t, gap{reason: coverage.ExportFailing, namespace: name, closed: true})
}
