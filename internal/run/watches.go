package run

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/detect"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/policyfile"
	"github.com/sightline-runtime/sightline/internal/sandbox"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
	"github.com/sightline-runtime/sightline/telemetry"
)

// planWatches returns what the detection rules, the baseline and the learner need to be shown.
func (r run) planWatches(bundle policyfile.Bundle) (watch.Set, error) {
	subject := detect.Subject{Name: sandbox.Subject, Rules: detect.InScope(bundle.Rules, v1alpha1.ScopeContainer), Ledger: r.ledger}
	if skipped := len(bundle.Rules) - len(subject.Rules); skipped > 0 {
		r.say("%s", fmt.Sprintf("rules with scope Host do not apply to a command; skipped: %d", skipped))
	}
	var kinds []telemetry.FindingKind
	for _, rule := range subject.Rules {
		kinds = append(kinds, rule.Kind())
	}
	defer func() { r.telemetry.Policies(func(string) bool { return true }, kinds) }()

	if r.lesson != nil {
		subject.Learner = r.lesson.learner
	}
	if r.Baseline == "" {
		subject.Cause = coverage.Cause{
			Reason: coverage.BaselineLearning, Message: "rules that require a baseline are not evaluated; record one with `sightline learn`, and give it with --baseline",
		}
		return detect.Watches(subject), nil
	}

	if slices.ContainsFunc(bundle.Policies, func(p policy.Policy) bool { return p.Name == baseline.PolicyName }) ||
		slices.ContainsFunc(subject.Rules, func(rule *detect.Rule) bool { return rule.Name == baseline.PolicyName }) {
		return watch.Set{}, fmt.Errorf("the findings of --baseline go by the name %q; give the policy or the rule another", baseline.PolicyName)
	}
	b, err := baseline.Read(r.Baseline)
	if err == nil {
		subject.Index, err = baseline.NewIndex(b)
	}
	if err != nil {
		return watch.Set{}, err
	}
	if b.Status.Completeness == v1alpha1.Partial {
		r.say("warning: the baseline is Partial, so what is normal may be reported: %s", baseline.Shortfall(b))
	}
	set, departures := detect.Watches(subject), baseline.Departures(subject.Index)
	for _, w := range departures.Watches {
		set.Watches = append(set.Watches, w)
		kinds = append(kinds, telemetry.FindingKind{Policy: baseline.PolicyName, Behavior: w.Behavior, Action: string(finding.Reported)})
	}
	set.Standing[coverage.Baseline] = cmp.Or(set.Standing[coverage.Baseline], departures.Standing[coverage.Baseline])
	return set, nil
}

func (r run) tellFailedRules(bundle policyfile.Bundle) {
	for _, rule := range bundle.Rules {
		if err := rule.Failure(); err != nil {
			r.say("warning: %s", "rule "+rule.Name+": "+err.Error())
		}
	}
}
