package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/attest"
	"github.com/sightline-runtime/sightline/internal/instant"
)

// Gaps is the answer to `gaps`.
type Gaps struct {
	Header
	Namespace  string     `json:"namespace,omitempty"`
	Controller Controller `json:"controller"`
	Since      time.Time  `json:"since"`
	// RecordedSince is later than Since if the history does not reach back that far.
	RecordedSince time.Time      `json:"recordedSince"`
	Gaps          []attest.Entry `json:"gaps"`
}

func (p Plugin) history(ctx context.Context) (attest.History, Controller, error) {
	installation, err := p.Client.Installation(ctx)
	if err != nil {
		return attest.History{}, Controller{}, err
	}
	controller := controllerOf(installation, p.Client.Now())
	history, err := p.Client.History(ctx, installation, p.Namespace)
	return history, controller, err
}

// Gaps lists those that were open at any time since a moment. The zero Moment is a day ago, and
// does not ask about any time before the install.
func (p Plugin) Gaps(ctx context.Context, since Moment) (Verdict, error) {
	history, controller, err := p.history(ctx)
	if err != nil {
		return CouldNotTell, err
	}
	now := p.Client.Now().Truncate(time.Second)
	evidence := history.Evidence(p.Namespace, now)
	evidence.DroppedBefore = instant.Latest(evidence.DroppedBefore, history.SensorsDroppedBefore())
	start := cmp.Or(since.resolve(now), now.Add(-24*time.Hour))
	if !start.Before(now) {
		return CouldNotTell, fmt.Errorf("--since %s is not in the past", attest.Clock(start))
	}
	g := Gaps{
		Namespace: p.Namespace, Controller: controller, Since: start,
		RecordedSince: instant.Latest(start, evidence.Installed, evidence.DroppedBefore), Gaps: history.Entries(p.Namespace, start),
	}
	found := fmt.Sprintf("%s in %s since %s", countGaps(g.Gaps), p.scope(), attest.Clock(start))
	if len(g.Gaps) == 0 {
		found = fmt.Sprintf("the record of %s is clear since %s", p.scope(), attest.Clock(g.RecordedSince))
	}
	partial := true
	switch {
	case evidence.DroppedBefore.After(instant.Latest(start, evidence.Installed)):
		found += "; history was dropped before " + attest.Clock(evidence.DroppedBefore)
	case evidence.Installed.After(start):
		found += "; Sightline was installed at " + attest.Clock(evidence.Installed)
		partial = !since.IsZero()
	default:
		partial = false
	}
	switch {
	case !controller.Alive:
		g.Header = newHeader(CouldNotTell, controller.silence+"; "+found, now)
	case len(g.Gaps) > 0:
		g.Header = newHeader(Gap, found, now)
	case partial:
		g.Header = newHeader(CouldNotTell, found, now)
	default:
		g.Header = newHeader(Covered, found, now)
	}
	return p.write(g)
}

func countGaps(gaps []attest.Entry) string {
	open := 0
	for _, gap := range gaps {
		if gap.End.IsZero() {
			open++
		}
	}
	if open > 0 {
		return fmt.Sprintf("%s (%d open)", count(len(gaps), "gap"), open)
	}
	return count(len(gaps), "gap")
}

func (g Gaps) describe(p *page) {
	p.gaps(g.Gaps)
	causes := g.Controller.causes()
	for _, gap := range g.Gaps {
		if gap.End.IsZero() {
			causes = append(causes, Cause{Reason: gap.Reason, Message: gap.Message})
		}
	}
	p.explain(causes)
}

// gaps writes every one.
func (p *page) gaps(gaps []attest.Entry) {
	rows := make([][]cell, len(gaps))
	for i, gap := range gaps {
		who := gap.Subjects(p.wide)
		if !p.wide && len(who) > 1 {
			who = []string{fmt.Sprintf("%s +%d", who[0], len(who)-1)}
		}
		reason := plain(gap.Reason)
		reason.colour = State(gap.State).cell().colour
		rows[i] = []cell{
			plain(attest.Clock(gap.Start)), plain(gap.Duration(p.now)), reason, {text: gap.Where()},
			{text: strings.Join(who, ",")}, {text: gap.Lost()}, plain(gap.Message),
		}
	}
	p.table("START LENGTH REASON NODE PODS LOST | MESSAGE", rows)
}

// Attestation is the answer to `attest`.
type Attestation struct {
	Header
	Cluster    string     `json:"cluster"`
	Controller Controller `json:"controller"`
	attest.Report
}

// Attest accounts for a period. The zero until is now, and the zero since a week before until.
func (p Plugin) Attest(ctx context.Context, since, until Moment) (Verdict, error) {
	history, controller, err := p.history(ctx)
	if err != nil {
		return CouldNotTell, err
	}
	now := p.Client.Now().Truncate(time.Second)
	period := attest.Interval{Start: since.resolve(now), End: cmp.Or(until.resolve(now), now)}
	if since.IsZero() {
		period.Start = period.End.Add(-168 * time.Hour)
	}
	switch {
	case period.End.After(now):
		return CouldNotTell, fmt.Errorf("--until %s is in the future", attest.Clock(period.End))
	case period.Length() == 0:
		return CouldNotTell, fmt.Errorf("--since %s is not before the end of the period, %s", attest.Clock(period.Start), attest.Clock(period.End))
	case period.Length() > maxPeriod:
		return CouldNotTell, fmt.Errorf("--since %s is too long ago: a period is at most %s", attest.Clock(period.Start), attest.Length(maxPeriod))
	}
	a := Attestation{Cluster: p.Cluster, Controller: controller, Report: history.Report(p.Namespace, period, now)}
	verdict, summary := a.conclude(p.scope())
	a.Header = newHeader(verdict, summary, now)
	if p.Format != HTML {
		return p.write(a)
	}
	page := attest.Page{Report: a.Report, Conclusion: verdict.label() + ": " + summary + ".", Cluster: p.Cluster, Version: p.Version, Now: now}
	return verdict, page.WriteHTML(p.Stdout)
}

// conclude lets pass only the last minute, which a living controller has always yet to confirm.
func (a Attestation) conclude(scope string) (Verdict, string) {
	unconfirmed := a.Report.Time(attest.Unconfirmed)
	found := fmt.Sprintf("%s was covered for %s of the period", scope, a.Covered)
	var aside []string
	if len(a.WithoutBaseline) > 0 {
		aside = append(aside, countGaps(a.WithoutBaseline)+" for want of a baseline")
	}
	if len(a.OfSensors) > 0 {
		aside = append(aside, countGaps(a.OfSensors)+" of sensors")
	}
	if aside != nil {
		found += " (leaving aside " + strings.Join(aside, " and ") + ")"
	}
	switch {
	case !a.Controller.Alive && a.Period.End.After(a.Controller.Heartbeat.Add(-attest.Lag)):
		return CouldNotTell, a.Controller.silence + "; " + found
	case len(a.Gaps) > 0:
		return Gap, found + ", and had " + countGaps(a.Gaps)
	case a.Report.Time(attest.Covered) == 0 || a.Report.Time(attest.Covered)+unconfirmed < a.Period.Length():
		return CouldNotTell, found + "; no gap is on record, but nothing vouches for the rest"
	case unconfirmed > 0:
		return Covered, found + ", which is all but the last " + attest.Length(unconfirmed)
	}
	return Covered, found
}

func (a Attestation) describe(p *page) {
	p.line("from %s to %s (%s)", attest.Clock(a.Period.Start), attest.Clock(a.Period.End), attest.Length(a.Period.Length()))
	var rows [][]cell
	for _, total := range a.Totals {
		if total.Length > 0 || total.Class == attest.Covered || total.Class == attest.Gap {
			rows = append(rows, []cell{plain(total.Class.Label()), plain(attest.Length(total.Length)), plain(total.Percent())})
		}
	}
	p.table("TIME LENGTH SHARE", rows)
	p.gaps(a.Gaps)
	if len(a.WithoutBaseline) > 0 {
		p.line("\nNot in those shares, the times in which rules lacked a full baseline:")
		p.gaps(a.WithoutBaseline)
	}
	if len(a.OfSensors) > 0 {
		p.line("\nNot in those shares, the gaps of sensors:")
		p.gaps(a.OfSensors)
	}
}
