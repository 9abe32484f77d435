//go:build apiserver

package charts

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const policy = `{apiVersion: sightline.dev/v1alpha1, kind: RuntimePolicy, metadata: {name: kept}}`

// install begins with an earlier chart, whose RuntimePolicy has another short name.
func (c cluster) install(t *testing.T) {
	earlier := filepath.Join(t.TempDir(), "sightline")
	if err := os.CopyFS(earlier, os.DirFS(chart)); err != nil {
		t.Fatal(err)
	}
	crd := filepath.Join(earlier, "crd-manifests", "sightline.dev_runtimepolicies.yaml")
	if err := os.WriteFile(crd, bytes.ReplaceAll(must(os.ReadFile(crd)), []byte("- rpol\n"), []byte("- earlier\n")), 0o644); err != nil {
		t.Fatal(err)
	}
	bin := build(t, "sightline-controller") // first, or the CRDs would be served by the time that it runs
	tooSoon := c.Command(t.Context(), filepath.Join(bin, "sightline-controller"), "await-rules", "--timeout=1s", "--kubeconfig", c.Kubeconfig, "--namespace", home)
	if _, err := output(tooSoon); err == nil || !strings.Contains(err.Error(), "it does not list the kind") {
		t.Errorf("with no CRD, the Job's program says: %v", err)
	}
	job, wait := c.helmUntil(t, "sightline-await-rules", "install sightline --create-namespace "+withPack, earlier)
	if err := c.runJob(t, bin, job); err != nil {
		t.Fatal(err)
	}
	c.endJob(t, job, true)
	notes, err := wait()
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(notes, "kubectl -n "+home+" rollout status daemonset/sightline-agent\n") || strings.Contains(notes, "WARNING") {
		t.Errorf("the notes are:\n%s", notes)
	}
	eventually(t, func() error { return c.Apply(t.Context(), []byte(policy)) })
	c.wantShortName(t, "earlier")
	c.wantPack(t)
}

// wantPack compares the rules in the cluster with those of the chart under some flags.
func (c cluster) wantPack(t *testing.T, flags ...string) {
	t.Helper()
	want := slices.Sorted(maps.Keys(pack(t, flags...)))
	got := strings.Fields(c.run(t, "kubectl get detectionrules --output=jsonpath={.items[*].metadata.name}"))
	if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 {
		t.Errorf("the rules (-want +got):\n%s", diff)
	}
}

func (c cluster) wantShortName(t *testing.T, want string) {
	t.Helper()
	if got := c.run(t, "kubectl get crd runtimepolicies.sightline.dev -o jsonpath={.spec.names.shortNames[0]}"); got != want {
		t.Errorf("the CRD's short name is %q, want %q", got, want)
	}
}

func (c cluster) podSecurity(t *testing.T) {
	objects := parse(render(t, monitoring, withPack))
	create := func(workload string) error {
		pod := podOf(objects[workload], "probe", "")
		pod.Spec.ServiceAccountName = "sightline-agent" // the hooks' account does not exist yet
		_, err := c.admin.CoreV1().Pods(home).Create(t.Context(), pod, dryRun())
		return err
	}
	label := "kubectl label namespace " + home + " --overwrite pod-security.kubernetes.io/enforce="

	c.run(t, label+"restricted")
	eventually(t, func() error { return refusal(create("DaemonSet/sightline-agent"), "violates PodSecurity") })
	for _, workload := range []string{"Deployment/sightline-controller", "Deployment/sightline-collector", "Job/sightline-await-rules", "Job/sightline-uninstall"} {
		if err := create(workload); err != nil {
			t.Errorf("%s: %v", workload, err)
		}
	}

	c.run(t, label+"privileged") // as the notes advise
	for _, workload := range []string{"DaemonSet/sightline-agent", "DaemonSet/sightline-cleanup"} {
		eventually(t, func() error { return create(workload) })
	}
}

func (c cluster) upgrade(t *testing.T) {
	notes := c.run(t, "helm upgrade sightline --set=agent.nri.enabled=false,defaultRules.enabled=true", chart, custom, sensors)
	if !strings.Contains(notes, "WARNING: NRI is off") {
		t.Errorf("the notes are:\n%s", notes)
	}
	c.wantShortName(t, "rpol")
	// The release now has the rules that its install made as hooks, as the uninstall will show.
	c.wantPack(t, custom)
	c.run(t, "kubectl get runtimepolicy/kept daemonset/watch-agent poddisruptionbudget/watch-controller")
}

// reinstall adopts the CRDs that were kept, and applies as Helm 3 does.
func (c cluster) reinstall(t *testing.T) {
	c.run(t, "helm install sightline --server-side=false", chart, custom)
	c.run(t, "kubectl get runtimepolicy/kept")
	if left := c.run(t, "kubectl get detectionrules --output=name"); left != "" {
		t.Errorf("the last release left its rules:\n%s", left)
	}
}

// ours returns the objects that have the chart's labels, of every kind that it can make.
func (c cluster) ours(t *testing.T, rendered map[string]object) []string {
	kinds := map[string]bool{}
	for _, o := range rendered {
		kinds[o.Kind] = true
	}
	listed := c.run(t, "kubectl get --selector=app.kubernetes.io/name=sightline", strings.Join(slices.Sorted(maps.Keys(kinds)), ","),
		`--output=jsonpath={range .items[*]}{.kind}/{.metadata.name} {end}`)
	return slices.Sorted(slices.Values(strings.Fields(listed)))
}

// uninstall wants Helm to wait for the Job, and then to leave only the CRDs however the Job ends.
func (c cluster) uninstall(t *testing.T, succeed bool) {
	rendered := parse(render(t, custom))
	var kept, hooks []string
	for name, o := range rendered {
		if o.Kind == "CustomResourceDefinition" {
			kept = append(kept, name)
		} else if o.Metadata.Annotations["helm.sh/hook"] != "" {
			hooks = append(hooks, name)
		}
	}
	slices.Sort(kept)

	job, wait := c.helmUntil(t, "watch-uninstall", "uninstall sightline")
	if diff := cmp.Diff(slices.Sorted(slices.Values(slices.Concat(kept, hooks))), c.ours(t, rendered)); diff != "" {
		t.Errorf("while the Job runs (-want +got):\n%s", diff)
	}
	c.wantAccess(t, account("watch-uninstall"),
		[]string{"update runtimepolicies.sightline.dev/status", "get daemonsets.apps " + home},
		append(neverAllowed(), "list pods", "deletecollection coveragegaps.sightline.dev", "deletecollection leases.coordination.k8s.io kube-node-lease"))

	c.endJob(t, job, succeed)
	if _, err := wait(); (err == nil) != succeed {
		t.Errorf("the Job succeeded: %t, and Helm says: %v", succeed, err)
	}
	if diff := cmp.Diff(kept, c.ours(t, rendered)); diff != "" {
		t.Errorf("afterwards (-want +got):\n%s", diff)
	}
	c.run(t, "kubectl get runtimepolicy/kept")
}
