package judge

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// reportIndex answers questions about one report. The zero value is that of no report.
type reportIndex struct {
	pods map[types.UID]*v1alpha1.PodReport
	// sources holds nil for one that works.
	sources map[coverage.Source]*Cause
	gaps    map[v1alpha1.ContainerRef][]openGap
	// hostGaps holds those of the host.
	hostGaps []openGap
	// own is the worst open gap of the node itself.
	own *Cause
}

type openGap struct {
	*v1alpha1.GapReport
	cause *Cause
}

func newReportIndex(report *v1alpha1.NodeReport) reportIndex {
	if report == nil {
		return reportIndex{}
	}
	x := reportIndex{
		pods:    make(map[types.UID]*v1alpha1.PodReport, len(report.Pods)),
		sources: make(map[coverage.Source]*Cause, len(report.Sources)),
		gaps:    map[v1alpha1.ContainerRef][]openGap{},
	}
	for i := range report.Pods {
		if pod := &report.Pods[i]; !pod.Gone || x.pods[pod.UID] == nil {
			x.pods[pod.UID] = pod
		}
	}
	for _, source := range report.Sources {
		x.sources[source.Name] = sourceCause(source, report.Agent.Started.Time)
	}
	for i := range report.Gaps {
		gap := &report.Gaps[i]
		if gap.End != nil {
			continue
		}
		cause := reported(gap.Reason, gap.Start.Time, gap.Message)
		if gap.Host {
			x.hostGaps = append(x.hostGaps, openGap{gap, cause})
		} else if len(gap.Containers) == 0 {
			x.own = worst(x.own, cause)
		}
		for _, container := range gap.Containers {
			x.gaps[container] = append(x.gaps[container], openGap{gap, cause})
		}
	}
	return x
}

func sourceCause(source v1alpha1.SourceReport, since time.Time) *Cause {
	if source.State == coverage.Covered {
		return nil
	}
	if source.Since != nil {
		since = source.Since.Time
	}
	cause := reported(source.Reason, since, "source "+string(source.Name)+": "+cmp.Or(source.Message, "it is not proved"))
	// It is a container's cause only where the report has no gap for that container.
	cause.inferred = true
	return cause
}

// sourceFault returns why a source that it takes does not work.
func (x *reportIndex) sourceFault(n need) *Cause {
	var found *Cause
	for _, name := range n.behavior.Needs(n.kind) {
		cause, listed := x.sources[name]
		if !listed {
			cause = infer(coverage.ReportStale, time.Time{}, "the agent does not report source %s", name)
		}
		// The kernel goes on refusing without a reader.
		if cause != nil && (n.kind == coverage.Observation || cause.Reason != coverage.ReaderFailed) {
			found = worst(found, cause)
		}
	}
	return found
}

// gapFault returns the worst open gap that names exactly ref.
func (x *reportIndex) gapFault(ref v1alpha1.ContainerRef, n need) *Cause {
	return worstGap(x.gaps[ref], n)
}

func worstGap(gaps []openGap, n need) *Cause {
	var found *Cause
	for _, gap := range gaps {
		if n.in(gap.Unobserved, gap.Unenforced) {
			found = worst(found, gap.cause)
		}
	}
	return found
}

func (n need) in(observation, enforcement []coverage.Behavior) bool {
	if n.kind == coverage.Enforcement {
		return slices.Contains(enforcement, n.behavior)
	}
	return slices.Contains(observation, n.behavior)
}

// listing is what a report says of one container.
type listing struct {
	// pod is nil if the report lacks it, or has it as gone.
	pod *v1alpha1.PodReport
	// instance is nil unless the report has the very instance that the pod's status shows running.
	instance *v1alpha1.ContainerReport
	// alive is set if the report has some instance running, of which the status may not know yet.
	alive bool
	// exited is when the agent saw the end of the instance that the status shows running, if it did.
	exited *metav1.Time
}

func (x *reportIndex) find(pod *Pod, c Container) listing {
	var l listing
	entry := x.pods[pod.UID]
	if entry == nil {
		return l
	}
	for i := range entry.Containers {
		instance := &entry.Containers[i]
		if instance.Name != c.Name {
			continue
		}
		alive := instance.Ended == nil && !entry.Gone
		l.alive = l.alive || alive
		if !c.Running || c.ID == "" || instance.ID != c.ID {
			continue
		}
		if l.exited = instance.Ended; alive {
			l.pod, l.instance = entry, instance
		}
	}
	return l
}

func (l listing) covers(n need) bool {
	return l.instance != nil && n.in(l.instance.Observed, l.instance.Enforced)
}

func (l listing) selectedBy(policy *Policy) bool {
	if l.pod == nil {
		return false
	}
	if policy.Rule {
		return slices.Contains(l.pod.Rules, policy.Name)
	}
	return policy.Sensor || slices.Contains(l.pod.Policies, policy.Name)
}

// baseline returns the name of the container's, if the report gives one.
func (l listing) baseline() string {
	if l.instance == nil {
		return ""
	}
	return l.instance.Baseline
}

// fault returns the agent's own reason why a need of a container is not met.
func (x *reportIndex) fault(pod *Pod, c Container, l listing, n need) *Cause {
	namespace := v1alpha1.ContainerRef{Namespace: pod.Namespace}
	whole := v1alpha1.ContainerRef{Namespace: pod.Namespace, Pod: pod.Name}
	one := v1alpha1.ContainerRef{Namespace: pod.Namespace, Pod: pod.Name, Container: c.Name}
	cause := worst(x.gapFault(one, n), x.gapFault(whole, n))
	if !c.Running && !l.alive || l.exited != nil {
		// A sandbox is known from the pod's spec. Anything else may yet go well.
		if cause != nil && cause.Reason == coverage.SandboxedRuntime {
			return cause
		}
		return nil
	}
	if cause == nil && !l.covers(n) {
		cause = x.gapFault(namespace, n)
	}
	if cause == nil && (n.kind == coverage.Observation || !l.covers(n)) {
		cause = x.sourceFault(n)
	}
	return cause
}
