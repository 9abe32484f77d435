//go:build apiserver

package feed

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/internal/policyfile"
	"github.com/sightline-runtime/sightline/policy"
)

const manifest = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: agent, namespace: default}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: security}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: blocklist, namespace: security}, data: {addresses: "192.0.2.1\n198.51.100.0/24\n"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: agent}, rules: [
  {apiGroups: [""], resources: [services], verbs: [list, watch]},
  {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]},
  {apiGroups: [""], resources: [configmaps], resourceNames: [blocklist, absent], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: agent},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: agent}, subjects: [{kind: ServiceAccount, name: agent, namespace: default}]}
`

// requests notes the paths and selectors that are asked for.
type requests struct {
	http.RoundTripper
	seen *sync.Map
}

func (r requests) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	r.seen.Store(request.URL.Path+" "+query.Get("fieldSelector")+query.Get("labelSelector"), true)
	return r.RoundTripper.RoundTrip(request)
}

func await(t *testing.T, p *Policy, start, end string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if got := summary(p); strings.HasPrefix(got, start) && strings.HasSuffix(got, end) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("got %s, want %s ... %s", got, start, end)
		}
	}
}

func TestCluster(t *testing.T) {
	server := apiserver.New(t)
	apply := func(format string, args ...any) {
		must(t, server.Apply(t.Context(), fmt.Appendf(nil, format, args...)))
	}
	apply("---" + manifest)
	config, err := server.AsServiceAccount(t.Context(), "default", "agent")
	must(t, err)
	var seen sync.Map
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return requests{next, &seen} })
	cluster, err := NewCluster(config, "Corp.test.")
	must(t, err)
	opts := Options{Cluster: cluster}

	t.Run("the example reads its ConfigMap", func(t *testing.T) {
		bundle := policyfile.Load([]string{"../../examples/blocklist-from-configmap.yaml"}, nil)
		must(t, bundle.Err())
		object := bundle.Sources[0].Object
		object.Spec.EvaluationInterval.Duration = time.Second
		p, _ := following(t, opts, object, policy.Inputs{})
		await(t, p, "[192.0.2.1 198.51.100.0/24]", "]")
		apply(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "blocklist", "namespace": "security"}, "data": {"addresses": "192.0.2.2"}}`)
		await(t, p, "[192.0.2.2]", "]")
		apply(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "blocklist", "namespace": "security"}, "data": {"addresses": "kubernetes.default.svc.corp.test"}}`)
		await(t, p, "[10.96.0.1", "]")
	})

	t.Run("resource.get reads only single objects that are granted", func(t *testing.T) {
		for arguments, message := range map[string]string{
			"'v1', 'configmaps', 'security', 'other'":       "may not read /api/v1/namespaces/security/configmaps/other; list it in",
			"'apps/v1', 'deployments', 'a', 'b'":            "may not read /apis/apps/v1/namespaces/a/deployments/b",
			"'v1', 'nodes', '', 'a'":                        "may not read /api/v1/nodes/a",
			"'v1', 'configmaps', 'security', 'absent'":      `configmaps "absent" not found`,
			"'v1', 'ConfigMap', 'security', 'blocklist'":    "write its plural",
			"'v1', 'services', 'default', ''":               "is not the name of an object",
			"'v1', 'configmaps', 'security', 'blocklist/x'": "is not the name of an object",
			"'v1', 'configmaps', '..', 'blocklist'":         "is not a namespace",
			"'../v1', 'configmaps', 'security', 'a'":        "is not an apiVersion",
		} {
			if got := fetchOnce(t, opts, "resource.get("+arguments+").data.a"); !strings.Contains(got, message) {
				t.Errorf("%s: got %s, want %q", arguments, got, message)
			}
		}
	})

	t.Run("Services", func(t *testing.T) {
		seen.Clear()
		endpoints := func(ready bool) {
			apply(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web-1, namespace: default, labels: {kubernetes.io/service-name: web}},
  addressType: IPv4, ports: [{name: http, port: 8080}], endpoints: [
  {addresses: [10.1.0.1], hostname: web-0, conditions: {ready: true}}, {addresses: [10.1.0.2], hostname: web-1, conditions: {ready: %t}}]}`, ready)
		}
		whole, stopWhole := following(t, opts, blocking(t, "['web.default.svc.corp.test:80']"), policy.Inputs{})
		one, stopOne := following(t, opts, blocking(t, "['web-1.web.default.svc.corp.test']"), policy.Inputs{})
		await(t, whole, "[]", "Service default/web does not exist")

		apply("---\n{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {clusterIP: 10.96.0.7, ports: [{name: http, port: 80}]}}")
		endpoints(false)
		await(t, whole, "[10.96.0.7:80 10.1.0.1:8080]", "]")
		await(t, one, "[]", "has no ready endpoint web-1")
		endpoints(true)
		await(t, one, "[10.1.0.2]", "]")

		must(t, server.Stop())
		await(t, one, "[10.1.0.2]", "connection refused gap")
		inputs := one.State().Inputs
		stopWhole()
		stopOne()
		if len(cluster.services) > 0 {
			t.Errorf("no policy names them, but these are watched: %v", cluster.services)
		}
		restarted, _ := following(t, opts, blocking(t, "['web-1.web.default.svc.corp.test']"), inputs)
		await(t, restarted, "[10.1.0.2]", "connection refused gap")
		must(t, server.Restart(t.Context()))
		await(t, restarted, "[10.1.0.2]", "]")

		out, err := server.Command(t.Context(), "kubectl", "delete", "service", "web").CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		await(t, restarted, "[]", "does not exist")
		for request := range seen.Range {
			if request != "/api/v1/namespaces/default/services metadata.name=web" &&
				request != "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices kubernetes.io/service-name=web" {
				t.Errorf("asked for %s", request)
			}
		}
	})
}
