package controller

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/judge"
)

const (
	eventsPerSecond = 5
	eventBurst      = 25
	// maxQueuedEvents are written within 100 s. What does not fit is still in status and history.
	maxQueuedEvents = 500
	eventAttempts   = 4
	maxEventMessage = 1000
)

// announcer puts an Event on a pod when it begins to fail.
type announcer struct {
	client   client.Client
	identity string
	logger   *slog.Logger
	queue    chan *corev1.Event
	// told holds, by node, the failures that last and have had their Event.
	told map[string]map[failure]bool
}

type failure struct {
	pod    types.UID
	kind   coverage.Kind
	reason coverage.Reason
}

func newAnnouncer(c client.Client, identity string, logger *slog.Logger) *announcer {
	return &announcer{
		client: c, identity: identity, logger: logger,
		queue: make(chan *corev1.Event, maxQueuedEvents), told: map[string]map[failure]bool{},
	}
}

// note queues an Event for each failure in a verdict that is new. Silence neither begins nor ends one.
// A sensor's get none: it covers every pod, and so would crowd out the rest.
func (a *announcer) note(node *judge.NodeVerdict, now time.Time) {
	if node.Silence != nil {
		return
	}
	before, lasting, dropped := a.told[node.Name], map[failure]bool{}, 0
	for _, pod := range node.Pods {
		for _, container := range pod.Containers {
			for _, fault := range container.Faults {
				key := failure{pod.UID, fault.Kind, fault.Reason}
				if !fault.Definite() || usual(fault.Reason) || fault.Behavior.Sensed() || lasting[key] {
					continue
				}
				if lasting[key] = true; before[key] {
					continue
				}
				// Nothing else fills the queue. Making an Event only to drop it would be most of a fleet-wide failure's garbage.
				if len(a.queue) < cap(a.queue) {
					a.queue <- a.event(pod.Pod, &container, fault, now)
				} else {
					dropped++
				}
			}
		}
	}
	if a.told[node.Name] = lasting; dropped > 0 {
		a.logger.Warn("too many pods fail at once for each to get an Event", "node", node.Name, "dropped", dropped)
	}
}

// usual reports whether a container has the reason whenever it starts, or its image is new.
func usual(reason coverage.Reason) bool {
	return reason == coverage.IdentityPending || reason == coverage.BaselineLearning
}

func (a *announcer) forget(node string) { delete(a.told, node) }

func (a *announcer) event(pod *judge.Pod, container *judge.ContainerVerdict, fault judge.Fault, now time.Time) *corev1.Event {
	reason, verb := v1alpha1.ReasonObservationUnavailable, "observed"
	if fault.Kind == coverage.Enforcement {
		reason, verb = v1alpha1.ReasonEnforcementUnavailable, "enforced"
	}
	var behaviors []string
	for _, other := range container.Faults {
		if other.Kind == fault.Kind && other.Reason == fault.Reason && !other.Behavior.Sensed() {
			behaviors = append(behaviors, string(other.Behavior))
		}
	}
	message := fmt.Sprintf("%s not %s in container %s: %s: %s", strings.Join(behaviors, ", "), verb, container.Name, fault.Reason, fault.Message)

	// The next leader comes to the same name, and so repeats nothing.
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %d", pod.UID, fault.Kind, fault.Reason, fault.Since.UnixMicro()))
	prefix := strings.TrimRight(pod.Name[:min(len(pod.Name), 200)], ".-")
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: fmt.Sprintf("%s.%x", prefix, sum[:8])},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: judge.Cut(message, maxEventMessage),
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
		Source:              corev1.EventSource{Component: "sightline"},
		ReportingController: v1alpha1.Group + "/controller", ReportingInstance: a.identity,
	}
}

// run writes the queue until the context ends.
func (a *announcer) run(ctx context.Context) {
	limiter := rate.NewLimiter(eventsPerSecond, eventBurst)
	for limiter.Wait(ctx) == nil {
		select {
		case <-ctx.Done():
		case event := <-a.queue:
			a.write(ctx, event)
		}
	}
}

// write gives up in the end: an Event only points to what status and history already say.
func (a *announcer) write(ctx context.Context, event *corev1.Event) {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := a.client.Create(ctx, event)
		switch {
		case err == nil, apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			return
		case attempt == eventAttempts || apierrors.IsForbidden(err):
			a.logger.Error("an Event is lost", "namespace", event.Namespace, "pod", event.InvolvedObject.Name, "error", err)
			return
		}
		instant.Sleep(ctx, time.Duration(attempt)*time.Second)
	}
}
