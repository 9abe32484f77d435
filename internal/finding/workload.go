package finding

// Workload is the container behind a subject. What is not known is empty, as all of it is under run.
type Workload struct {
	Namespace   string `json:"namespace"`
	Pod         string `json:"pod"`
	PodUID      string `json:"podUID,omitempty"`
	OwnerKind   string `json:"ownerKind,omitempty"`
	OwnerName   string `json:"ownerName,omitempty"`
	Container   string `json:"container"`
	ContainerID string `json:"containerID"`
	Image       string `json:"image,omitempty"`
	// HostGeneration is set only if the subject is the host, which has none of the rest.
	HostGeneration string `json:"hostGeneration,omitempty"`
}
