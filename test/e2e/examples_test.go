//go:build kernel

package e2e

import (
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/lab"
)

// example is a file in examples/, named after its one policy.
type example struct {
	*testing.T
	machine
	name string
}

func TestExamples(t *testing.T) {
	runs := map[string]func(example){
		"protect-credentials": example.protectCredentials, "no-shells": example.noShells, "one-program": example.oneProgram,
		"no-cloud-metadata": example.noCloudMetadata, "egress-allow-list": example.egressAllowList, "encrypted-only": example.encryptedOnly,
		"threat-feed": example.threatFeed, "blocklist-from-configmap": example.blocklistFromConfigMap, "unexpected-dns": example.unexpectedDNS,
		"package-installs": example.packageInstalls, "token-readers": example.tokenReaders, "temporary-exception": example.temporaryException,
	}
	files, err := filepath.Glob(moduleRoot + "/examples/*.yaml")
	must(t, err)
	var names []string
	var tests []test
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		names = append(names, name)
		tests = append(tests, test{name: name, on: []string{host}, run: func(t *testing.T, m machine) { runs[name](example{t, m, name}) }})
	}
	if equal(t, "the examples, against those with a test", names, slices.Sorted(maps.Keys(runs))); !t.Failed() {
		onMachines(t, tests)
	}
}

// prepare takes pairs of a text in the example and what stands for it here, such as a folder or a
// server of the test's own.
func (e example) prepare(replacements ...string) *invocation {
	written := readFile(e.T, moduleRoot+"/examples/"+e.name+".yaml")
	for pair := range slices.Chunk(replacements, 2) {
		contains(e.T, "the example", written, pair[0])
	}
	inv := e.run(e.T, nil, "--require-coverage")
	inv.folder.write("policies/example.yaml", strings.NewReplacer(replacements...).Replace(written))
	return inv
}

// found checks that a run was covered, and had one finding for each target and no other.
func (e example) found(r result, action string, targets ...string) {
	e.Helper()
	var got []string
	for _, f := range r.Findings {
		if got = append(got, f.Target); f.Policy != e.name || f.Action != action {
			e.Errorf("a finding is %+v", f.findingKey)
		}
	}
	equal(e.T, "the targets of the findings", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(targets)))
	equal(e.T, "exit status", r.status, 0)
}

func (e example) tool(name string) string {
	path, err := lab.Tool(name)
	must(e.T, err)
	return path
}

// resolver gives each name an address, and returns the operation that asks for one.
func (e example) resolver(addresses map[string]string) func(name string) operation {
	args := []string{"--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--pid-file=", "--bind-interfaces", "--listen-address=127.0.0.1", "--local-ttl=600"}
	for name, address := range addresses {
		args = append(args, "--host-record="+name+","+address)
	}
	server := exec.Command(e.tool("dnsmasq"), args...)
	must(e.T, server.Start())
	e.Cleanup(func() {
		must(e.T, server.Process.Kill())
		_ = server.Wait()
	})
	await(e.T, "the resolver", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:53")
		return err == nil && conn.Close() == nil
	})
	return func(name string) operation {
		return runProgram{Path: e.kit.busybox(), Args: []string{"nslookup", "-type=a", name, "127.0.0.1"}}
	}
}

func (e example) protectCredentials() {
	files := newFolder(e.T)
	key, env := files.file("home/.ssh/id_ed25519"), files.file("app/.env")
	s := e.prepare("/home/app", files.path("home")).drive()
	for _, path := range []string{"/etc/shadow", key, env} {
		s.isRefused(openFile{Path: path})
	}
	s.succeeds(openFile{Path: files.file("home/.profile")})
	e.found(s.finish(), denied, "/etc/shadow", key, env)
}

func (e example) noShells() {
	s := e.prepare().drive()
	s.isRefused(runProgram{Path: dash, Args: []string{"-c", "true"}})
	s.succeeds(runProgram{Path: e.kit.busybox(), Args: []string{"true"}})
	e.found(s.finish(), denied, dash)
}

func (e example) oneProgram() {
	s := e.prepare("/app/server", e.kit.tests()).drive()
	s.isRefused(runProgram{Path: e.kit.busybox(), Args: []string{"true"}})
	s.succeeds(inChild{changeRoot{"/"}, openFile{Path: "/etc/passwd"}})
	e.found(s.finish(), denied, e.kit.busybox())
}

// Nothing is sent to a metadata address, so addresses on loopback stand for them.
func (e example) noCloudMetadata() {
	equal(e.T, "check's exit status", e.sightline(e.T, "check", filepath.Join(e.root(), "examples", e.name+".yaml")).execute().status, 0)
	s := e.prepare("169.254.169.254", "127.9.0.1", "fd00:ec2::254", "2001:db8:1::1").drive()
	s.isRefused(reach{tcp, "127.9.0.1:80"})
	s.isRefused(reach{tcp, "[2001:db8:1::1]:80"})
	s.succeeds(reach{udp, "127.9.0.1:53"})
	e.found(s.finish(), denied, "127.9.0.1:80", "[2001:db8:1::1]:80")
}

func (e example) root() string {
	root, err := filepath.Abs(moduleRoot)
	must(e.T, err)
	return root
}

// With no cluster a Service is a domain, which the resolver itself cannot be.
func (e example) egressAllowList() {
	lookUp := e.resolver(map[string]string{"postgres.shop.svc.cluster.local": "127.9.1.1", "api.payments.example": "127.9.1.2", "other.example": "127.9.1.3"})
	s := e.prepare("kube-dns.kube-system.svc.cluster.local", "127.0.0.1").drive()
	for _, name := range []string{"postgres.shop.svc.cluster.local", "api.payments.example", "other.example"} {
		s.succeeds(lookUp(name))
	}
	s.succeeds(reach{udp, "127.9.1.1:5432"})
	s.succeeds(reach{udp, "127.9.1.2:443"})
	s.isRefused(reach{tcp, "127.9.1.2:80"})
	s.isRefused(reach{tcp, "127.9.1.3:443"})
	e.found(s.finish(), denied, "127.9.1.2:80", "127.9.1.3:443")
}

func (e example) encryptedOnly() {
	var served atomic.Int32
	handler := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) })
	plain, encrypted := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer encrypted.Close()
	r := e.prepare().execute(dash, "-c", `"$0" -q --noproxy '*' -sk "$1" && ! "$0" -q --noproxy '*' -sm 2 "$2"`, e.tool("curl"), encrypted.URL, plain.URL)
	equal(e.T, "requests served", served.Load(), 1)
	e.found(r, denied, "http/1.1")
}

func (e example) threatFeed() {
	var list atomic.Pointer[string]
	feed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if body := list.Load(); body != nil {
			_, _ = io.WriteString(w, *body)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer feed.Close()
	prepare := func() *invocation { return e.prepare("https://feed.example", feed.URL, "15m", "1s") }
	first, second := reach{udp, "127.9.2.1:1"}, reach{udp, "127.9.3.1:1"}

	never := prepare().execute(dash, "-c", "true")
	equal(e.T, "exit status, with no list", never.status, statusGap)
	contains(e.T, "standard error", never.stderr, "status 503; it denies nothing")

	list.Store(new("; a header\r\n127.9.2.0/24 ; why\r\n"))
	s := prepare().drive()
	s.isRefused(first)
	s.succeeds(second)
	list.Store(new("# a header\n127.9.3.1\n"))
	await(e.T, "the next list", func() bool { return s.do(second) != nil })
	s.succeeds(first)
	e.found(s.finish(), denied, first.To, second.To)

	s = prepare().drive()
	list.Store(nil)
	time.Sleep(3 * time.Second) // a refresh is due each second, and nothing shows that it has failed until the end
	s.isRefused(second)
	stale := s.finish()
	stale.checkGaps(e.T, enforce.gaps("RuleError", network)...)
	contains(e.T, "standard error", stale.stderr, "keeps its list of", "under 1 min old")
}

// The package feed runs it against an API server.
func (e example) blocklistFromConfigMap() {
	r := e.prepare().execute(dash, "-c", "true")
	equal(e.T, "exit status", r.status, statusGap)
	contains(e.T, "standard error", r.stderr, "resource.get: there is no cluster to read from here")
}

func (e example) unexpectedDNS() {
	names := map[string]string{"db.shop.svc.cluster.local": "127.9.4.1", "api.payments.example": "127.9.4.2", "payments.example": "127.9.4.3", "paste.example": "127.9.4.4"}
	lookUp := e.resolver(names)
	s := e.prepare().drive()
	for name := range names {
		s.succeeds(lookUp(name))
	}
	e.found(s.finish(), "Reported", "payments.example", "paste.example")
}

// The execs that the filter turns down come first, and must not hide the same program's later one.
func (e example) packageInstalls() {
	python := newFolder(e.T).install("python", dash)
	s := e.prepare().drive()
	for _, args := range [][]string{{"a.py"}, {"-m", "pip", "list"}, {"-m", "pip", "install", "b"}, {"a.py"}} {
		s.succeeds(runProgram{Path: python, Args: append([]string{"-c", "true"}, args...)})
	}
	r := s.finish()
	e.found(r, wouldDeny, python)
	f := r.finding(e.T, python)
	equal(e.T, "the finding's count", f.Count, 1)
	contains(e.T, "the finding's arguments", strings.Join(f.Process.Args, " "), "pip install b")
}

func (e example) tokenReaders() {
	files := newFolder(e.T)
	token := files.file("token")
	s := e.prepare("/var/run/secrets/kubernetes.io/serviceaccount/token", token).drive()
	server, other := files.install("server", dash), files.install("other", dash)
	for _, program := range []string{server, other, server} {
		s.succeeds(runProgram{Path: program, Args: []string{"-c", `true <"$0"; true <"$0"`, token}})
	}
	r := s.finish()
	e.found(r, wouldDeny, token)
	equal(e.T, "the finding's count", r.finding(e.T, token).Count, 2)
	equal(e.T, "the finding's program", r.finding(e.T, token).Process.Path, other)
}

func (e example) temporaryException() {
	excused, other := reach{udp, "127.9.5.7:5432"}, reach{udp, "127.9.5.8:5432"}
	s := e.prepare("192.0.2.", "127.9.5.", "2030-01-31T18:00:00Z", time.Now().Add(time.Hour).Format(time.RFC3339)).drive()
	s.succeeds(repeat{excused, 3})
	s.isRefused(other)
	r := s.finish()
	e.found(r, denied, other.To)
	contains(e.T, "standard error", r.stderr, "exception orders-migration, hits: 3")
}

func TestAnExceptionLapsesWhileACommandRuns(t *testing.T) {
	onMachines(t, []test{{name: "open", on: []string{host}, run: func(t *testing.T, m machine) {
		files := newFolder(t)
		excused, other := openFile{Path: files.file("keys/a")}, openFile{Path: files.file("keys/b")}
		expires := time.Now().Add(8 * time.Second)
		inv := m.run(t, nil, "--require-coverage")
		inv.folder.write("policies/p.yaml", enforce.policy("keys", opens.deny(files.path("keys")+"/**")).encode(t)+
			"    exceptions: [{name: a, behavior: open, values: ["+files.symlink("link", excused.Path)+"], reason: r, expires: "+expires.Format(time.RFC3339Nano)+"}]\n")
		s := inv.drive()
		s.succeeds(excused)
		s.isRefused(other)
		time.Sleep(time.Until(expires) + 100*time.Millisecond)
		s.isRefused(excused)
		r := s.finish()
		equal(t, "findings", r.counts(), map[findingKey]int{{"keys", opens, excused.Path, denied}: 1, {"keys", opens, other.Path, denied}: 1})
		contains(t, "standard error", r.stderr, "exception a, hits: 1")
		r.checkGaps(t)
	}}})
}
