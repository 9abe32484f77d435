package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/judge"
	"github.com/sightline-runtime/sightline/internal/selection"
)

// Why is the answer to `why`.
type Why struct {
	Header
	Pod
	Controller Controller `json:"controller"`
	// Policies, Rules and Sensors name those that select the pod.
	Policies   []string    `json:"policies"`
	Rules      []string    `json:"rules,omitempty"`
	Sensors    []string    `json:"sensors,omitempty"`
	Containers []Container `json:"containers"`
	Exceptions []Exception `json:"exceptions,omitempty"`
	// Gaps holds those on record that the pod had, or may have had.
	Gaps     []attest.Entry `json:"gaps"`
	Warnings []string       `json:"warnings,omitempty"`
}

// Container is the latest instance of one.
type Container struct {
	Name         string        `json:"name"`
	Role         judge.Role    `json:"role"`
	ID           string        `json:"id,omitempty"`
	Baseline     string        `json:"baseline,omitempty"`
	Expectations []Expectation `json:"expectations"`
}

// Expectation is one behavior of a container or a host, and one kind of coverage.
type Expectation struct {
	Behavior coverage.Behavior `json:"behavior"`
	Kind     coverage.Kind     `json:"kind"`
	Cause
}

// Why explains one pod, which is given as NAME, pod/NAME or NAMESPACE/NAME.
func (p Plugin) Why(ctx context.Context, name string) (Verdict, error) {
	installation, err := p.Client.Installation(ctx)
	if err != nil {
		return CouldNotTell, err
	}
	w := Why{Controller: controllerOf(installation, p.Client.Now()), Policies: []string{}, Containers: []Container{}, Gaps: []attest.Entry{}}
	pod, err := p.findPod(ctx, name)
	if err != nil {
		return CouldNotTell, err
	}
	snapshot, err := p.Client.Inventory(installation, apiread.Scope{Namespace: pod.Namespace, Pod: pod.Name, Node: pod.Spec.NodeName}).Snapshot(ctx)
	if err != nil {
		return CouldNotTell, err
	}
	if !slices.ContainsFunc(snapshot.Pods, func(found *judge.Pod) bool {
		return found.UID == pod.UID && (!found.Scheduled || found.Node == pod.Spec.NodeName)
	}) {
		return CouldNotTell, fmt.Errorf("pod %s/%s was deleted or moved just now; ask again", pod.Namespace, pod.Name)
	}
	history, err := p.Client.History(ctx, installation, pod.Namespace)
	if err != nil {
		return CouldNotTell, err
	}
	verdict := judge.Cluster(snapshot)
	judged := verdict.Pod(pod.Namespace, pod.Name)
	w.Pod = Pod{pod.Namespace, pod.Name, pod.Spec.NodeName, Cause{State: stateOf(judged)}}
	if judged != nil {
		w.addPolicies(judged, verdict)
		w.Sensors = sensorsAmong(judged.Policies)
		w.addExceptions(pod, snapshot, verdict)
	}
	switch {
	case selection.Excluded(installation.Namespace, pod.Namespace, pod.Labels):
		w.State = State(coverage.Excluded)
	case w.State != notSelected:
		w.Cause = causeOf(judged.Cause, w.State)
		w.addGaps(history, pod)
		evidence := history.Evidence(pod.Namespace, snapshot.Now)
		recorded := instant.Latest(evidence.Installed, evidence.DroppedBefore)
		ruled, sensed := instant.Latest(recorded, w.expectedSince(pod, snapshot)), instant.Latest(recorded, history.SensorsDroppedBefore())
		if snapshot.DaemonSet != nil {
			sensed = instant.Latest(sensed, snapshot.DaemonSet.CreationTimestamp.Time, apiread.LastWrite(snapshot.DaemonSet, "spec"))
		}
		w.addContainers(judged, ruled, sensed, snapshot.Now)
	}
	w.Header = w.conclude(snapshot.Now)
	return p.write(&w)
}

func (p Plugin) findPod(ctx context.Context, written string) (*corev1.Pod, error) {
	namespace, name, qualified := strings.Cut(written, "/")
	if !qualified {
		namespace, name = p.Namespace, written
	} else if slices.Contains([]string{"po", "pod", "pods"}, namespace) {
		namespace = p.Namespace
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 || namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return nil, fmt.Errorf("%q is not a pod; write NAME or NAMESPACE/NAME", written)
	}
	pods, err := apiread.List[corev1.Pod](ctx, p.Client, apiread.Query{APIVersion: "v1", Resource: "pods", Namespace: namespace, Fields: "metadata.name=" + name})
	switch {
	case err != nil:
		return nil, err
	case len(pods) == 0 && namespace == "":
		return nil, fmt.Errorf("no namespace has a pod %s; for one that is gone, see kubectl sightline gaps", name)
	case len(pods) == 0:
		return nil, fmt.Errorf("namespace %s has no pod %s; try -A or, for one that is gone, kubectl sightline gaps", namespace, name)
	case len(pods) > 1:
		return nil, fmt.Errorf("%d namespaces have a pod %s, among them %s and %s; choose one with -n", len(pods), name, pods[0].Namespace, pods[1].Namespace)
	}
	return &pods[0], nil
}

func (w *Why) addPolicies(pod *judge.PodVerdict, verdict *judge.Verdict) {
	for _, policy := range verdict.Policies {
		if !slices.Contains(pod.Policies, policy.Policy) {
			continue
		}
		if policy.Rule {
			w.Rules = append(w.Rules, policy.Name)
		} else {
			w.Policies = append(w.Policies, policy.Name)
		}
		w.Warnings = append(w.Warnings, warningsOf(policy)...)
	}
}

func sensorsAmong(policies []*judge.Policy) (names []string) {
	for _, policy := range policies {
		if policy.Sensor {
			names = append(names, policy.Name)
		}
	}
	return names
}

func warningsOf(policy judge.PolicyVerdict) (named []string) {
	warnings := policy.Status.Warnings
	if meta.IsStatusConditionFalse(policy.Status.Conditions, v1alpha1.ConditionTargetsValid) {
		targets := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionTargetsValid)
		warnings = slices.Insert(warnings, 0, targets.Reason+": "+targets.Message)
	}
	for _, warning := range warnings {
		named = append(named, policy.Noun()+" "+policy.Name+": "+warning)
	}
	return named
}

// addGaps leaves out those of an earlier pod of the same name.
func (w *Why) addGaps(history attest.History, pod *corev1.Pod) {
	for _, gap := range history.Entries(pod.Namespace, pod.CreationTimestamp.Time) {
		gap.Containers = slices.DeleteFunc(gap.Containers, func(c v1alpha1.ContainerRef) bool { return c.Pod != "" && c.Pod != pod.Name })
		if (gap.AnyPod || len(gap.Containers) > 0) && (gap.Node == "" || gap.Node == pod.Spec.NodeName) {
			w.Gaps = append(w.Gaps, gap)
		}
	}
}

// addContainers takes the time from which the record can vouch for the pod's policies and rules, and for its sensors.
func (w *Why) addContainers(pod *judge.PodVerdict, ruled, sensed, now time.Time) {
	for i := range pod.Containers {
		c := &pod.Containers[i]
		container := Container{Name: c.Name, Role: c.Role, ID: c.ID, Baseline: c.Baseline, Expectations: []Expectation{}}
		for _, behavior := range pod.Observed {
			known := ruled
			if behavior.Sensed() {
				known = sensed
			}
			for _, kind := range []coverage.Kind{coverage.Observation, coverage.Enforcement} {
				if kind == coverage.Enforcement && !slices.Contains(pod.Enforced, behavior) {
					continue
				}
				e := Expectation{behavior, kind, causeOf(c.Fault(behavior, kind), containerState(c, now))}
				if e.State == State(coverage.Covered) {
					e.Since = w.coveredSince(c.Name, e, instant.Latest(c.Started, known))
				}
				container.Expectations = append(container.Expectations, e)
			}
		}
		w.Containers = append(w.Containers, container)
	}
}

// containerState is that of the expectations that have no fault.
func containerState(c *judge.ContainerVerdict, now time.Time) State {
	switch {
	case c.Standing == judge.Pending || c.Standing == judge.Finished:
		return State(c.Standing.String())
	// Beside a fault, the lack of another may be only the grace that a new container has.
	case c.Standing == judge.Covered, c.Running && now.Sub(c.Started) >= judge.Grace:
		return State(coverage.Covered)
	}
	return pending
}

// expectedSince is when the pod's labels, its namespace's or its policies and rules may last have changed. Before
// that, the lack of a gap may mean only that nothing was expected.
func (w *Why) expectedSince(pod *corev1.Pod, snapshot judge.Snapshot) time.Time {
	since := apiread.LastWrite(pod, "labels")
	for i := range snapshot.Namespaces {
		if namespace := &snapshot.Namespaces[i]; namespace.Name == pod.Namespace {
			since = instant.Latest(since, apiread.LastWrite(namespace, "labels"))
		}
	}
	for i := range snapshot.Policies {
		if policy := &snapshot.Policies[i]; slices.Contains(w.Policies, policy.Name) {
			since = instant.Latest(since, policy.CreationTimestamp.Time, apiread.LastWrite(policy, "spec"))
		}
	}
	for i := range snapshot.Rules {
		if rule := &snapshot.Rules[i]; slices.Contains(w.Rules, rule.Name) {
			since = instant.Latest(since, rule.CreationTimestamp.Time, apiread.LastWrite(rule, "spec"))
		}
	}
	return since
}

// coveredSince moves a time on to the end of the last gap on record.
func (w *Why) coveredSince(container string, e Expectation, since time.Time) time.Time {
	for _, gap := range w.Gaps {
		lost := gap.Unobserved
		if e.Kind == coverage.Enforcement {
			lost = gap.Unenforced
		}
		named := slices.ContainsFunc(gap.Containers, func(c v1alpha1.ContainerRef) bool { return c.Container == "" || c.Container == container })
		if !gap.AnyPod && (!named || !slices.Contains(lost, e.Behavior)) {
			continue
		}
		if gap.End.IsZero() {
			return time.Time{} // the record has not caught up
		}
		since = instant.Latest(since, gap.End)
	}
	return since.UTC().Truncate(time.Second)
}

// conclude gives Covered only for a pod that is, so that a script can gate on it.
func (w *Why) conclude(now time.Time) Header {
	verdict, summary := Gap, fmt.Sprintf("pod %s/%s ", w.Namespace, w.Name)
	switch w.State {
	case State(coverage.Covered):
		if verdict, summary = Covered, summary+"is covered"; len(w.Policies)+len(w.Rules) == 0 {
			summary += " by sensors alone: no policy or rule selects it"
		}
	case State(coverage.Excluded):
		summary += "is Sightline's own, so no policy applies to it"
	case notSelected:
		summary += "is not watched: no policy with rules selects it"
		w.Remedy = "Match its labels, and its namespace's, with the selectors of a policy that has rules."
	case pending:
		verdict, summary = CouldNotTell, summary+"has no running container, or started one a moment ago"
	case finished:
		verdict, summary = CouldNotTell, summary+"has finished, with "+count(len(w.Gaps), "gap")+" on record"
	case State(coverage.Unknown):
		verdict, summary = CouldNotTell, summary+"has no fresh evidence of coverage"
	default:
		summary += "is " + string(w.State)
	}
	return w.Controller.qualify(verdict, summary, now)
}
