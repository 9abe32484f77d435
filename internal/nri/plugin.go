package nri

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/nri/pkg/api"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/internal/workload"
)

// answerMargin is how long before the runtime's deadline a container is let go, armed or not. A
// runtime that has to give up starts it too, and disconnects the agent as well.
const answerMargin = 200 * time.Millisecond

// plugin has the hooks that the stub looks for. None changes a container, or keeps one from starting.
type plugin struct {
	listener Listener
	log      *slog.Logger
	listed   chan []workload.Pod
}

// Synchronize implements stub.SynchronizeInterface.
func (p *plugin) Synchronize(_ context.Context, sandboxes []*api.PodSandbox, containers []*api.Container) ([]*api.ContainerUpdate, error) {
	bySandbox := map[string][]*api.Container{}
	for _, c := range containers {
		// One that is only created is told of when it starts.
		if state := c.GetState(); state == api.ContainerState_CONTAINER_RUNNING || state == api.ContainerState_CONTAINER_PAUSED || c.GetStartedAt() > 0 {
			bySandbox[c.GetPodSandboxId()] = append(bySandbox[c.GetPodSandboxId()], c)
		}
	}
	var pods []workload.Pod
	for _, sandbox := range sandboxes {
		if sandbox.GetUid() != "" {
			pods = append(pods, sighting(sandbox, bySandbox[sandbox.GetId()]...))
		}
	}
	select {
	case p.listed <- pods:
	default: // a runtime lists once for each connection
	}
	return nil, nil
}

// StartContainer implements stub.StartContainerInterface.
func (p *plugin) StartContainer(ctx context.Context, sandbox *api.PodSandbox, c *api.Container) error {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(api.DefaultPluginRequestTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-answerMargin))
	defer cancel()
	if sandbox.GetUid() == "" {
		return nil
	}
	began, level := time.Now(), slog.LevelDebug
	if p.listener.Starting(ctx, sighting(sandbox, c)); ctx.Err() != nil {
		level = slog.LevelWarn
	}
	p.log.Log(ctx, level, "let a container start", "namespace", sandbox.GetNamespace(), "pod", sandbox.GetName(), "container", c.GetName(),
		"held", time.Since(began), "inTime", ctx.Err() == nil)
	return nil
}

// PostStartContainer implements stub.PostStartContainerInterface. It catches a container that was
// between its creation and its start when the agent connected.
func (p *plugin) PostStartContainer(_ context.Context, sandbox *api.PodSandbox, c *api.Container) error {
	if sandbox.GetUid() != "" {
		p.listener.Seen(sighting(sandbox, c))
	}
	return nil
}

func sighting(sandbox *api.PodSandbox, containers ...*api.Container) workload.Pod {
	pod := workload.Pod{
		UID: types.UID(sandbox.GetUid()), Namespace: sandbox.GetNamespace(), Name: sandbox.GetName(),
		Labels: maps.Clone(sandbox.GetLabels()), Runtime: sandbox.GetRuntimeHandler(),
	}
	// The kubelet and the runtime add labels that the pod does not have.
	maps.DeleteFunc(pod.Labels, func(key, _ string) bool {
		return strings.HasPrefix(key, "io.kubernetes.") || strings.HasPrefix(key, "io.cri-containerd.")
	})
	for _, c := range containers {
		pod.Containers = append(pod.Containers, workload.Container{
			ID: c.GetId(), Name: c.GetName(), CgroupsPath: c.GetLinux().GetCgroupsPath(),
			Started: instant(c.GetStartedAt()), Ended: instant(c.GetFinishedAt()), Image: imageOf(c.GetImage()),
		})
	}
	slices.SortFunc(pod.Containers, func(a, b workload.Container) int { return a.Started.Compare(b.Started) })
	return pod
}

// imageOf is zero for a runtime that does not tell.
func imageOf(image *api.Image) workload.Image {
	if image.GetConfigDigest() == "" {
		return workload.Image{}
	}
	return workload.Image{RuntimeImage: image.GetName() + " " + image.GetDigest() + " " + image.GetConfigDigest()}
}

// instant is zero for what has not happened, which runtimes give as 0 or as a time long before 1970.
func instant(nanoseconds int64) time.Time {
	if nanoseconds <= 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
