//go:build cluster

package cluster

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/coverage"
	record "github.com/sightline-runtime/sightline/internal/finding"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
)

// followReadings keeps the records that the agents print. Reading a whole log for each look would starve a node.
func (m *sensed) followReadings(t *testing.T) {
	for _, node := range m.Nodes {
		agent := m.agent(t, node).Name
		repeat(t, time.Second, func(ctx context.Context) error {
			follow := m.Command(ctx, "kubectl", "logs", "--follow", "--namespace", home, agent)
			output, err := follow.StdoutPipe()
			if err := cmp.Or(err, follow.Start()); err != nil {
				return err
			}
			for lines := bufio.NewScanner(output); lines.Scan(); {
				var r record.Record
				if json.Unmarshal(lines.Bytes(), &r) == nil {
					m.readings.add(r)
				}
			}
			_ = errors.Join(output.Close(), follow.Wait()) // a log that breaks off is read again
			return nil
		})
	}
}

// awaitReading returns the first of a node's records that is wanted. If there is a provoke, it is called
// now and then until that has come.
func (m *sensed) awaitReading(t *testing.T, node lab.Node, kind record.Kind, provoke func(), wanted func(record.Record) bool) (found record.Record) {
	t.Helper()
	var provoked time.Time
	await(t, patience, fmt.Sprintf("a record of the kind %s on %s", kind, node.Name), func() error {
		all := slices.DeleteFunc(m.readings.all(), func(r record.Record) bool { return r.Node != node.Name || r.Kind != kind })
		if i := slices.IndexFunc(all, wanted); i >= 0 {
			found = all[i]
			return nil
		}
		if provoke != nil && time.Since(provoked) > 5*time.Second {
			provoke()
			provoked = time.Now()
		}
		last, _ := json.Marshal(all[max(0, len(all)-10):])
		return fmt.Errorf("of %d, the last are %s", len(all), last)
	})
	return found
}

// awaitSource waits until a node reports a source as Covered.
func (m *sensed) awaitSource(t *testing.T, node lab.Node, source coverage.Source) {
	t.Helper()
	await(t, patience, fmt.Sprintf("%s on %s", source, node.Name), func() error {
		sources := m.report(t, node).Sources
		for _, s := range sources {
			if s.Name == source && s.State == coverage.Covered {
				return nil
			}
		}
		return fmt.Errorf("the sources are %+v", sources)
	})
}

func (m *sensed) testMalware(t *testing.T) {
	detect := func(pod *corev1.Pod, name, signature string) {
		t.Helper()
		found := m.awaitReading(t, m.node(t, pod), record.KindMalware,
			func() { must(t, m.probe(pod).finds(t, allowed, "exec:/tmp/"+name)) },
			func(r record.Record) bool { return r.Target == "/tmp/"+name })
		must(t, errors.Join(equal("the pod", found.Pod, pod.Name), equal("the sum", found.Malware.SHA256, sum(script(name))),
			holds(found.Malware.Signature, signature)))
	}
	for _, pod := range m.pods {
		m.awaitSource(t, m.node(t, pod), coverage.MalwareScan)
		must(t, m.probe(pod).finds(t, allowed, "exec:/tmp/"+laterScript))
		detect(pod, knownScript, "Test.Known")
	}

	// The signal has freshclam look now. It must tell clamd, and the agent must forget that the script was clean.
	m.mirror.publish(t, time.Now(), map[string]string{"Test.Known": knownScript, "Test.Later": laterScript})
	m.shell(t, m.busy, "until pid=$(pidof freshclam); do sleep 1; done; kill -USR1 $pid")
	detect(m.pods[1], laterScript, "Test.Later")
}

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (m *sensed) testIntegrity(t *testing.T) {
	path := watchedFolder + "/." + m.name
	for _, node := range m.Nodes {
		m.awaitSource(t, node, coverage.FileIntegrity)
		pid := m.shell(t, node, "printf content | sh -c 'echo $$; exec /bin/dd status=none of="+path+"'")
		found := m.awaitReading(t, node, record.KindIntegrity, nil, func(r record.Record) bool {
			return r.Target == path && r.File.After == sum("content")
		})
		must(t, errors.Join(equal("how it was found", found.File.FoundBy, "fanotify"),
			equal("the process", fmt.Sprint(found.Process.Comm, " ", found.Process.PID), "dd "+pid)))
	}
}

func (m *sensed) testFlows(t *testing.T) {
	client, server := m.pods[0], m.pods[1]
	var api corev1.Service
	must(t, m.api.Get(t.Context(), types.NamespacedName{Namespace: "default", Name: "kubernetes"}, &api))
	for _, node := range m.Nodes {
		m.awaitSource(t, node, coverage.NetworkFlows)
	}
	connect := func() {
		must(t, m.probe(client).finds(t, allowed, "connect:"+m.probe(server).address, "connect:"+net.JoinHostPort(api.Spec.ClusterIP, "443")))
	}
	for _, want := range []struct {
		of        *corev1.Pod
		direction record.Direction
		address   string
		port      uint16
		peer      record.PeerName
	}{
		{client, record.Outbound, server.Status.PodIP, probePort, podName(server)},
		{server, record.Inbound, client.Status.PodIP, probePort, podName(client)},
		{client, record.Outbound, api.Spec.ClusterIP, 443, record.PeerName{
			Name: "default/kubernetes", NameSource: record.FromService, Namespace: "default", Service: "kubernetes",
		}},
	} {
		found := m.awaitReading(t, m.node(t, want.of), record.KindFlow, connect, func(r record.Record) bool {
			return r.Pod == want.of.Name && r.Traffic.Direction == want.direction && r.Traffic.PeerName == want.peer
		})
		must(t, errors.Join(equal("the address", found.Traffic.Address, want.address), equal("the port", found.Traffic.Port, want.port),
			equal("the process", found.Process.Comm, "probe")))
	}
}

func podName(pod *corev1.Pod) record.PeerName {
	return record.PeerName{Name: pod.Namespace + "/" + pod.Name, NameSource: record.FromPod, Namespace: pod.Namespace, Pod: pod.Name}
}
