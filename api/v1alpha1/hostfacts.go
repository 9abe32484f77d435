package v1alpha1

// HostFacts describes a machine. A fact that could not be read is absent, and
// Unreadable says why.
type HostFacts struct {
	// Kernel is the kernel's release.
	Kernel string `json:"kernel,omitempty"`
	// Architecture is the processor's, as uname gives it.
	Architecture string `json:"architecture,omitempty"`
	// OS is the PRETTY_NAME of the host's os-release.
	OS string `json:"os,omitempty"`
	// Runtime is the container runtime and its version, as the Node gives them.
	// Failing that it names the runtimes that have a socket, or is "none".
	Runtime string `json:"runtime,omitempty"`
	// Cgroups is the layout of the host's cgroups: unified, hybrid, legacy or none.
	Cgroups string `json:"cgroups,omitempty"`
	// LSMs holds the active security modules, in the kernel's order.
	LSMs []string `json:"lsms,omitempty"`
	// Lockdown is none, integrity, confidentiality or, on a kernel without
	// that module, unavailable.
	Lockdown string `json:"lockdown,omitempty"`
	// Variables holds the kernel variables that bear on security, by their
	// sysctl names. One that this kernel does not have is left out.
	// +kubebuilder:validation:MaxProperties=128
	Variables map[string]string `json:"variables,omitempty"`
	// Unreadable holds the error for each fact or variable that could not be read.
	// +kubebuilder:validation:MaxProperties=144
	Unreadable map[string]string `json:"unreadable,omitempty"`
}
