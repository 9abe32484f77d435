package standalone

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/backlog"
	"github.com/sightline-runtime/sightline/internal/baseline"
	"github.com/sightline-runtime/sightline/internal/engine"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// publish projects the ledger into the journal, the status file and telemetry.
func (m *machine) publish() {
	read, progress := time.Now(), m.engine.Progress()
	statuses, gaps := m.ledger.StatusOf(workload.Host), m.ledger.Gaps()
	for i, g := range gaps {
		// A loss of events is over once it is known, but is the state until the next audit.
		if slices.ContainsFunc(statuses, func(s coverage.Status) bool { return slices.Contains(s.Open, g) }) {
			gaps[i].End = time.Time{}
		}
	}
	gaps = newest(append(gaps, m.past.gaps...))
	journalErr := m.journal.Save(m.state(gaps), journal.Reach{Alive: m.engine.Accounted(progress), Taken: read})
	m.progress.Store(new(instant.Latest(progress, *m.progress.Load())))

	status := m.describe(statuses)
	status.Proved = progress.UTC()
	status.Gaps, _ = backlog.Report(gaps)
	status.Warnings = m.gatherWarnings(journalErr)
	m.writeStatus(status)

	if m.telemetry.Tracing() {
		m.telemetry.Gaps(m.Node, read, backlog.Spans(status.Gaps))
	}
}

// starting replaces what an earlier run has said.
func (m *machine) starting() *Status {
	return &Status{
		Version: statusVersion, Host: m.Node, State: coverage.Unknown, Reason: coverage.AgentDown,
		Message: "the agent is starting, and has not finished its first round",
	}
}

func (m *machine) describe(statuses []coverage.Status) *Status {
	status := &Status{
		Version: statusVersion, Host: m.Node, State: coverage.Covered,
		Policies: slices.Sorted(maps.Keys(m.folder.policies)), Rules: slices.Sorted(maps.Keys(m.folder.rules)), Problems: m.folder.problems,
		Facts: m.sensors.Facts(),
	}
	if generation := m.generation.Load(); generation != nil {
		status.Generation = *generation
	}
	backends := map[coverage.Source]string{}
	for _, source := range m.ledger.Sources() {
		backends[source.Source] = source.Backend
	}
	slices.SortFunc(statuses, func(a, b coverage.Status) int {
		return cmp.Or(cmp.Compare(a.Key.Behavior, b.Key.Behavior), cmp.Compare(b.Key.Kind, a.Key.Kind))
	})
	for _, s := range statuses {
		b := Behavior{Behavior: s.Key.Behavior, Kind: s.Key.Kind, State: s.State}
		if s.Key != folderKey() {
			b.Backend = backends[b.Behavior.Source()]
			b.Limits = engine.HostLimits(b.Behavior, b.Backend)
		}
		var cause coverage.Cause
		if i := slices.IndexFunc(s.Open, func(g coverage.Gap) bool { return g.Cause.Reason.State() == s.State }); i >= 0 {
			cause = s.Open[i].Cause
		}
		b.Reason = cause.Reason
		status.Behaviors = append(status.Behaviors, b)
		if coverage.Worst(status.State, s.State) != status.State {
			status.State, status.Reason, status.Message = s.State, cause.Reason, cause.Message
		}
	}
	if l := m.learning; l != nil && l.current != nil {
		b := l.current.Status
		status.Baseline = &Baseline{
			File: l.path, Phase: b.Phase, Completeness: b.Completeness, Shortfall: baseline.Shortfall(l.current),
			Entries: b.Entries, Checksum: b.Checksum, NotLearned: b.NotLearned,
		}
		if b.Until != nil {
			status.Baseline.Until = b.Until.UTC()
		}
	}
	return status
}

// gatherWarnings returns what is wrong and is no gap.
func (m *machine) gatherWarnings(journalErr error) []string {
	var warnings []string
	for _, warning := range m.warnings {
		warnings = append(warnings, text.Safe(warning))
	}
	warn := func(what string, err error) {
		if err != nil {
			warnings = append(warnings, what+text.Safe(err.Error()))
		}
	}
	warn("", journalErr)
	warn("enforcement will end with the agent: ", m.engine.PinError())
	warn("an earlier agent's rules are still in force: ", m.past.failure)
	for _, p := range m.cover.plan.policies {
		warn("policy "+p.Name+": ", m.screen.Failure(p))
	}
	for _, r := range m.cover.plan.rules {
		warn("rule "+r.Name+": ", r.Failure())
	}
	for _, source := range m.ledger.Sources() {
		if source.Source == coverage.HostFacts && source.Cause.Reason != "" && source.State != coverage.Covered {
			warn("the host's facts are not known: ", source.Cause)
		}
	}
	if held := m.gate.Held(); held > 0 {
		warnings = append(warnings, fmt.Sprintf("the findings of %d operations wait for the host's generation", held))
	}
	if l := m.learning; l != nil {
		warnings = append(warnings, l.warning, l.failure)
	}
	warnings = slices.Concat(warnings, m.folder.notes, m.cover.opts.Rules.Warnings)
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

// writeStatus replaces the file if it differs. If it cannot, the file goes, or else grows stale:
// either way a reader is told Unknown.
func (m *machine) writeStatus(status *Status) {
	if reflect.DeepEqual(status, m.written) {
		return
	}
	began, path := time.Now(), filepath.Join(m.State, statusFile)
	encoded, err := json.Marshal(status)
	if err == nil {
		err = os.WriteFile(path+".new", encoded, 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil && m.written != nil {
		m.Log.Error("the status cannot be written", "error", errors.Join(err, os.Remove(path)))
	}
	if m.written = status; err != nil {
		m.written = nil
	}
	m.telemetry.Reported(statusFile, began, err)
}
