package container

import (
	"testing"

	"github.com/sightline-runtime/sightline/internal/cgroup"
)

func TestPodsAbove(t *testing.T) {
	const root = cgroup.Group("/host/kubepods/cgroup")
	for own, want := range map[string]string{
		"kubepods/burstable/pod1/abc":                                     "kubepods",
		"kubepods.slice/kubepods-burstable.slice/a.slice/b.scope":         "kubepods.slice",
		"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod.slice": "kubelet.slice/kubelet-kubepods.slice",
		"custom/kubepods/pod1/abc/kubepods":                               "custom/kubepods",
		"system.slice/sightline.service":                                  "",
		"system.slice/notkubepods.slice":                                  "",
		"":                                                                "",
	} {
		if got, ok := podsAbove(root, root.Child(own)); ok != (want != "") || ok && got != root.Child(want) {
			t.Errorf("%s: got %q, %t; want %q", own, got, ok, want)
		}
	}
}
