package tracker

import (
	"cmp"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/selection"
	"github.com/sightline-runtime/sightline/internal/workload"
	"github.com/sightline-runtime/sightline/policy"
)

// identity is what findings and filters say of a subject. It is never changed.
type identity struct {
	pod   policy.Pod
	image string
}

// Pod returns what a filter sees of a subject, or nil if it is not known. It never waits for the
// tracker, and answers from before the subject is armed until after its books are closed.
func (t *Tracker) Pod(subject string) *policy.Pod {
	if subject == workload.Host {
		return &policy.Pod{NodeName: t.opts.Node}
	}
	if id := t.identityOf(subject); id != nil {
		return &id.pod
	}
	return nil
}

// Workload returns what a finding says of a subject, under the same terms as Pod.
func (t *Tracker) Workload(subject string) finding.Workload {
	if subject == workload.Host && t.host != nil {
		return finding.Workload{HostGeneration: t.host.identity.Load().generation}
	}
	name := workload.ParseSubject(subject)
	w := finding.Workload{Namespace: name.Namespace, Pod: name.Pod, Container: name.Container, ContainerID: name.ID}
	if id := t.identityOf(subject); id != nil {
		w.PodUID, w.OwnerKind, w.OwnerName, w.Image = id.pod.UID, id.pod.OwnerKind, id.pod.OwnerName, id.image
	}
	return w
}

func (t *Tracker) identityOf(subject string) *identity {
	t.identitiesMu.RLock()
	defer t.identitiesMu.RUnlock()
	return t.identities[subject]
}

func (t *Tracker) identify(p *pod) {
	t.identitiesMu.Lock()
	defer t.identitiesMu.Unlock()
	for _, c := range p.containers {
		t.identities[p.subject(c)] = &identity{image: p.Images[c.Name], pod: policy.Pod{
			Namespace: p.Namespace, Name: p.Name, UID: string(cmp.Or(p.APIUID, p.UID)), Container: c.Name, ContainerID: selection.RuntimeID(c.ID),
			OwnerKind: p.OwnerKind, OwnerName: p.OwnerName, NodeName: t.opts.Node, ServiceAccount: p.ServiceAccount, Labels: p.Labels,
			Partial: p.APIUID == "",
		}}
	}
}

// pruneIdentities drops those of the containers that the inventory no longer has.
func (t *Tracker) pruneIdentities() {
	t.identitiesMu.Lock()
	defer t.identitiesMu.Unlock()
	kept := make(map[string]*identity, len(t.identities))
	for _, p := range t.pods {
		for _, c := range p.containers {
			name := p.subject(c)
			kept[name] = t.identities[name]
		}
	}
	t.identities = kept
}
