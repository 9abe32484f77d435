//go:build apiserver

package charts

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

func account(name string) string { return "system:serviceaccount:" + home + ":" + name }

// neverAllowed is what none of the chart's roles may grant.
func neverAllowed() []string {
	return []string{
		"get secrets " + home, "list secrets " + home, "get configmaps " + home,
		"create pods " + home, "patch pods " + home, "delete pods " + home, "create pods/exec " + home, "get pods/log default",
		"create serviceaccounts/token " + home, "patch daemonsets.apps " + home, "patch nodes", "get nodes/proxy", "patch namespaces",
		"create runtimepolicies.sightline.dev", "update runtimepolicies.sightline.dev", "patch runtimepolicies.sightline.dev",
		"create detectionrules.sightline.dev", "update detectionrules.sightline.dev", "delete detectionrules.sightline.dev",
		"delete runtimepolicies.sightline.dev", "patch leases.coordination.k8s.io kube-node-lease",
		"update customresourcedefinitions.apiextensions.k8s.io", "delete validatingadmissionpolicybindings.admissionregistration.k8s.io",
	}
}

// wantAccess asks the authorizer about requests of the form "VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAMESPACE[/NAME]]".
func (c cluster) wantAccess(t *testing.T, user string, allowed, denied []string) {
	t.Helper()
	check := func(request string, want bool) error {
		var asked authorizationv1.ResourceAttributes
		asked.Verb, asked.Resource, _ = strings.Cut(request, " ")
		asked.Resource, asked.Namespace, _ = strings.Cut(asked.Resource, " ")
		asked.Namespace, asked.Name, _ = strings.Cut(asked.Namespace, "/")
		asked.Resource, asked.Subresource, _ = strings.Cut(asked.Resource, "/")
		asked.Resource, asked.Group, _ = strings.Cut(asked.Resource, ".")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &asked}}
		review, err := c.admin.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed != want {
			return fmt.Errorf("may %s %s? %t, want %t", user, request, !want, want)
		}
		return err
	}
	// These come first, to show that the authorizer has seen the bindings.
	for _, request := range allowed {
		eventually(t, func() error { return check(request, true) })
	}
	for _, request := range denied {
		if err := check(request, false); err != nil {
			t.Error(err)
		}
	}
}

func (c cluster) roles(t *testing.T) {
	const (
		writeStatus   = "update runtimepolicies.sightline.dev/status"
		writeReport   = "patch nodecoverages.sightline.dev"
		writeHistory  = "delete coveragegaps.sightline.dev"
		writeLease    = "patch leases.coordination.k8s.io " + home
		readHistory   = "list coveragegaps.sightline.dev"
		writeBaseline = "update baselines.sightline.dev"
		writeShare    = "patch baselineshares.sightline.dev"
		readLogs      = "get pods/log " + home
	)
	c.wantAccess(t, account("sightline-agent"), []string{
		"watch pods", "watch services", "watch endpointslices.discovery.k8s.io", writeReport, writeLease,
		"watch nodes", "watch detectionrules.sightline.dev", "watch baselines.sightline.dev", writeShare,
	}, append(neverAllowed(), writeBaseline, "create baselines.sightline.dev", "delete baselines.sightline.dev", "update detectionrules.sightline.dev/status",
		"create reports.openreports.io default", "get configmaps default/paths",
		"get imagesboms.sightline.dev", "create imagesboms.sightline.dev", "create sbomparts.sightline.dev",
		writeStatus, writeHistory, readHistory, readLogs, "create events "+home, "update clustercoverages.sightline.dev",
		// The admission policies do not judge deletions.
		"delete baselineshares.sightline.dev", "deletecollection baselineshares.sightline.dev",
		"delete nodecoverages.sightline.dev", "deletecollection nodecoverages.sightline.dev",
		"delete leases.coordination.k8s.io "+home, "deletecollection leases.coordination.k8s.io "+home))
	c.wantAccess(t, account("sightline-controller"), []string{writeStatus, writeHistory, writeLease, writeBaseline}, append(neverAllowed(),
		writeReport, writeShare, "create nodecoverages.sightline.dev", "update nodecoverages.sightline.dev", readLogs, "list daemonsets.apps"))

	c.run(t, "kubectl create clusterrolebinding auditor --clusterrole=sightline-auditor --user=auditor")
	c.run(t, "kubectl create clusterrolebinding viewer --clusterrole=sightline-viewer --user=viewer --user=support")
	c.run(t, "kubectl create rolebinding support --clusterrole=sightline-support --user=support")
	readOnly := append(neverAllowed(), writeStatus, writeReport, writeHistory, writeLease, writeBaseline, writeShare)
	c.wantAccess(t, "support", []string{"list pods", readLogs}, readOnly)
	c.wantAccess(t, "viewer", []string{"list pods", readHistory, "get baselines.sightline.dev"}, append(readOnly, readLogs))
	c.wantAccess(t, "auditor", []string{readHistory}, append(readOnly, readLogs, "list pods", "get baselines.sightline.dev"))
}

// refusal returns nil if a request was forbidden for the given reason.
func refusal(err error, reason string) error {
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), reason) {
		return nil
	}
	return errors.Join(fmt.Errorf("the request was not refused with %q", reason), err)
}

// collection is one of the kinds that agents write.
type collection struct {
	path string
	make func(metav1.ObjectMeta) metav1.Object
}

func (k collection) create(t *testing.T, as rest.Interface, meta metav1.ObjectMeta, dryRun ...string) error {
	return as.Post().AbsPath(k.path).VersionedParams(&metav1.CreateOptions{DryRun: dryRun}, metav1.ParameterCodec).
		SetHeader("Content-Type", "application/json").Body(must(json.Marshal(k.make(meta)))).Do(t.Context()).Error()
}

func (k collection) patch(t *testing.T, as rest.Interface, name string) error {
	return as.Patch(types.MergePatchType).AbsPath(k.path, name).
		Body([]byte(`{"metadata": {"annotations": {"example.com/test": "` + t.Name() + `"}}}`)).Do(t.Context()).Error()
}

// apply is a patch that creates what is missing.
func (k collection) apply(t *testing.T, as rest.Interface, name string) error {
	return as.Patch(types.ApplyPatchType).AbsPath(k.path, name).Param("fieldManager", "test").Param("force", "true").
		Body(must(json.Marshal(k.make(metav1.ObjectMeta{Name: name})))).Do(t.Context()).Error()
}

func leases() collection {
	return collection{"/apis/coordination.k8s.io/v1/namespaces/" + home + "/leases", func(meta metav1.ObjectMeta) metav1.Object {
		return &coordinationv1.Lease{TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}, ObjectMeta: meta}
	}}
}

func reports() collection {
	return collection{"/apis/sightline.dev/v1alpha1/nodecoverages", func(meta metav1.ObjectMeta) metav1.Object {
		now := metav1.Now()
		return &v1alpha1.NodeCoverage{
			TypeMeta: metav1.TypeMeta{APIVersion: "sightline.dev/v1alpha1", Kind: "NodeCoverage"}, ObjectMeta: meta,
			Status: v1alpha1.NodeReport{Agent: v1alpha1.AgentInfo{Started: now}, Changed: now, State: coverage.Covered, Discovery: v1alpha1.DiscoveryNRI},
		}
	}}
}

func client(config *rest.Config, err error) rest.Interface {
	must(config, err).QPS = -1
	return must(kubernetes.NewForConfig(config)).Discovery().RESTClient()
}

// agentOn returns a client with the token that the kubelet would give the agent of a new node.
func (c cluster) agentOn(t *testing.T, daemonSet object, node string) rest.Interface {
	must(c.admin.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, metav1.CreateOptions{}))
	pod := must(c.admin.CoreV1().Pods(home).Create(t.Context(), podOf(daemonSet, strings.ReplaceAll("agent-"+node[:min(len(node), 40)]+"0", ".", "-"), node), metav1.CreateOptions{}))
	return client(c.AsPod(t.Context(), pod))
}

func (c cluster) admission(t *testing.T) {
	daemonSet := parse(render(t))["DaemonSet/sightline-agent"]
	one, two := c.agentOn(t, daemonSet, "one"), c.agentOn(t, daemonSet, "two")
	unbound := client(c.AsServiceAccount(t.Context(), home, "sightline-agent"))
	const notItsOwn = "the agent of node one may write only"

	for _, k := range []collection{reports(), leases()} {
		// A policy takes a moment to come into force.
		eventually(t, func() error {
			return refusal(k.create(t, one, metav1.ObjectMeta{Name: "two"}, metav1.DryRunAll), notItsOwn)
		})
		if err := errors.Join(
			k.create(t, one, metav1.ObjectMeta{Name: "one"}), k.patch(t, one, "one"), k.apply(t, two, "two"),
			refusal(k.patch(t, one, "two"), notItsOwn),
			refusal(k.apply(t, one, "two"), notItsOwn),
			refusal(k.apply(t, one, "three"), notItsOwn),
			refusal(k.create(t, one, metav1.ObjectMeta{GenerateName: "one"}), notItsOwn),
			refusal(k.patch(t, unbound, "one"), "must be bound to a node"),
		); err != nil {
			t.Errorf("%s: %v", k.path, err)
		}
	}

	c.shareAdmission(t, one, two, c.agentOn(t, daemonSet, strings.Repeat("long.", 45)+"name"))

	controller := client(c.AsServiceAccount(t.Context(), home, "sightline-controller"))
	for _, name := range []string{heartbeat.Controller, heartbeat.Election} {
		namesake := c.agentOn(t, daemonSet, name)
		if err := errors.Join(
			refusal(leases().create(t, namesake, metav1.ObjectMeta{Name: name}), "the controller's Leases"),
			leases().create(t, controller, metav1.ObjectMeta{Name: name}),
			refusal(leases().patch(t, namesake, name), "the controller's Leases"),
			refusal(leases().patch(t, one, name), notItsOwn),
			leases().patch(t, controller, "two"),
		); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func (c cluster) shareAdmission(t *testing.T, one, two, long rest.Interface) {
	const path, notItsOwn, misnamed = "/apis/sightline.dev/v1alpha1/baselineshares", "only the shares of that node", "named after its baseline"
	create := func(as rest.Interface, name, of, node string, dryRun ...string) error {
		return collection{path, func(meta metav1.ObjectMeta) metav1.Object {
			share := &v1alpha1.BaselineShare{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: "BaselineShare"}, ObjectMeta: meta}
			share.Spec = v1alpha1.BaselineShareSpec{Node: node, Baseline: of, Subject: v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectContainer}}
			share.Status.Start = metav1.Now()
			return share
		}}.create(t, as, metav1.ObjectMeta{Name: name}, dryRun...)
	}
	eventually(t, func() error { return refusal(create(one, "web.two", "web", "two", metav1.DryRunAll), notItsOwn) })
	longName := strings.Repeat("long.", 45) + "name"
	if err := errors.Join(
		create(one, baseline.ShareName("web", "one"), "web", "one"), create(two, "web.two", "web", "two"),
		create(long, baseline.ShareName("web", longName), "web", longName),
		refusal(create(one, "db.two", "db", "one"), misnamed),
		refusal(create(one, "db.two.one", "db.two", "one"), misnamed),
		refusal(collection{path: path}.patch(t, one, "web.two"), notItsOwn), collection{path: path}.patch(t, two, "web.two"),
	); err != nil {
		t.Error(err)
	}
}

// The chart does not ship this CRD, and the admission policy reads only names.
const reportCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: reports.openreports.io}
spec:
  group: openreports.io
  scope: Namespaced
  names: {kind: Report, plural: reports}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// optionalAccess follows the upgrade to the custom values.
func (c cluster) optionalAccess(t *testing.T) {
	if err := c.Apply(t.Context(), []byte(reportCRD)); err != nil {
		t.Fatal(err)
	}
	c.wantAccess(t, account("watch-agent"), []string{
		"get configmaps default/paths", "get deployments.apps default/web", "get storageclasses.storage.k8s.io /fast", "update reports.openreports.io default",
	}, append(neverAllowed(),
		"get configmaps default/other", "get configmaps kube-system/paths", "list configmaps default", "patch configmaps default/paths",
		"get storageclasses.storage.k8s.io /slow", "delete reports.openreports.io default"))

	agent := c.agentOn(t, parse(render(t, custom))["DaemonSet/watch-agent"], "four")
	openReports := collection{"/apis/openreports.io/v1alpha1/namespaces/default/reports", func(meta metav1.ObjectMeta) metav1.Object {
		return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "openreports.io/v1alpha1", Kind: "Report"}, ObjectMeta: meta}
	}}
	eventually(t, func() error {
		create := func(name string) error {
			return openReports.create(t, agent, metav1.ObjectMeta{Name: name}, metav1.DryRunAll)
		}
		return errors.Join(create("sightline-four"), refusal(create("sightline-one"), "named after it"), refusal(create("other-tool"), "named after it"))
	})
}
