package sink

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func TestHTTP(t *testing.T) {
	dir := t.TempDir()
	client := certify(t, dir)
	config, err := TLS{CAFile: dir + "/ca.crt", CertFile: dir + "/own.crt", KeyFile: dir + "/own.key"}.load()
	must(t, err)
	type request struct {
		Authorization, Type, Path string
		Records                   []*finding.Record
	}
	requests := make(chan request, 10)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := request{Authorization: r.Header.Get("Authorization"), Type: r.Header.Get("Content-Type"), Path: r.RequestURI}
		if err := json.NewDecoder(r.Body).Decode(&got.Records); err != nil {
			t.Error(err)
		}
		requests <- got
		w.WriteHeader(http.StatusAccepted)
	}))
	server.TLS = &tls.Config{Certificates: config.Certificates, ClientCAs: config.RootCAs, ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS13}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	// This is how the kubelet lays out a Secret.
	secret := t.TempDir()
	must(t, errors.Join(os.Mkdir(secret+"/..data", 0o700), os.Symlink("..data/authorization", secret+"/authorization")))
	d := open(t, "type: http, url: '%s/in?a=b', headersDir: %s, %s", server.URL, secret, client)
	for _, value := range []string{"Bearer first", "Bearer rotated"} {
		must(t, os.WriteFile(secret+"/..data/authorization", []byte(value+"\n"), 0o600))
		must(t, d.Send(t.Context(), samples()))
		equal(t, "request", <-requests, request{value, "application/json", "/in?a=b", samples()})
	}

	must(t, os.WriteFile(secret+"/..data/authorization", []byte("a\r\nX-Other: b"), 0o600))
	retriable(t, d.Check(), "authorization holds more than one line")
	retriable(t, open(t, "type: http, url: '%s'", server.URL).Send(t.Context(), samples()), "unknown authority")
	retriable(t, open(t, "type: http, url: '%s', tls: {caFile: %s/own.key}", server.URL, dir).Check(), "holds no certificate")
}

func TestHTTPAnswers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.FormValue("status"))
		if err != nil {
			t.Error("a redirect was followed")
			return
		}
		w.Header().Set("Location", "/")
		w.Header().Set("Retry-After", strings.ReplaceAll(r.FormValue("after"), "date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)))
		http.Error(w, "hunter2", status)
	}))
	defer server.Close()
	send := func(query string) error {
		err := open(t, "type: http, url: '%s/hunter2?%s'", server.URL, query).Send(t.Context(), samples())
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("%s: got %v, want an error without the path or the answer", query, err)
		}
		return err
	}

	for _, status := range []string{"302", "307", "401", "403", "404", "429", "500", "503"} {
		retriable(t, send("after=soon&status="+status), status)
	}
	for _, status := range []string{"400", "413", "422"} {
		if _, ok := errors.AsType[bus.RejectedError](send("status=" + status)); !ok {
			t.Errorf("%s would be retried", status)
		}
	}
	for query, want := range map[string]time.Duration{"status=429&after=120": 2 * time.Minute, "status=503&after=date": time.Hour} {
		throttled, _ := errors.AsType[bus.ThrottledError](send(query))
		equal(t, query, throttled.After.Round(time.Minute), want)
	}
	server.Close()
	retriable(t, send(""), "connection refused")
}

func TestAlertmanager(t *testing.T) {
	t.Parallel()
	notifications := make(chan []alert, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct {
			Status string
			Alerts []alert
		}
		if err := json.NewDecoder(r.Body).Decode(&message); err != nil || message.Status != "firing" {
			t.Errorf("a notification is %q: %v", message.Status, err)
		}
		notifications <- message.Alerts
	}))
	defer hook.Close()

	address := freeAddress(t)
	d := open(t, "type: alertmanager, url: 'http://%s/'", address)
	retriable(t, d.Send(t.Context(), samples()), "connection refused")
	server := serve(t, t.TempDir(), "route: {receiver: hook, group_by: ['...'], group_wait: 0s}\nreceivers: [{name: hook, webhook_configs: [{url: '"+hook.URL+"'}]}]",
		address, "alertmanager", "--config.file=config", "--storage.path=data", "--cluster.listen-address=", "--web.listen-address="+address)
	// The samples are old, as those from a spool are, and must notify all the same.
	must(t, d.Send(t.Context(), samples()))
	must(t, d.Send(t.Context(), samples()))

	got := map[string]alert{}
	for len(got) < len(samples()) {
		select {
		case alerts := <-notifications:
			got[alerts[0].Annotations["id"]] = alerts[0]
		case <-time.After(patience):
			t.Fatalf("notified of %d findings:\n%s", len(got), server.Tail(20))
		}
	}
	equal(t, "labels", got["id0"].Labels, map[string]string{
		"alertname": "SightlineFinding", "severity": "warning", "fingerprint": "print0", "kind": "violation", "cluster": "prod", "node": "n1",
		"namespace": "shop", "pod": "api-0", "container": "app", "policy": "payments", "behavior": "open", "action": "Denied",
	})
	equal(t, "summary", got["id0"].Annotations["summary"], "Denied open /etc/shadow (policy payments) in shop/api-0 on n1")
	equal(t, "the notice", got["id6"].Annotations["summary"], "the limit suppressed 3")
	host := got["id7"]
	equal(t, "the host's detection", []string{host.Labels["severity"], host.Annotations["summary"], host.Annotations["hostGeneration"], host.Annotations["clusterUID"]},
		[]string{"critical", `Critical: "\xff\n loaded a module" (rule host-module) on n1`, "9f2c", "c1d"})
	equal(t, "the generation of a pod in the same batch", got["id0"].Annotations["hostGeneration"], "")
	printable(t, "a summary", got["id1"].Annotations["summary"])

	response, err := http.Get("http://" + address + "/api/v2/alerts")
	must(t, err)
	defer response.Body.Close()
	var active []alert
	must(t, json.NewDecoder(response.Body).Decode(&active))
	equal(t, "alerts after two deliveries", len(active), len(samples()))
}
