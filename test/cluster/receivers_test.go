//go:build cluster

package cluster

import (
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	lab "github.com/sightline-runtime/sightline/internal/lab/cluster"
	"github.com/sightline-runtime/sightline/internal/lab/pki"
)

const (
	webhookAddress = "127.0.0.1:9099"
	backendAddress = lab.Gateway + ":4318"
	backendSecret  = "otlp"
)

// inbox holds what arrives in the background.
type inbox[T any] struct {
	mu    sync.Mutex
	items []T
}

func (i *inbox[T]) add(items ...T) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.items = append(i.items, items...)
}

func (i *inbox[T]) all() []T {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Clone(i.items)
}

// newServer prepares an HTTP server in the cluster's network.
func (s *site) newServer(t *testing.T, address string, handle func(*http.Request) error) *httptest.Server {
	listener, err := s.Listen(address)
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(r); err != nil {
			t.Logf("%s%s: %v", address, r.URL, err)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	must(t, server.Listener.Close())
	server.Listener = listener
	t.Cleanup(server.Close)
	return server
}

// putSecret makes or replaces one in the release's namespace.
func (s *site) putSecret(t *testing.T, name string, data map[string][]byte) {
	must(t, client.IgnoreAlreadyExists(s.api.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: home}})))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name}, Data: data}
	must(t, client.IgnoreNotFound(s.api.Delete(t.Context(), secret)))
	must(t, s.api.Create(t.Context(), secret))
}

// notification is what Alertmanager posts to a webhook.
type notification struct {
	GroupKey, Status string
	Alerts           []struct {
		Status              string
		Labels, Annotations map[string]string
	}
}

// pager is the webhook. Each notification is judged once, by the test during or after which it came.
type pager struct {
	inbox[notification]
	judged int
}

// startPager runs Alertmanager with the shipped grouping and inhibition, on a shorter clock.
func (s *site) startPager(t *testing.T) *pager {
	p := &pager{}
	s.newServer(t, webhookAddress, func(r *http.Request) error {
		var n notification
		err := json.NewDecoder(r.Body).Decode(&n)
		if err == nil {
			p.add(n)
		}
		return err
	}).Start()

	shipped, err := os.ReadFile(moduleRoot + "/alerts/alertmanager.yaml")
	must(t, err)
	var config struct {
		Route     map[string]json.RawMessage `json:"route"`
		Inhibit   json.RawMessage            `json:"inhibit_rules"`
		Receivers json.RawMessage            `json:"receivers"`
	}
	must(t, yaml.UnmarshalStrict(shipped, &config))
	config.Route["group_wait"], config.Route["group_interval"] = []byte(`"3s"`), []byte(`"2s"`)
	config.Receivers = []byte(`[{"name": "sightline", "webhook_configs": [{"url": "http://` + webhookAddress + `"}]}]`)
	content, err := yaml.Marshal(config)
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "alertmanager.yml"), content, 0o644))
	s.startServer(t, dir, "alertmanager", alertmanagerAddress, "--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address=")
	return p
}

// backend is where the Collector passes spans and logs on to. It wants a client certificate and a token.
type backend struct {
	spans inbox[*tracepb.Span]
	logs  inbox[*logspb.LogRecord]
}

func (s *site) startBackend(t *testing.T) *backend {
	token := "Bearer " + rand.Text()
	authority, err := pki.NewAuthority()
	must(t, err)
	identity, err := authority.Issue("otlp", "lab", net.ParseIP(lab.Gateway))
	must(t, err)
	certificate, err := tls.X509KeyPair(identity.Cert, identity.Key)
	must(t, err)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(authority.Cert)

	s.putSecret(t, backendSecret, map[string][]byte{"token": []byte(token), "ca.crt": authority.Cert, "tls.crt": identity.Cert, "tls.key": identity.Key})
	// A Collector that an earlier run has left trusts another authority.
	s.kubectl(t, "delete", "deployment", "--namespace", home, "sightline-collector", "--ignore-not-found")

	b := &backend{}
	server := s.newServer(t, backendAddress, func(r *http.Request) error {
		if err := equal("the token", r.Header.Get("Authorization"), token); err != nil {
			return err
		}
		return b.receive(r)
	})
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}
	server.StartTLS()
	return b
}

func (b *backend) receive(r *http.Request) error {
	compressed, err := gzip.NewReader(r.Body)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(compressed)
	if err != nil {
		return err
	}
	var traces tracepb.TracesData
	var logs logspb.LogsData
	switch r.URL.Path {
	case "/v1/traces":
		err = proto.Unmarshal(body, &traces)
	case "/v1/logs":
		err = proto.Unmarshal(body, &logs)
	default:
		err = errors.New("no such signal was asked for")
	}
	for _, resource := range traces.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			b.spans.add(scope.Spans...)
		}
	}
	for _, resource := range logs.ResourceLogs {
		for _, scope := range resource.ScopeLogs {
			b.logs.add(scope.LogRecords...)
		}
	}
	return err
}

// reportedGaps holds the gaps of every version of the nodes' reports, which keep a closed one only briefly.
type reportedGaps = inbox[v1alpha1.GapReport]

func (s *site) watchReports(t *testing.T) *reportedGaps {
	watcher, err := client.NewWithWatch(s.Config, client.Options{Scheme: s.api.Scheme()})
	must(t, err)
	gaps := &reportedGaps{}
	repeat(t, 0, func(ctx context.Context) error {
		changes, err := watcher.Watch(ctx, &v1alpha1.NodeCoverageList{})
		if err != nil {
			return err
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if report, ok := change.Object.(*v1alpha1.NodeCoverage); ok {
				gaps.add(report.Status.Gaps...)
			}
		}
		return nil
	})
	return gaps
}
