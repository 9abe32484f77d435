package feed

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/policy"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// web is a real HTTP server behind a stub dialer and resolver. No socket is opened, whatever the address.
type web struct {
	conns  chan net.Conn
	closed chan struct{}

	mu      sync.Mutex
	handler http.HandlerFunc
	dialled []string
}

func newWeb(t *testing.T, handler http.HandlerFunc) *web {
	w := &web{conns: make(chan net.Conn), closed: make(chan struct{}), handler: handler}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		handler := w.handler
		w.mu.Unlock()
		handler(rw, r)
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(w) })
	t.Cleanup(func() {
		server.Close()
		serving.Wait()
	})
	return w
}

func (w *web) Addr() net.Addr { return &net.TCPAddr{} }

func (w *web) Close() error {
	close(w.closed)
	return nil
}

func (w *web) Accept() (net.Conn, error) {
	select {
	case conn := <-w.conns:
		return conn, nil
	case <-w.closed:
		return nil, net.ErrClosed
	}
}

func (w *web) serve(handler http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handler = handler
}

func (w *web) options() Options {
	return Options{network: network{
		proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
		lookUp: func(_ context.Context, host string) ([]netip.Addr, error) {
			addrs := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
			if host == "rebound.example" {
				addrs = append(addrs, netip.MustParseAddr("169.254.0.7"))
			}
			return addrs, nil
		},
		dial: func(_ context.Context, _, address string) (net.Conn, error) {
			w.mu.Lock()
			w.dialled = append(w.dialled, address)
			w.mu.Unlock()
			near, far := net.Pipe()
			select {
			case w.conns <- far:
				return near, nil
			case <-w.closed:
				return nil, errors.Join(net.ErrClosed, near.Close())
			}
		},
	}}
}

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, body))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
	}
}

func objectOf(t *testing.T, spec string) *v1alpha1.RuntimePolicy {
	var object v1alpha1.RuntimePolicy
	must(t, yaml.UnmarshalStrict([]byte("{metadata: {name: p}, spec: {"+spec+"}}"), &object))
	return &object
}

func blocking(t *testing.T, expression string) *v1alpha1.RuntimePolicy {
	return objectOf(t, fmt.Sprintf("evaluationInterval: 5m, behaviors: [{network: {deny: {expression: %q}}}]", expression))
}

func following(t *testing.T, opts Options, object *v1alpha1.RuntimePolicy, inputs policy.Inputs) (p *Policy, stop func()) {
	p, err := New(opts, object, inputs)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx, func() {}) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return p, stop
}

// summary gives the denied destinations and what is unusable, and ends in "gap" if that costs coverage.
func summary(p *Policy) string {
	compiled := p.State().Compiled
	parts := []string{fmt.Sprint(compiled.Network.Deny)}
	for _, problem := range compiled.Unusable {
		parts = append(parts, problem.Message)
	}
	if len(compiled.Lacks) > 0 {
		parts = append(parts, "gap")
	}
	return strings.Join(parts, " ")
}

func fetchOnce(t *testing.T, opts Options, expression string) string {
	p, err := New(opts, blocking(t, expression), policy.Inputs{})
	must(t, err)
	p.Fetch(t.Context())
	return summary(p)
}

const list = "http.get('http://feed.example/list?key=secret').body"

func TestAListIsRefreshedAndOutlivesItsFeedAndItsProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWeb(t, answering(`["192.0.2.1"]`))
		opts := w.options()
		opts.Spread = 5 * time.Second
		p, stop := following(t, opts, blocking(t, list), policy.Inputs{})
		after := func(d time.Duration, parts ...string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := summary(p); !strings.HasPrefix(got, parts[0]) || !strings.HasSuffix(got, parts[len(parts)-1]) {
				t.Fatalf("got %s, want %q", got, parts)
			}
		}
		after(0, "[] has not been fetched yet gap")
		after(opts.Spread, "[192.0.2.1]")
		unchanged := p.State().Compiled
		if after(time.Hour, "[192.0.2.1]"); p.State().Compiled != unchanged {
			t.Error("a refresh that changes nothing gives new rules")
		}
		w.serve(answering(`["192.0.2.2"]`))
		after(5*time.Minute, "[192.0.2.2]")

		stop()
		stored, err := json.Marshal(p.State().Inputs)
		must(t, err)
		var inputs policy.Inputs
		must(t, json.Unmarshal(stored, &inputs))
		w.serve(http.NotFound)
		time.Sleep(time.Hour)
		p, _ = following(t, opts, blocking(t, list), inputs)
		after(0, "[192.0.2.2] keeps its list of", "over 1 h old: it was not refreshed in time gap")
		after(90*time.Minute, "[192.0.2.2] keeps its list of", "over 2 h old: http.get: the answer has status 404 gap")
		w.serve(answering(`["192.0.2.3"]`))
		after(5*time.Minute, "[192.0.2.3]")
	})
}

func TestAnExceptionLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := following(t, Options{}, objectOf(t, `behaviors: [{open: {deny: {values: [/a]}}}], exceptions: [
			{name: a, behavior: open, values: [/a], reason: r, expires: "`+time.Now().Add(time.Hour).Format(time.RFC3339)+`"}]`), policy.Inputs{})
		for _, step := range []struct {
			wait time.Duration
			want int
		}{{time.Hour - time.Millisecond, 1}, {time.Millisecond, 0}} {
			time.Sleep(step.wait)
			if synctest.Wait(); len(p.State().Compiled.Open.Except) != step.want {
				t.Errorf("at %v: %v", time.Now(), p.State().Compiled.Open.Except)
			}
		}
	})
}

// Each node is its schedule and its HTTP client. Its CEL would add only time.
func TestAThousandNodesDoNotStampedeAFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes, spread, interval, outage = 1000, 5 * time.Second, 5 * time.Minute, 6 * time.Minute
		var mu sync.Mutex
		var bodies, refusals int
		began, perSecond := time.Now(), make([]int, 3600)
		w := newWeb(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			age := time.Since(began)
			perSecond[age/time.Second]++
			down := age > outage && age < 2*outage
			if down {
				refusals++
			} else if r.Header.Get("If-None-Match") == "" {
				bodies++
			}
			mu.Unlock()
			if down {
				w.Header().Set("Retry-After", began.Add(2*outage+time.Second).UTC().Format(http.TimeFormat))
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			answering("list")(w, r)
		})
		var running sync.WaitGroup
		for range nodes {
			running.Go(func() {
				from, when := newSource(w.options()), schedule{interval: interval, spread: spread}
				for wait := when.first(); time.Since(began)+wait < 3*outage; {
					time.Sleep(wait)
					r := from.begin(t.Context())
					status, _, body, err := r.Get("http://feed.example/")
					r.end()
					if err != nil || status == http.StatusOK && string(body) != "list" {
						t.Errorf("got %d, %q, %v", status, body, err)
					}
					wait, _ = when.next(status != http.StatusOK, r.retryAfter)
				}
			})
		}
		running.Wait()
		first, steady, recovery := slices.Max(perSecond[:6]), slices.Max(perSecond[6:outage/time.Second]), slices.Max(perSecond[2*outage/time.Second:])
		t.Logf("most requests in a second: %d at first, %d later, %d after the outage", first, steady, recovery)
		if first > 300 || steady > 25 || recovery > 300 || bodies != nodes || refusals != nodes {
			t.Errorf("%d whole answers and %d refusals, for %d nodes", bodies, refusals, nodes)
		}
	})
}

func TestRetriesBackOffUpToTheInterval(t *testing.T) {
	for interval, limit := range map[time.Duration]time.Duration{0: maxBackoff, time.Millisecond: 2 * time.Second, time.Minute: time.Minute, time.Hour: maxBackoff} {
		s := schedule{interval: interval}
		var wait time.Duration
		for range 20 {
			if wait, _ = s.next(true, 0); wait < minInterval || wait > limit {
				t.Errorf("interval %v: waits %v", interval, wait)
			}
		}
		if _, again := s.next(false, 0); wait < limit/2 || again != (interval > 0) {
			t.Errorf("interval %v: waits %v at last, and after a success fetches again: %t", interval, wait, again)
		}
	}
}

func TestLinkLocalAddressesAreNeverDialled(t *testing.T) {
	for _, host := range []string{
		"169.254.0.7", "[fe80::7]", "[fe80::7%25eth0]", "[::ffff:169.254.0.7]", "[64:ff9b::a9fe:7]", "[fd00:ec2::254]", "100.100.100.200", "rebound.example",
	} {
		w := newWeb(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				http.Redirect(w, r, "http://"+host+"/", http.StatusFound)
				return
			}
			answering(`["192.0.2.9"]`)(w, r)
		})
		direct, proxied, allowed := w.options(), w.options(), w.options()
		proxied.network.proxy, allowed.AllowLinkLocal = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.example:80"}), true
		for _, address := range []string{host, "feed.example/moved"} {
			for _, opts := range []Options{direct, proxied} {
				if got := fetchOnce(t, opts, "http.get('http://"+address+"').body"); !strings.Contains(got, "refused without --allow-link-local") {
					t.Errorf("%s by way of %s: got %s", host, address, got)
				}
			}
		}
		if !slices.Equal(slices.Compact(w.dialled), []string{"192.0.2.1:80"}) {
			t.Errorf("%s: dialled %v", host, w.dialled)
		}
		if got := fetchOnce(t, allowed, "http.get('http://feed.example/moved').body"); got != "[192.0.2.9]" {
			t.Errorf("%s, when allowed: got %s", host, got)
		}
	}
}

func TestRequestsAreBounded(t *testing.T) {
	stall := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	for message, tc := range map[string]struct {
		expression string
		handler    http.HandlerFunc
	}{
		"feed.example: no whole answer within 10s": {list, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			stall(w, r)
		}},
		"more than the limit of 30s": {"lists.range(9).map(i, http.get('http://feed.example/' + string(i)).body)", func(http.ResponseWriter, *http.Request) {
			time.Sleep(4 * time.Second)
		}},
		"larger than the limit of 4 MiB": {list, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			defer packer.Close()
			_, _ = io.WriteString(packer, strings.Repeat(" ", maxAnswer+1))
		}},
		"unexpected EOF": {list, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "192.0.2.1")
		}},
		"more than 5 redirects":    {list, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/again", http.StatusFound) }},
		"the limit of 16 requests": {"lists.range(17).map(i, http.get('http://feed.example/' + string(i)).body)", answering("::1")},
		"is not a URL":             {"http.get('file:///secret').body", stall},
		"there is no cluster":      {"resource.get('v1', 'configmaps', 'a', 'b').data.c", stall},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := fetchOnce(t, newWeb(t, tc.handler).options(), tc.expression)
			if !strings.Contains(got, message) || !strings.HasSuffix(got, "gap") || strings.Contains(got, "secret") {
				t.Errorf("got %s, want %q", got, message)
			}
			time.Sleep(time.Minute) // for the handlers
		})
	}
}
