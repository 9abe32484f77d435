package plugin

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/review"
)

// Baselines is the answer of the command of that name.
type Baselines struct {
	Header
	Baselines []Baseline `json:"baselines"`
}

// Baseline is one without its content.
type Baseline struct {
	Name         string                   `json:"name"`
	Subject      v1alpha1.BaselineSubject `json:"subject"`
	Phase        v1alpha1.BaselinePhase   `json:"phase"`
	Completeness v1alpha1.Completeness    `json:"completeness"`
	// Shortfall says why it is Partial.
	Shortfall   string              `json:"shortfall,omitempty"`
	StartupSeen bool                `json:"startupSeen"`
	NotLearned  []coverage.Behavior `json:"notLearned,omitempty"`
	Entries     int32               `json:"entries"`
	Checksum    string              `json:"checksum"`
	Start       time.Time           `json:"start"`
}

// Baselines lists them. The verdict is Covered if there are some, and all are Completed and Full.
func (p Plugin) Baselines(ctx context.Context) (Verdict, error) {
	query, a, complete := apiread.Own("baselines"), &Baselines{Baselines: []Baseline{}}, 0
	if p.Namespace != "" {
		query.Labels = v1alpha1.NamespaceLabel + "=" + p.Namespace
	}
	_, err := apiread.Each(ctx, p.Client, query, func(b *v1alpha1.Baseline) bool {
		s := b.Status
		a.Baselines = append(a.Baselines, Baseline{
			Name: b.Name, Subject: b.Spec, Phase: s.Phase, Completeness: s.Completeness, Shortfall: baseline.Shortfall(b),
			StartupSeen: s.StartupSeen, NotLearned: s.NotLearned, Entries: s.Entries, Checksum: s.Checksum, Start: s.Start.UTC(),
		})
		if s.Phase == v1alpha1.PhaseCompleted && s.Completeness == v1alpha1.Full {
			complete++
		}
		return true
	})
	if err != nil {
		return CouldNotTell, err
	}
	a.Header = newHeader(Covered, fmt.Sprintf("%d of %d baselines in %s are Completed and Full.", complete, len(a.Baselines), p.scope()), p.Client.Now())
	switch {
	case len(a.Baselines) == 0:
		a.Verdict, a.Summary = CouldNotTell, "There is no baseline in "+p.scope()+". "+howToLearn
	case complete < len(a.Baselines):
		a.Verdict = Gap
	}
	return p.write(a)
}

const howToLearn = "A container is learned once a DetectionRule with baseline Required or Optional selects it, and a host once the chart has host.enabled."

func (a *Baselines) describe(p *page) {
	var rows [][]cell
	for _, b := range a.Baselines {
		rows = append(rows, []cell{
			plain(b.Name), {text: baseline.Describe(b.Subject)}, plain(b.Phase), plain(b.Completeness), plain(strconv.Itoa(int(b.Entries))), p.ago(b.Start),
			plain(cmp.Or(b.Subject.ImageDigest, b.Subject.HostGeneration)), plain(b.Checksum),
		})
	}
	p.shortTable("BASELINE SUBJECT PHASE COMPLETENESS ENTRIES STARTED | IDENTITY CHECKSUM", rows)
	shown := 0
	for _, b := range a.Baselines {
		if b.Shortfall != "" && (p.wide || shown < maxRows) {
			p.line("\n%s is Partial: %s", safe(b.Name), b.Shortfall)
			shown++
		}
	}
}

// getBaseline reads a file, unless the argument can be the name of a baseline and is not that of a file.
func (p Plugin) getBaseline(ctx context.Context, name string) (*v1alpha1.Baseline, error) {
	if _, err := os.Stat(name); err == nil || len(validation.IsDNS1123Label(name)) > 0 {
		return baseline.Read(name)
	}
	return apiread.Get[v1alpha1.Baseline](ctx, p.Client, apiread.Own("baselines"), name)
}

// Difference is the answer of diff to a program.
type Difference struct {
	Header
	Changes []baseline.Change `json:"changes"`
}

// Diff compares two baselines. The verdict is Gap if they differ.
func (p Plugin) Diff(ctx context.Context, first, second string) (Verdict, error) {
	before, err := p.getBaseline(ctx, first)
	if err != nil {
		return CouldNotTell, err
	}
	after, err := p.getBaseline(ctx, second)
	if err != nil {
		return CouldNotTell, err
	}
	changes, verdict := baseline.Diff(before.Status.Content, after.Status.Content), Covered
	if len(changes) > 0 {
		verdict = Gap
	}
	if p.Format == JSON || p.Format == YAML {
		return p.write(Difference{newHeader(verdict, fmt.Sprintf("Entries that differ: %d.", len(changes)), p.Client.Now()), changes})
	}
	_, err = review.Diff(p.Stdout, before, after)
	return verdict, err
}
