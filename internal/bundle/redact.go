package bundle

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
)

// What is kept of an object is listed field by field, so that a new field is left out until someone
// has thought about it.

const redacted = "REDACTED"

// Error messages may repeat a credential. None of these patterns reaches across a quote or an escape,
// so JSON stays JSON.
var (
	urlTail    = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+.-]*://)(?:[^/\s"\\]*@)?([^/?#\s"'\\]*)[^\s"'\\]*`)
	credential = regexp.MustCompile(`(?i)((?:password|passwd|secret|token|api_?key)=|\b(?:bearer|basic) )[^\s"\\]+`)
	webToken   = regexp.MustCompile(`\beyJ[\w-]+\.[\w-]+\.[\w-]*`)
)

// scrub keeps only the scheme and host of a URL, and hides what looks like a credential.
func scrub(s string) string {
	s = urlTail.ReplaceAllString(s, "$1$2")
	s = credential.ReplaceAllString(s, "${1}"+redacted)
	return webToken.ReplaceAllString(s, redacted)
}

// keepMeta drops all annotations but Sightline's: kubectl's holds a copy of the whole object.
func keepMeta(m *metav1.ObjectMeta) {
	maps.DeleteFunc(m.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.Group+"/") })
	*m = metav1.ObjectMeta{
		Name: m.Name, Namespace: m.Namespace, UID: m.UID, Generation: m.Generation, Labels: m.Labels, Annotations: m.Annotations,
		CreationTimestamp: m.CreationTimestamp, DeletionTimestamp: m.DeletionTimestamp,
	}
}

// keepPolicy withholds the expressions that fetch, since they may carry what a server asks for.
func keepPolicy(p *v1alpha1.RuntimePolicy) {
	keepMeta(&p.ObjectMeta)
	var expressions []*string
	for i := range p.Spec.Variables {
		expressions = append(expressions, &p.Spec.Variables[i].Expression)
	}
	for _, b := range p.Spec.Behaviors {
		for _, rules := range []*v1alpha1.Rules{b.Open, b.Exec, b.Network, b.Protocol, b.DNS} {
			if rules != nil && rules.Deny != nil {
				expressions = append(expressions, &rules.Deny.Expression)
			}
			if rules != nil && rules.Allow != nil {
				expressions = append(expressions, &rules.Allow.Expression)
			}
		}
	}
	if slices.ContainsFunc(expressions, func(e *string) bool { return strings.Contains(*e, "http.") }) {
		for _, e := range expressions {
			if *e != "" {
				*e = redacted
			}
		}
	}
}

// keepBaseline withholds what was learned, which holds the arguments of processes.
func keepBaseline(b *v1alpha1.Baseline) {
	keepMeta(&b.ObjectMeta)
	b.Spec.Command, b.Status.Content = nil, v1alpha1.BaselineContent{Overflowed: b.Status.Content.Overflowed}
}

func keepShare(s *v1alpha1.BaselineShare) {
	keepMeta(&s.ObjectMeta)
	s.Spec.Subject.Command, s.Status.Content = nil, v1alpha1.BaselineContent{Overflowed: s.Status.Content.Overflowed}
}

func keepNode(n *corev1.Node) {
	keepMeta(&n.ObjectMeta)
	n.Spec = corev1.NodeSpec{Taints: n.Spec.Taints, Unschedulable: n.Spec.Unschedulable}
	info := n.Status.NodeInfo
	info.MachineID, info.SystemUUID = "", ""
	n.Status = corev1.NodeStatus{Conditions: n.Status.Conditions, Allocatable: n.Status.Allocatable, NodeInfo: info}
}

func keepPod(p *corev1.Pod) {
	keepMeta(&p.ObjectMeta)
	keepPodSpec(&p.Spec)
	s := p.Status
	p.Status = corev1.PodStatus{Phase: s.Phase, Reason: s.Reason, Message: s.Message, Conditions: s.Conditions, StartTime: s.StartTime}
	for _, c := range slices.Concat(s.InitContainerStatuses, s.ContainerStatuses) {
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.ImageID, Ready: c.Ready, RestartCount: c.RestartCount,
			State: keepState(c.State), LastTerminationState: keepState(c.LastTerminationState),
		})
	}
}

// keepState drops a termination message, which is the end of the log, findings and all.
func keepState(s corev1.ContainerState) corev1.ContainerState {
	if s.Terminated != nil {
		s.Terminated.Message = ""
	}
	return s
}

func keepTemplate(t *corev1.PodTemplateSpec) {
	keepMeta(&t.ObjectMeta)
	keepPodSpec(&t.Spec)
}

func keepPodSpec(s *corev1.PodSpec) {
	*s = corev1.PodSpec{
		NodeName: s.NodeName, NodeSelector: s.NodeSelector, Affinity: s.Affinity, Tolerations: s.Tolerations,
		PriorityClassName: s.PriorityClassName, ServiceAccountName: s.ServiceAccountName, RuntimeClassName: s.RuntimeClassName,
		HostPID: s.HostPID, HostNetwork: s.HostNetwork, SecurityContext: s.SecurityContext,
		InitContainers: s.InitContainers, Containers: s.Containers, Volumes: s.Volumes,
	}
	for i, v := range s.Volumes {
		s.Volumes[i].VolumeSource = corev1.VolumeSource{HostPath: v.HostPath}
	}
	for _, containers := range [][]corev1.Container{s.InitContainers, s.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, Image: c.Image, Resources: c.Resources, SecurityContext: c.SecurityContext, VolumeMounts: c.VolumeMounts,
				Args: keepArgs(c.Args),
			}
			for _, env := range c.Env {
				containers[i].Env = append(containers[i].Env, corev1.EnvVar{Name: env.Name, Value: redacted})
			}
		}
	}
}

var flagName = regexp.MustCompile(`^--[a-z][a-z-]*=`)

// keepArgs keeps the values of the flags that the chart sets, and only the names of others.
func keepArgs(args []string) []string {
	harmless := []string{
		"--cgroup-root=", "--nri-socket=", "--sandboxed-runtimes=", "--backend=", "--log-level=", "--pprof-addr=",
		"--agent-daemonset=", "--gap-retention=", "--max-gaps=",
	}
	for i, arg := range args {
		if name := flagName.FindString(arg); arg != "agent" && !slices.Contains(harmless, name) {
			args[i] = name + redacted
		}
	}
	return args
}
