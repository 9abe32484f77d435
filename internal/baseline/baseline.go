// Package baseline learns what a subject normally does, merges what several nodes have learned, and
// tells whether an operation departs from it.
package baseline

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Behaviors returns those that are learned.
func Behaviors() []coverage.Behavior {
	return []coverage.Behavior{
		coverage.Exec, coverage.Open, coverage.Syscall, coverage.Capability, coverage.Network, coverage.Ingress, coverage.DNS,
	}
}

// New returns the baseline of a subject. What it has learned must come from a [Learner] or from [Merge].
func New(subject v1alpha1.BaselineSubject, phase v1alpha1.BaselinePhase, learned v1alpha1.Learned) *v1alpha1.Baseline {
	if phase == v1alpha1.PhaseCompleted {
		learned.Until = nil
	} else {
		learned.End = nil
	}
	c := learned.Content
	return &v1alpha1.Baseline{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.BaselineKind},
		ObjectMeta: metav1.ObjectMeta{Name: Name(subject), Labels: Labels(subject)},
		Spec:       subject,
		Status: v1alpha1.BaselineStatus{
			Format: v1alpha1.BaselineFormat, Phase: phase, Completeness: completeness(learned), Checksum: Checksum(c), Learned: learned,
			Entries: int32(len(c.Execs) + len(c.Opens) + len(c.Syscalls) + len(c.Capabilities) + len(c.Egress) + len(c.Ingress) + len(c.Names)),
		},
	}
}

func completeness(learned v1alpha1.Learned) v1alpha1.Completeness {
	if len(learned.Gaps)+len(learned.Content.Overflowed) > 0 {
		return v1alpha1.Partial
	}
	return v1alpha1.Full
}

// Shortfall says in one line why a baseline is Partial, or returns "" if it is Full. It is safe to print.
func Shortfall(b *v1alpha1.Baseline) string {
	var parts []string
	if gaps := b.Status.Gaps; len(gaps) > 0 {
		// A source that is down only because another is says little.
		gap := gaps[max(0, slices.IndexFunc(gaps, func(g v1alpha1.BaselineGap) bool { return g.Reason != coverage.DependencyUnavailable }))]
		first := text.Safe(string(gap.Reason))
		if gap.Message != "" {
			first += " (" + text.Safe(gap.Message) + ")"
		}
		if len(gaps) == 1 {
			parts = append(parts, "it was learned across a gap, "+first)
		} else {
			parts = append(parts, fmt.Sprintf("it was learned across %d gaps, among them %s", len(gaps), first))
		}
	}
	if overflowed := b.Status.Content.Overflowed; len(overflowed) > 0 {
		parts = append(parts, "it reached its bound for "+list(overflowed))
	}
	return strings.Join(parts, "; ")
}

func list(behaviors []coverage.Behavior) string {
	names := make([]string, len(behaviors))
	for i, behavior := range behaviors {
		names[i] = text.Safe(string(behavior))
	}
	return strings.Join(names, ", ")
}

// Checksum identifies a content that is in order, as that of a [Learner] or of [Merge] is.
func Checksum(content v1alpha1.BaselineContent) string {
	encoded, _ := json.Marshal(content) // strings and numbers cannot fail
	return "sha256:" + digest(string(encoded))
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])
}

// Name returns that of a subject's baseline, which is a DNS label.
func Name(s v1alpha1.BaselineSubject) string {
	const hashLen = 16
	hash := digest(append([]string{
		string(s.Kind), s.Namespace, s.OwnerKind, s.OwnerName, s.Container, s.ImageDigest, s.HostGeneration,
	}, s.Command...)...)[:hashLen]

	hint := "host"
	switch {
	case s.Kind == v1alpha1.SubjectContainer:
		hint = s.Namespace + "-" + s.OwnerName + "-" + s.Container
	case len(s.Command) > 0:
		hint = path.Base(s.Command[0])
	}
	words := strings.FieldsFunc(strings.ToLower(hint), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	hint = strings.Join(words, "-")
	hint = hint[:min(len(hint), validation.DNS1123LabelMaxLength-hashLen-1)]
	return strings.TrimPrefix(strings.TrimSuffix(hint, "-")+"-"+hash, "-")
}

// ShareName returns that of a node's share in a baseline: the two names, with a dot between them. The
// name of a node that has more than 189 characters is cut, and ends in a hash.
func ShareName(baseline, node string) string {
	const room, hashLen = validation.DNS1123SubdomainMaxLength - validation.DNS1123LabelMaxLength - 1, 16
	if len(node) > room {
		node = node[:room-hashLen] + digest(node)[:hashLen]
	}
	return baseline + "." + node
}

// Labels returns those of a subject's baseline.
func Labels(s v1alpha1.BaselineSubject) map[string]string {
	switch s.Kind {
	case v1alpha1.SubjectHost:
		return map[string]string{v1alpha1.HostGenerationLabel: s.HostGeneration}
	case v1alpha1.SubjectContainer:
		return map[string]string{v1alpha1.NamespaceLabel: s.Namespace}
	default:
		return nil
	}
}

// Describe names a subject for people. It is safe to print.
func Describe(s v1alpha1.BaselineSubject) string {
	switch s.Kind {
	case v1alpha1.SubjectContainer:
		return text.Safe(fmt.Sprintf("container %s of %s %s/%s", s.Container, s.OwnerKind, s.Namespace, s.OwnerName))
	case v1alpha1.SubjectHost:
		if s.Node == "" {
			return text.Safe("host " + s.HostGeneration)
		}
		return text.Safe("host " + s.Node)
	default:
		return "command " + text.Words(s.Command)
	}
}
