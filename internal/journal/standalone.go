package journal

import (
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/policy"
)

// Standalone is what an agent with no cluster keeps in the place of policies and pods.
type Standalone struct {
	// Files holds the last good content of each file in its folder.
	Files []File `json:"files,omitempty"`
	// Expected holds the behaviors that were to be observed, and Enforcing those that were to be enforced.
	Expected  []coverage.Behavior `json:"expected,omitempty"`
	Enforcing []coverage.Behavior `json:"enforcing,omitempty"`
	// Enforced holds those whose enforcement was Covered, in the cgroup that has the id Cgroup.
	Enforced []coverage.Behavior `json:"enforced,omitempty"`
	Cgroup   uint64              `json:"cgroup,omitempty"`
	// Paused is when the last run that was learning the host ended, unless that is this one.
	Paused time.Time `json:"paused,omitzero"`
}

// File is one that holds policies and rules. Its name is quoted if it is not UTF-8.
type File struct {
	Name     string                    `json:"name"`
	Policies []FilePolicy              `json:"policies,omitempty"`
	Rules    []*v1alpha1.DetectionRule `json:"rules,omitempty"`
}

// FilePolicy is a policy, with the last good lists that it has fetched.
type FilePolicy struct {
	Object *v1alpha1.RuntimePolicy `json:"object"`
	Inputs policy.Inputs           `json:"inputs,omitzero"`
}
