//go:build apiserver

package identity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
)

func TestGenerationsInACluster(t *testing.T) {
	server := apiserver.New(t)
	node := func(name, machine string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {nodeInfo: {machineID: %q}}}\n---\n", name, machine)
	}
	kubectl := func(input string, args ...string) string {
		cmd := server.Command(t.Context(), "kubectl", args...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("kubectl %s: %v: %s", args, err, out)
		}
		return string(out)
	}
	generation := func(name, machine string) (Generation, error) {
		return attempt(t.Context(), Options{MachineID: fileWith(t, machine), Config: server.Config, Node: name})
	}
	kubectl(node("one", machineA)+node("clone", machineA)+node("none", ""), "create", "--validate=false", "-f", "-")

	first, err := generation("one", machineA)
	must(t, err)
	if want := kubectl("", "get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}"); first.ClusterUID != want {
		t.Errorf("got the cluster UID %q, want %q", first.ClusterUID, want)
	}
	if again, _ := generation("one", machineA); again != first {
		t.Errorf("got %+v, and then %+v", first, again)
	}
	if clone, err := generation("clone", machineA); err != nil || clone.ID == first.ID {
		t.Errorf("a node with the same machine-id got %+v, %v", clone, err)
	}
	for _, c := range []struct{ node, machine, want string }{
		{"one", machineB, "is not the machine-id that node one reports"},
		{"none", machineA, "node none reports no machine-id"},
		{"none", "", "it is empty"},
		{"absent", machineA, "there is no absent among the nodes"},
	} {
		_, err := generation(c.node, c.machine)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), machineA) || strings.Contains(err.Error(), machineB) {
			t.Errorf("got %v, want %q and no machine-id", err, c.want)
		}
	}

	kubectl("", "patch", "node", "one", "--subresource=status", "-p", `{"status":{"nodeInfo":{"machineID":"`+machineB+`"}}}`)
	if reinstalled, err := generation("one", machineB); err != nil || reinstalled.ID == first.ID {
		t.Errorf("the Node with another machine-id got %+v, %v", reinstalled, err)
	}
	kubectl(node("one", machineA), "replace", "--force", "--validate=false", "-f", "-")
	if recreated, err := generation("one", machineA); err != nil || recreated.ID == first.ID {
		t.Errorf("the recreated Node got %+v, %v", recreated, err)
	}
}
