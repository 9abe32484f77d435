package uplink

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sightline-runtime/sightline/internal/workload"
)

func TestEveryInstanceThatRanIsTakenFromAPod(t *testing.T) {
	var from corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(`
metadata: {name: etcd, namespace: kube-system, uid: mirror, annotations: {kubernetes.io/config.mirror: static}}
spec: {initContainers: [{name: init}], containers: [{name: app, image: "app:1"}, {name: broken}, {name: later}], ephemeralContainers: [{name: debug}]}
status:
  initContainerStatuses:
  - {name: init, state: {terminated: {containerID: "cri-o://1", startedAt: "2026-01-01T00:00:01Z", finishedAt: "2026-01-01T00:00:01Z"}}}
  containerStatuses:
  - name: app
    containerID: containerd://3
    state: {running: {startedAt: "2026-01-01T00:00:09Z"}}
    lastState: {terminated: {containerID: "containerd://2", startedAt: "2026-01-01T00:00:03Z", finishedAt: "2026-01-01T00:00:05Z"}}
  - {name: broken, state: {terminated: {containerID: "containerd://4", startedAt: "1970-01-01T00:00:00Z", finishedAt: "2026-01-01T00:00:03Z"}}}
  - {name: later, containerID: "containerd://5", state: {waiting: {}}}
  ephemeralContainerStatuses:
  - {name: debug, containerID: "containerd://6", state: {running: {startedAt: "2026-01-01T00:00:20Z"}}}
`), &from); err != nil {
		t.Fatal(err)
	}
	second := func(s int) time.Time { return time.Date(2026, 1, 1, 0, 0, s, 0, time.UTC) }
	want := pod{
		UID: "static", APIUID: "mirror", Namespace: "kube-system", Name: "etcd", Names: []string{"init", "app", "broken", "later", "debug"},
		Details: workload.Details{Images: map[string]string{"init": "", "app": "app:1", "broken": "", "later": "", "debug": ""}},
		Containers: []workload.Container{
			{ID: "1", Name: "init", Started: second(1), Ended: second(2)},
			{ID: "2", Name: "app", Started: second(3), Ended: second(6)},
			{ID: "3", Name: "app", Started: second(9)},
			{ID: "4", Name: "broken", Started: second(4), Ended: second(4), Failed: true},
			{ID: "6", Name: "debug", Started: second(20)},
		},
	}
	if diff := cmp.Diff(want, newPod(&from)); diff != "" {
		t.Errorf("pod (-want +got):\n%s", diff)
	}
}

func TestOwners(t *testing.T) {
	for _, tc := range []struct{ kind, name, hash, want string }{
		{"ReplicaSet", "web-5d4f", "5d4f", "Deployment/web"},
		{"ReplicaSet", "web-5d4f", "", "ReplicaSet/web-5d4f"},
		{"Job", "backup-5d4f", "5d4f", "Job/backup-5d4f"},
	} {
		got := newPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"pod-template-hash": tc.hash},
			OwnerReferences: []metav1.OwnerReference{{Kind: "Other", Name: "other"}, {Kind: tc.kind, Name: tc.name, Controller: new(true)}},
		}})
		if got.OwnerKind+"/"+got.OwnerName != tc.want {
			t.Errorf("%+v: got %+v", tc, got.Details)
		}
	}
}

func TestDigestIsThatOfTheInstanceInTheStatus(t *testing.T) {
	for _, imageID := range []string{"example.com/app@sha256:aa", "docker-pullable://example.com:5000/app@sha256:aa", "docker://sha256:aa", "sha256:aa"} {
		p := newPod(&corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "app", ContainerID: "containerd://new", ImageID: imageID, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ContainerID: "containerd://old", FinishedAt: metav1.Now()}},
		}}}})
		if len(p.Containers) != 2 || p.Containers[0].Digest != "" || p.Containers[1].Digest != "sha256:aa" {
			t.Errorf("%s gives %+v", imageID, p.Containers)
		}
	}
}
