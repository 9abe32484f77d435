// Package workload describes a node's pods and containers, whoever tells of them: the API server
// or the container runtime.
package workload

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
)

// Pod is one sighting of a pod. What its source does not know is zero.
type Pod struct {
	// UID is the one that the runtime knows. For a static pod, APIUID is that of its mirror.
	UID, APIUID     types.UID
	Namespace, Name string
	Labels          labels.Set
	Details
	// Runtime holds the names of its RuntimeClass and that class's handler.
	Runtime string
	Created time.Time
	// Over is set once none of its containers will run again.
	Over bool
	// Names are those of all the containers in its spec.
	Names []string
	// Containers holds the instances that have started, earlier ones first.
	Containers []Container
}

// Details is what only the API server tells of a pod. The journal stores it.
type Details struct {
	// OwnerKind and OwnerName are of its controller, or of the Deployment behind that.
	OwnerKind      string `json:"ownerKind,omitempty"`
	OwnerName      string `json:"ownerName,omitempty"`
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Images is by the name of a container.
	Images map[string]string `json:"images,omitempty"`
}

// Container is one sighting of an instance of a container.
type Container struct {
	ID, Name string
	// Ended is zero while it runs. A runtime notes the start only afterwards, so Started is late, and
	// may be later than Ended.
	Started, Ended time.Time
	// Failed is set if it could not be started, and so ran nothing.
	Failed bool
	// CgroupsPath is where the runtime was asked to put it.
	CgroupsPath string
	Image
}

// Image is what a container runs. The journal stores it.
type Image struct {
	// Digest is from the pod's status, which every node has, but only once the container has started.
	Digest string `json:"digest,omitempty"`
	// RuntimeImage is how the runtime identifies it. Containers that share it share their Digest.
	RuntimeImage string `json:"runtimeImage,omitempty"`
}

// Node is what the agent needs of its own. It is zero if there is none.
type Node struct {
	UID    types.UID
	Labels labels.Set
	// MachineID must never leave the agent.
	MachineID string
}

// Cluster is what the API server says about a node. None of it may be changed.
type Cluster struct {
	Pods     []Pod
	Policies []*v1alpha1.RuntimePolicy
	Rules    []*v1alpha1.DetectionRule
	Node     Node
	// Namespace returns the labels of a namespace as they are now, or false if it is not known.
	Namespace func(name string) (labels.Set, bool)
}

// Snapshot is a node's ledger and inventory at one time. It must not be changed.
type Snapshot struct {
	// Report lacks the fields that identify the agent and the revision.
	Report v1alpha1.NodeReport
	// Closed holds the closed gaps that Report has.
	Closed []coverage.Gap
	// Progress is a time after which a whole round was finished, whose results Report has.
	Progress time.Time
	// Complete is false until the API server has been heard from, and the runtime tried.
	Complete bool
}

// Subject is a container as the ledger names it. With its later fields empty it stands for a whole
// namespace, and with no namespace for something of the node's own.
type Subject struct{ Namespace, Pod, Container, ID string }

// Host is the name in the ledger of all that runs outside pods.
const Host = "///host"

// String returns the subject's name in the ledger.
func (s Subject) String() string { return s.Namespace + "/" + s.Pod + "/" + s.Container + "/" + s.ID }

// ParseSubject undoes [Subject.String]. No Kubernetes name holds a slash.
func ParseSubject(name string) (s Subject) {
	s.Namespace, name, _ = strings.Cut(name, "/")
	s.Pod, name, _ = strings.Cut(name, "/")
	s.Container, s.ID, _ = strings.Cut(name, "/")
	return s
}
