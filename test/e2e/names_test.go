//go:build kernel

package e2e

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/lab"
)

// testNames has real programs look a name up and speak to it. Package engine has the finer cases.
func testNames(t *testing.T, m machine) {
	const protocol, dns behavior = "protocol", "dns"
	dnsmasq, err := lab.Tool("dnsmasq")
	must(t, err)
	curl, err := lab.Tool("curl")
	must(t, err)
	resolver := exec.CommandContext(t.Context(), dnsmasq, "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/",
		"--bind-interfaces", "--listen-address=127.0.0.1", "--local-ttl=600", "--host-record=api.test,127.9.0.1", "--host-record=other.test,127.9.0.2")
	must(t, resolver.Start())
	t.Cleanup(func() { _ = resolver.Wait() }) // it is killed
	await(t, "dnsmasq", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:53")
		return err == nil && conn.Close() == nil
	})
	listener, err := net.Listen("tcp", ":"+port)
	must(t, err)
	server := http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "served\n") // the command's output tells
	})}
	go func() { _ = server.Serve(listener) }() // until it is closed
	defer server.Close()

	r := m.run(t, []policy{
		enforce.policy("egress", network.allowOnly("127.0.0.1:53", "API.test."), protocol.allowOnly("dns", "http/1.1")),
		monitor.policy("expected", rule{dns: {Allow: values{Values: []string{"api.test"}}}}),
	}, "--require-coverage").execute(dash, "-c", `
		for name in api.test other.test; do $0 nslookup -type=a $name. 127.0.0.1 >/dev/null; done
		get() { "$curl" -q --noproxy '*' --silent --insecure "$@"; echo $?; }
		curl=$1
		get http://127.9.0.1:$2
		get http://127.9.0.2:$2
		get --max-time 2 https://127.9.0.1:$2`, m.kit.busybox(), curl, port)

	equal(t, "curl's output and statuses", r.stdout, "served\n0\n7\n28\n")
	equal(t, "findings", r.counts(), map[findingKey]int{
		{"egress", network, "127.9.0.2:" + port, denied}: 1,
		{"egress", protocol, "tls/h2", denied}:           1,
		{"expected", dns, "other.test", "Reported"}:      1,
	})
	contains(t, "the report", r.rawReport, `"domain":"other.test"`)
	equal(t, "exit status", r.status, 0)
	for _, b := range []behavior{network, protocol, dns} {
		if got := r.behavior(t, b); got.State != covered || got.Backend != "cgroup" || len(got.Limits) == 0 {
			t.Errorf("got %+v, want it Covered by cgroup, with its limits", got)
		}
	}
}
