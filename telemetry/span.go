package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

const (
	spanGap         = "sightline.gap"
	spanSourceLoad  = "sightline.source.load"
	spanSourceRetry = "sightline.source.retry"
	spanSourceCheck = "sightline.source.check"
	spanAttach      = "sightline.attach"
	spanCompile     = "sightline.policy.compile"
	spanReport      = "sightline.report"

	eventGapOpened = "sightline.gap.opened"
	eventGapClosed = "sightline.gap.closed"

	errorKey      = string(semconv.ErrorTypeKey)
	reasonKey     = "sightline.gap.reason"
	stateKey      = "sightline.gap.state"
	unobservedKey = "sightline.gap.unobserved"
	unenforcedKey = "sightline.gap.unenforced"
	workloadsKey  = "sightline.gap.workloads"
	countKey      = "sightline.gap.workload_count"
	withdrawnKey  = "sightline.gap.withdrawn"
	effectKey     = "sightline.gap.effect"
	sourceKey     = "sightline.source.name"
	phaseKey      = "sightline.source.phase"
	backendKey    = "sightline.source.backend"
	policyKey     = "sightline.policy.name"
	generationKey = "sightline.policy.generation"
	objectKey     = "sightline.report.object"
)

// Span describes one kind of span or log event.
type Span struct {
	Name       string
	Help       string
	Attributes []Label
	From       []Component
}

// Spans returns the catalogue of spans.
func Spans() []Span {
	var (
		onNodes = []Component{Agent, Run}
		all     = []Component{Agent, Controller, Run}
		failed  = label(errorKey, "The reason, if it failed. The span's status has the error.")
		node    = label(nodeKey, "The node or host; absent from the controller's.")
		source  = []Label{
			node, label(sourceKey, "The source."), label(phaseKey, "`init` if it had to be loaded, `read` if not."),
			label(backendKey, "The backend that works, if one does."), failed,
		}
	)
	return []Span{{
		Name: spanGap, From: all, Attributes: gapAttributes(),
		Help: "One gap, with the start and end that status, `kubectl sightline gaps` or the report of `run` give. It is sent when the gap " +
			"closes, by whoever witnessed it. Its status is an error, with the gap's message.",
	}, {
		Name: spanSourceLoad, From: onNodes, Attributes: source,
		Help: "The first attempt to bring a source up, from loading its programs until its canary is back.",
	}, {
		Name: spanSourceRetry, From: onNodes, Attributes: source,
		Help: "An attempt to bring back a source that has failed.",
	}, {
		Name: spanSourceCheck, From: onNodes, Attributes: source,
		Help: "The canary or the reader with which a working source failed. A good canary makes no span.",
	}, {
		Name: spanAttach, From: onNodes, Attributes: append(append([]Label{node}, workloadAttributes()...), failed),
		Help: "Putting a container's rules in place, at its start or when they change.",
	}, {
		Name: spanCompile, From: all,
		Attributes: []Label{node, label(policyKey, "The policy."), label(generationKey, "Its generation, in a cluster."), failed},
		Help:       "Compiling a generation of a policy.",
	}, {
		Name: spanReport, From: all,
		Attributes: []Label{node, label(objectKey, "What was written, such as `NodeCoverage/node1` or `RuntimePolicy/payments`."), failed},
		Help:       "Writing an agent's report, a policy's status or the report of `run`.",
	}}
}

// Events returns the catalogue of log records that have an event name. Each has the trace and span ids of its gap.
func Events() []Span {
	all := []Component{Agent, Controller, Run}
	return []Span{{
		Name: eventGapOpened, From: all, Attributes: gapAttributes(),
		Help: "A warning that a gap has opened. Its timestamp is the gap's start, and its body the gap's message.",
	}, {
		Name: eventGapClosed, From: all,
		Attributes: append(gapAttributes(), label(withdrawnKey, "True if the gap was folded under its cause or joined to another, and so has no span.")),
		Help:       "The gap has closed. Its timestamp is the gap's end.",
	}}
}

func gapAttributes() []Label {
	return append([]Label{
		label(nodeKey, "The node or host; absent for a gap of the whole cluster."),
		label(reasonKey, "An entry of the reason catalogue."),
		label(errorKey, "The same."),
		label(stateKey, "The reason's state."),
		label(unobservedKey, "The behaviors that may have gone unreported."),
		label(unenforcedKey, "The behaviors that may have gone unrefused."),
		label(countKey, "How many workloads had the gap; 0 if it is the node's own."),
		label(workloadsKey, "The first 20 of them, as `namespace/pod/container`."),
	}, workloadAttributes()...)
}

func workloadAttributes() []Label {
	return []Label{
		label(namespaceKey, "The watched pod's namespace, if there is one workload."), label(podKey, "That pod."), label(containerKey, "That container."),
	}
}

func (w Workload) attributes() []attribute.KeyValue {
	return texts(namespaceKey, w.Namespace, podKey, w.Pod, containerKey, w.Container)
}

// texts makes attributes of keys and values in turn, leaving out those that are empty.
func texts(pairs ...string) []attribute.KeyValue {
	attributes := make([]attribute.KeyValue, 0, len(pairs)/2)
	for ; len(pairs) > 1; pairs = pairs[2:] {
		if pairs[1] != "" {
			attributes = append(attributes, attribute.String(pairs[0], validLabel(pairs[1])))
		}
	}
	return attributes
}
