package finding

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Kind says what a record tells of.
type Kind string

// The kinds.
const (
	KindViolation Kind = "violation"
	// KindDetection is a finding of a DetectionRule, whose name is in Policy.
	KindDetection Kind = "detection"
	// KindSuppression is the notice of what a rate limit held back. Its Count is of records.
	KindSuppression Kind = "suppression"

	// A sensor's kind is the name of its behavior, and its Policy that of its source.
	KindIntegrity = Kind(coverage.Integrity)
	KindFlow      = Kind(coverage.Flow)
	KindSBOM      = Kind(coverage.SBOM)
	KindMalware   = Kind(coverage.Malware)
)

// Bulk reports whether a healthy node can give many thousands of the kind, which must not crowd out the others.
func (k Kind) Bulk() bool { return k == KindFlow || k == KindIntegrity || k == KindSBOM }

// Record is a finding as it leaves the node. Its JSON is also what spools hold, so a field may be
// added, but not renamed or given another type. Text that is not UTF-8 is given as a quoted Go string.
type Record struct {
	// ID is the same in every delivery to every sink. A node's later records have greater ones.
	ID string `json:"id"`
	// Fingerprint is shared by the records of one subject, policy, behavior, target and action.
	Fingerprint string `json:"fingerprint"`
	Kind        Kind   `json:"kind"`
	// Time is the same as Last.
	Time       time.Time         `json:"time"`
	Policy     string            `json:"policy"`
	Generation int64             `json:"policyGeneration"`
	Behavior   coverage.Behavior `json:"behavior"`
	Target     string            `json:"target"`
	Action     Action            `json:"action"`
	Message    string            `json:"message,omitempty"`
	// Severity and MITRE are set for a detection, and Severity for a reading too.
	Severity v1alpha1.Severity `json:"severity,omitempty"`
	MITRE    []string          `json:"mitre,omitempty"`
	// Count is of the operations from First to Last, none of which is in another record.
	Count uint64    `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Coverage is the state of the subject's behavior when the record was made.
	Coverage coverage.State `json:"coverage,omitempty"`
	Origin
	Workload
	Peer     string `json:"peer,omitempty"`
	Domain   string `json:"domain,omitempty"`
	Protocol string `json:"protocol,omitempty"`
	ALPN     string `json:"alpn,omitempty"`
	Process  Actor  `json:"process"`
	Particulars
	// Truncated is set if text was cut to fit a sink.
	Truncated bool `json:"truncated,omitempty"`
}

// Origin is the machine that a record comes from.
type Origin struct {
	Cluster string `json:"cluster"`
	// ClusterUID is that of kube-system. It is empty outside a cluster.
	ClusterUID string `json:"clusterUID,omitempty"`
	Node       string `json:"node"`
	Hostname   string `json:"hostname"`
}

// Actor is a process as it is shown.
type Actor struct {
	PID     uint32     `json:"pid"`
	UID     uint32     `json:"uid"`
	Comm    string     `json:"comm"`
	Path    string     `json:"path"`
	Args    []string   `json:"args"`
	ArgsCut bool       `json:"argsTruncated,omitempty"`
	Parents []Ancestor `json:"parents"`
}

// Ancestor is a parent as it is shown.
type Ancestor struct {
	PID  uint32 `json:"pid"`
	Comm string `json:"comm"`
}

// Actor makes a process fit for JSON, without the secrets in its arguments.
func (p *Process) Actor() Actor {
	a := Actor{
		PID: p.PID, UID: p.UID, Comm: text.Exact(p.Comm), Path: text.Exact(p.Path), ArgsCut: p.ArgsCut,
		Args: Redact(p.Args), Parents: make([]Ancestor, len(p.Parents)),
	}
	for i, arg := range a.Args {
		a.Args[i] = text.Exact(arg)
	}
	for i, parent := range p.Parents {
		a.Parents[i] = Ancestor{parent.PID, text.Exact(parent.Comm)}
	}
	return a
}

// JSON returns the record on one line, which is safe to print.
func (r *Record) JSON() []byte {
	encoded, _ := json.Marshal(r) // it fails only for a year that no clock gives
	return text.JSON(encoded)
}

// Summary returns one line for people, which is safe to print.
func (r *Record) Summary() string {
	summary := fmt.Sprintf("%s %s %s (policy %s)", r.Action, r.Behavior, text.Shown(r.Target), text.Safe(r.Policy))
	switch {
	case r.Kind == KindDetection && r.Message != "":
		summary = fmt.Sprintf("%s: %s (rule %s)", r.Severity, text.Shown(r.Message), text.Safe(r.Policy))
	case r.Kind == KindDetection:
		summary = fmt.Sprintf("%s: %s %s (rule %s)", r.Severity, r.Behavior, text.Shown(r.Target), text.Safe(r.Policy))
	case r.Behavior.Sensed():
		summary = text.Shown(cmp.Or(r.Message, r.Target))
	case r.Message != "":
		return text.Safe(r.Message)
	}
	if r.Pod != "" {
		summary += " in " + text.Safe(r.Namespace+"/"+r.Pod)
	}
	return summary + " on " + text.Safe(r.Hostname)
}

// Level is how urgent a record is, on the scale that the sinks share.
type Level uint8

// The levels.
const (
	Notice Level = iota
	Warning
	Critical
)

// Level goes by the severity of a detection or a reading. A violation is a Warning if it was refused, or would have been.
func (r *Record) Level() Level {
	switch {
	case r.Severity == v1alpha1.SeverityCritical:
		return Critical
	case r.Severity == v1alpha1.SeverityMedium || r.Severity == v1alpha1.SeverityHigh || r.Action == Denied || r.Action == WouldDeny:
		return Warning
	default:
		return Notice
	}
}

// Within returns the record, with as much cut from the text that a workload controls as it takes
// for its JSON to fit a size. The rest of a record takes less than 3,000 bytes.
func (r *Record) Within(size int) *Record {
	fitted := r
	for keep := size / 2; keep > 0 && len(fitted.JSON()) > size; keep /= 2 {
		cut := *r
		cut.Truncated, cut.Process.Args = true, slices.Clone(r.Process.Args)
		for _, s := range append(cut.unshare(), &cut.Target, &cut.Message, &cut.Domain, &cut.ALPN, &cut.Image, &cut.Process.Path) {
			*s = text.Head(*s, keep)
		}
		left := keep
		for i, arg := range cut.Process.Args {
			if len(arg) >= left {
				cut.Process.Args, cut.Process.ArgsCut = append(cut.Process.Args[:i], text.Head(arg, left)), true
				break
			}
			left -= len(arg) + 1
		}
		fitted = &cut
	}
	return fitted
}

// unshare gives the particulars a copy of their own, and returns its text that may be long.
func (p *Particulars) unshare() []*string {
	switch {
	case p.File != nil:
		p.File = new(*p.File)
		return []*string{&p.File.From, &p.File.EarlierProgram}
	case p.Traffic != nil:
		p.Traffic = new(*p.Traffic)
		return []*string{&p.Traffic.Name, &p.Traffic.NameError}
	case p.Malware != nil:
		p.Malware = new(*p.Malware)
		return []*string{&p.Malware.Signature}
	}
	return nil
}
