package sink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
	"github.com/sightline-runtime/sightline/internal/lab/pki"
	"github.com/sightline-runtime/sightline/internal/text"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// retriable wants an error that names a cause and keeps the findings.
func retriable(t *testing.T, err error, cause string) {
	t.Helper()
	if _, rejected := errors.AsType[bus.RejectedError](err); err == nil || rejected || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %#v (%v), want an error to retry that says %q", err, err, cause)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		must(t, err)
	}
	return string(content)
}

// open makes the destination of one sink, given in YAML.
func open(t *testing.T, format string, args ...any) bus.Destination {
	t.Helper()
	config, err := parse(strings.NewReader("sinks: [{" + fmt.Sprintf(format, args...) + "}]"))
	must(t, err)
	sinks, err := config.Build(t.Context(), Setting{Version: "v1", Resource: resource.NewSchemaless(attribute.String("service.name", "test"))})
	must(t, err)
	t.Cleanup(sinks[0].Destination.Close)
	return sinks[0].Destination
}

// samples has every kind of finding but a sensor's, and all that a workload could put into one.
func samples() []*finding.Record {
	long := strings.Repeat("\x1b", 4000)
	records := []*finding.Record{
		{Behavior: coverage.Open, Target: "/etc/shadow", Action: finding.Denied},
		{Behavior: coverage.Open, Target: text.Exact("/a\n<13>1 forged\x1b[2J\xff\",;=1"), Action: finding.WouldDeny},
		{Behavior: coverage.Exec, Target: "/" + long, Action: finding.Denied, Process: (&finding.Process{Path: long, Args: []string{long}}).Actor()},
		{Behavior: coverage.Network, Target: "[2001:db8::1]:443", Action: finding.Denied, Peer: "[2001:db8::1]:443", Domain: "example.com"},
		{Behavior: coverage.Protocol, Target: "tls/h2", Action: finding.WouldDeny, Peer: "192.0.2.1:443", Protocol: "tls", ALPN: "h2"},
		{Behavior: coverage.DNS, Target: "=cmd|' /c calc'!a1", Action: finding.Reported},
		{Kind: finding.KindSuppression, Action: finding.Reported, Message: "the limit suppressed 3", Process: new(finding.Process).Actor()},
		{
			Kind: finding.KindDetection, Policy: "host-module", Behavior: coverage.Syscall, Target: "init_module", Action: finding.Reported,
			Severity: "Critical", MITRE: []string{"TA0003", "T1547.006"}, Message: text.Exact("\xff\n loaded a module"),
			Workload: finding.Workload{HostGeneration: "9f2c"}, Process: new(finding.Process).Actor(),
		},
	}
	for i, r := range records {
		r.ID, r.Fingerprint, r.Count = fmt.Sprint("id", i), fmt.Sprint("print", i), 3
		r.First = time.Date(2026, 1, 1, 10, 0, 0, 250_000_000, time.UTC)
		r.Time, r.Last = r.First.Add(time.Second), r.First.Add(time.Second)
		if r.Origin = (finding.Origin{Cluster: "prod", ClusterUID: "c1d", Node: "n1", Hostname: "n1"}); r.Kind != "" {
			continue
		}
		r.Kind, r.Policy, r.Generation, r.Coverage = finding.KindViolation, "payments", 4, coverage.Covered
		r.Workload = finding.Workload{
			Namespace: "shop", Pod: "api-0", PodUID: "0b5e", OwnerKind: "StatefulSet", OwnerName: "api", Container: "app", ContainerID: "e446", Image: "example.com/api:1",
		}
		if r.Process.Path == "" {
			r.Process = (&finding.Process{
				PID: 589, UID: 1000, Comm: "cat", Path: "/bin/cat", Args: []string{"-cat", "a b", "--token=x"}, Parents: []finding.Parent{{PID: 573, Comm: "sh"}},
			}).Actor()
		}
	}
	return records
}

// readings has one of each sensor.
func readings() (records []*finding.Record) {
	long := strings.Repeat("\x1b", 4000)
	for i, p := range []finding.Particulars{
		{File: &finding.FileChange{Change: finding.Renamed, From: "/" + long, EarlierProgram: long, After: "cd", Others: []finding.Ancestor{{PID: 9, Comm: "mv"}}}},
		{Traffic: &finding.Traffic{
			Direction: finding.Outbound, Transport: "tcp", Address: "192.0.2.1", Port: 443,
			PeerName: finding.PeerName{Name: long[:256], NameError: long[:256]}, Volume: finding.Volume{BytesSent: 70},
		}},
		{Malware: &finding.Infection{Signature: "Test\n\x1b[2J", SHA256: "ab", Size: 68}},
		{SBOM: &finding.Inventory{Digest: "sha256:ef", Packages: 12}},
	} {
		r := samples()[0]
		r.Behavior = []coverage.Behavior{coverage.Integrity, coverage.Flow, coverage.Malware, coverage.SBOM}[i]
		r.ID, r.Fingerprint, r.Particulars = fmt.Sprint("reading", i), fmt.Sprint("reading", i), p
		r.Kind, r.Policy, r.Generation, r.Action = finding.Kind(r.Behavior), string(r.Behavior.Source()), 0, finding.Reported
		records = append(records, r)
	}
	records[1].Message, records[2].Severity = "curl sent 70 bytes", "Critical"
	return records
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// certify leaves ca.crt, own.crt and own.key in a folder, and returns the YAML of a client that has them.
func certify(t *testing.T, dir string) string {
	ca, err := pki.NewAuthority()
	must(t, err)
	own, err := ca.Issue("own", "", net.IPv4(127, 0, 0, 1))
	must(t, errors.Join(err, ca.Write(dir+"/ca"), own.Write(dir+"/own")))
	return fmt.Sprintf("tls: {caFile: %[1]s/ca.crt, certFile: %[1]s/own.crt, keyFile: %[1]s/own.key}", dir)
}

// receiver is a real server, whose configuration is the file "config" in its folder.
type receiver struct {
	daemon.Daemon
	t *testing.T
}

func serve(t *testing.T, dir, config, address, program string, args ...string) receiver {
	t.Helper()
	path, err := lab.Tool(program)
	must(t, err)
	r := receiver{daemon.Daemon{Dir: dir, Name: program}, t}
	must(t, os.WriteFile(dir+"/config", []byte(config), 0o600))
	must(t, r.Start(append([]string{path}, args...)...))
	t.Cleanup(func() { must(t, r.Stop()) })
	r.await(func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return r
}

func (r receiver) await(ready func() error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	must(r.t, r.Await(ctx, func(context.Context) error { return ready() }))
}

// awaitLines returns the lines of a file that the server writes, once there are enough.
func (r receiver) awaitLines(name string, count int) []string {
	r.t.Helper()
	var content string
	r.await(func() error {
		if content = read(r.t, r.Dir+"/"+name); strings.Count(content, "\n") < count {
			return fmt.Errorf("%s has fewer than %d lines:\n%s", name, count, content)
		}
		return nil
	})
	return strings.Split(strings.TrimSuffix(content, "\n"), "\n")
}
