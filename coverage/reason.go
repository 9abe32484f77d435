package coverage

// Reason classifies a gap. Its value is stable and appears in reports, labels and conditions.
type Reason string

// The reasons. Meaning and Remedy describe each.
const (
	KernelUnsupported     Reason = "KernelUnsupported"
	PermissionDenied      Reason = "PermissionDenied"
	InitFailed            Reason = "InitFailed"
	ReaderFailed          Reason = "ReaderFailed"
	DependencyUnavailable Reason = "DependencyUnavailable"
	CanaryMissed          Reason = "CanaryMissed"
	AttachFailed          Reason = "AttachFailed"
	AttachedLate          Reason = "AttachedLate"
	DiscoveryLost         Reason = "DiscoveryLost"
	SandboxedRuntime      Reason = "SandboxedRuntime"
	UnobservedRoute       Reason = "UnobservedRoute"
	EventsDropped         Reason = "EventsDropped"
	CapacityExceeded      Reason = "CapacityExceeded"
	RuleError             Reason = "RuleError"
	AgentMissing          Reason = "AgentMissing"
	AgentDown             Reason = "AgentDown"
	ReportStale           Reason = "ReportStale"
	ControllerDown        Reason = "ControllerDown"
	IdentityPending       Reason = "IdentityPending"
	BaselineLearning      Reason = "BaselineLearning"
	BaselinePartial       Reason = "BaselinePartial"
	ExportFailing         Reason = "ExportFailing"
	SwitchedOff           Reason = "SwitchedOff"
	HostUnwatched         Reason = "HostUnwatched"
	FolderMissing         Reason = "FolderMissing"
	ScanOnly              Reason = "ScanOnly"
	ScannerUnavailable    Reason = "ScannerUnavailable"
	SignaturesStale       Reason = "SignaturesStale"
	ScanSkipped           Reason = "ScanSkipped"
	ScanFailed            Reason = "ScanFailed"
)

// Reasons returns every reason, in the catalogue's order.
func Reasons() []Reason {
	var reasons []Reason
	for _, d := range &catalogue {
		reasons = append(reasons, d.reason)
	}
	return reasons
}

// State returns the state of a key that has a gap for this reason. It is never Covered.
func (r Reason) State() State { return r.describe().state }

// Meaning says in one sentence what the reason stands for.
func (r Reason) Meaning() string { return r.describe().meaning }

// Remedy says in one sentence what to do about it.
func (r Reason) Remedy() string { return r.describe().remedy }

type description struct {
	reason          Reason
	state           State
	meaning, remedy string
}

func (r Reason) describe() description {
	for _, d := range &catalogue {
		if d.reason == r {
			return d
		}
	}
	return description{
		r, Unknown,
		"This version of Sightline does not know the reason.",
		"Use the version of Sightline that reported it.",
	}
}

// catalogue is never changed.
var catalogue = [...]description{{
	KernelUnsupported, Blind,
	"The kernel lacks a feature that the source needs, or has it switched off.",
	"Use Linux 6.1 or later with BTF, cgroup2 and `bpf` in `lsm=`; see `sightline doctor`.",
}, {
	PermissionDenied, Blind,
	"Sightline lacks a privilege, or the kernel refuses it the operation.",
	"Run as root, or grant the capabilities named.",
}, {
	InitFailed, Blind,
	"The source could not load or attach its programs.",
	"Fix the error shown, and the source recovers by itself; `sightline doctor` repeats the attempt.",
}, {
	ReaderFailed, Blind,
	"Events cannot be read from the kernel, which goes on refusing what it should.",
	"The reader reopens by itself; if it keeps failing, check the memory and open-file limits.",
}, {
	DependencyUnavailable, Blind,
	"The source cannot work because one that it depends on is down.",
	"Fix the source named; this one recovers with it.",
}, {
	CanaryMissed, Blind,
	"The programs are attached, but a test operation was not seen, or not refused.",
	"Run `sightline doctor`, and check whether another tool detaches BPF programs.",
}, {
	AttachFailed, Blind,
	"The subject's links or rules could not be put in place, or were found missing.",
	"Fix the error shown, and the attach is retried; check that no other tool detaches BPF programs.",
}, {
	AttachedLate, Blind,
	"The subject was running before its coverage was confirmed.",
	"Restart the workload if its first moments matter; on a node, enable NRI in the container runtime.",
}, {
	DiscoveryLost, Blind,
	"The container runtime or the API server is out of reach, so new workloads may go unnoticed.",
	"Check the runtime's socket and the route to the API server; Sightline reconnects by itself.",
}, {
	SandboxedRuntime, Blind,
	"The workload runs on a kernel of its own, as under gVisor or Kata, which the host cannot see into.",
	"Run the workload with a runtime that shares the host's kernel, or leave it out of the policy.",
}, {
	UnobservedRoute, Degraded,
	"The subject took a route that Sightline can notice but not judge.",
	"Find out why the workload takes the route named; `docs/platforms.md` lists each backend's limits.",
}, {
	EventsDropped, Degraded,
	"Operations that matched a rule were counted, but their details were lost.",
	"Narrow the rules that match most often, or give Sightline more CPU.",
}, {
	CapacityExceeded, Blind,
	"A kernel map has no room for the subject or its rules.",
	"Use fewer values or policies: one `/dir/**` or CIDR can replace many entries.",
}, {
	RuleError, Degraded,
	"A rule or one of its values could not be evaluated; the rest stays in force.",
	"Correct the rule named, and validate the policy with `sightline check`.",
}, {
	AgentMissing, Unknown,
	"A node that should have an agent has none.",
	"Check the DaemonSet's node selector and tolerations, and why its pod is not running there.",
}, {
	AgentDown, Unknown,
	"The agent was not running.",
	"Read the agent's previous log and exit status, and raise its memory limit if it was killed.",
}, {
	ReportStale, Unknown,
	"The last evidence of coverage is too old to rely on.",
	"Check whether Sightline was stopped, starved of CPU or, on a node, cut off from the API server.",
}, {
	ControllerDown, Unknown,
	"The controller was not running, so nobody judged the agents' silence.",
	"Check the controller's pods and their leader election.",
}, {
	IdentityPending, Blind,
	"The subject has no stable identity yet, so no baseline can be chosen for it.",
	"Supply what the message names, such as the host's `/etc/machine-id` or the image's digest.",
}, {
	BaselineLearning, Blind,
	"The baseline is still being learned, so departures from it are not detected.",
	"Exercise the workload and wait for learning to end.",
}, {
	BaselinePartial, Degraded,
	"The baseline was learned across a gap and may lack normal behavior.",
	"Fix the cause of that gap, then learn the baseline again.",
}, {
	ExportFailing, Degraded,
	"Findings are not reaching one of their destinations.",
	"Check the destination named: its address, credentials and free space.",
}, {
	SwitchedOff, Blind,
	"Someone switched the agent off on this node, so nothing is watched or refused there.",
	"Run `sightline agent on` on the node, or remove the file named.",
}, {
	HostUnwatched, Blind,
	"A rule selects a host whose agent watches only pods.",
	"Set the chart's `host.enabled`, or leave the node out with the rule's `nodeSelector`.",
}, {
	FolderMissing, Degraded,
	"A folder whose integrity is to be watched does not exist.",
	"Create the folder named, which is then picked up, or take it off the list.",
}, {
	ScanOnly, Degraded,
	"Only the periodic scan finds changes to files. It misses those undone, and names no process.",
	"Fix what keeps fanotify from watching the folder named; see `docs/integrity.md`.",
}, {
	ScannerUnavailable, Blind,
	"The program that scans files or images does not answer.",
	"Read the log of the scanner's container in the agent's pod, and check its socket and memory limit.",
}, {
	SignaturesStale, Degraded,
	"The malware signatures are older than the age allowed.",
	"Check that freshclam reaches its mirror, and that clamd reloads what it fetches.",
}, {
	ScanSkipped, Degraded,
	"A file or an image was not scanned: it was too large, it was gone, or the queue was full.",
	"Raise the limit named, or give the scanner more CPU.",
}, {
	ScanFailed, Degraded,
	"The scanner gave an error for a file or an image.",
	"Fix the error shown, and raise the scanner's memory limit if it was killed.",
}}
