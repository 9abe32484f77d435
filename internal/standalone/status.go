package standalone

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/facts"
	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	statusFile    = "status.json"
	statusVersion = 1
	// staleAfter is how old a status's last round may be: four of them.
	staleAfter = 20 * time.Second
	shownGaps  = 10
)

// Status is a standalone host's coverage. Fields may be added without changing its version.
type Status struct {
	Version    int    `json:"version"`
	Host       string `json:"host"`
	Generation string `json:"generation,omitempty"`
	// State is the worst of Behaviors, and Reason and Message say why.
	State   coverage.State  `json:"state"`
	Reason  coverage.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
	// Proved is a time after which the agent finished a round.
	Proved    time.Time  `json:"proved,omitzero"`
	Behaviors []Behavior `json:"behaviors,omitempty"`
	Baseline  *Baseline  `json:"baseline,omitempty"`
	// Facts is absent while the sensor for host facts is off.
	Facts *v1alpha1.HostFacts `json:"facts,omitempty"`
	// Policies and Rules name those in force.
	Policies []string `json:"policies,omitempty"`
	Rules    []string `json:"rules,omitempty"`
	// Problems keep files from being in force as they are written. Warnings cost no coverage.
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Gaps holds those that are open and the latest that are closed, oldest first.
	Gaps []v1alpha1.GapReport `json:"gaps,omitempty"`
}

// Behavior is one that is to be observed, or enforced.
type Behavior struct {
	Behavior coverage.Behavior `json:"behavior"`
	Kind     coverage.Kind     `json:"kind"`
	State    coverage.State    `json:"state"`
	Reason   coverage.Reason   `json:"reason,omitempty"`
	Backend  string            `json:"backend,omitempty"`
	Limits   []string          `json:"limits,omitempty"`
}

// Baseline describes the host's.
type Baseline struct {
	File         string                 `json:"file"`
	Phase        v1alpha1.BaselinePhase `json:"phase"`
	Until        time.Time              `json:"until,omitzero"`
	Completeness v1alpha1.Completeness  `json:"completeness"`
	// Shortfall says why it is Partial.
	Shortfall  string              `json:"shortfall,omitempty"`
	NotLearned []coverage.Behavior `json:"notLearned,omitempty"`
	Entries    int32               `json:"entries"`
	Checksum   string              `json:"checksum"`
}

// ReadStatus returns what the agent with a state folder last said, and makes Unknown of it unless that
// agent is running and has said it lately.
func ReadStatus(ctx context.Context, state string) (*Status, error) {
	path := filepath.Join(state, statusFile)
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no standalone agent has left its status in %s", text.Safe(state))
	} else if err != nil {
		return nil, fmt.Errorf("read status: %w", err)
	}
	var s Status
	if err := json.Unmarshal(encoded, &s); s.Version > statusVersion {
		return nil, fmt.Errorf("%s has format version %d, and this program reads %d", text.Safe(path), s.Version, statusVersion)
	} else if err != nil || s.Version != statusVersion {
		return nil, errors.Join(fmt.Errorf("%s is damaged", text.Safe(path)), err)
	}

	ctx, cancel := context.WithCancel(ctx)
	cancel() // so that it does not wait for the lock
	unused, err := journal.Open(ctx, state)
	switch age := time.Since(s.Proved); {
	case err == nil:
		unused.Close()
		s.doubt(coverage.AgentDown, "the agent is not running")
	case !errors.Is(err, context.Canceled):
		return nil, err
	case s.State != coverage.Unknown && age.Abs() > staleAfter:
		s.doubt(coverage.ReportStale, fmt.Sprintf("the agent has finished no round for %v", age.Round(time.Second)))
	}
	return &s, nil
}

func (s *Status) doubt(reason coverage.Reason, message string) {
	s.State, s.Reason, s.Message = coverage.Unknown, reason, message
	for i := range s.Behaviors {
		s.Behaviors[i].State, s.Behaviors[i].Reason = coverage.Unknown, reason
	}
}

// WriteJSON writes the status for programs.
func (s *Status) WriteJSON(w io.Writer) error {
	encoded, err := json.MarshalIndent(s, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", text.JSON(encoded))
	}
	return err
}

// WriteText writes the status for people.
func (s *Status) WriteText(w io.Writer) {
	paint := text.PainterFor(w)
	fmt.Fprintf(w, "Host %s: %s\n", text.Safe(s.Host), paint.Paint(text.ColourOf(s.State), string(s.State)))
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(w, "  %-11s %s\n", name+":", text.Safe(value))
		}
	}
	if s.Reason != "" {
		field("cause", string(s.Reason)+": "+s.Message)
		field("remedy", s.Reason.Remedy())
	}
	field("generation", s.Generation)
	if s.Baseline != nil {
		field("baseline", s.Baseline.summary())
	}
	field("policies", cmp.Or(strings.Join(s.Policies, ", "), "none"))
	field("rules", cmp.Or(strings.Join(s.Rules, ", "), "none"))
	for _, problem := range s.Problems {
		field("problem", problem)
	}
	for _, warning := range s.Warnings {
		field("warning", warning)
	}

	if len(s.Behaviors) > 0 {
		fmt.Fprintln(w, "Behaviors")
	}
	for _, b := range s.Behaviors {
		state := paint.Paint(text.ColourOf(b.State), fmt.Sprintf("%-8s", b.State))
		fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("  %-10s  %-11s  %s  %s", b.Behavior, b.Kind, state, cmp.Or(string(b.Reason), b.Backend)), " "))
	}
	facts.WriteText(w, s.Facts)
	s.writeGaps(w)
}

func (b *Baseline) summary() string {
	summary := string(b.Phase)
	if !b.Until.IsZero() {
		summary += " until " + b.Until.Format(time.RFC3339)
	}
	summary += fmt.Sprintf(", %s, %d entries", b.Completeness, b.Entries)
	if b.Shortfall != "" {
		summary += "; " + b.Shortfall
	}
	if len(b.NotLearned) > 0 {
		summary += fmt.Sprintf("; this kernel cannot give %s", b.NotLearned)
	}
	return summary
}

// writeGaps gives the open ones, and the latest of the rest.
func (s *Status) writeGaps(w io.Writer) {
	if len(s.Gaps) > 0 {
		fmt.Fprintln(w, "Gaps")
	}
	hidden := 0
	for i, g := range s.Gaps {
		length := "open"
		if g.End != nil {
			if length = g.End.Sub(g.Start.Time).Round(time.Millisecond).String(); i < len(s.Gaps)-shownGaps {
				hidden++
				continue
			}
		}
		fmt.Fprintf(w, "  %s  %s  %s", g.Start.UTC().Format(time.RFC3339), length, g.Reason)
		if len(g.Unobserved) > 0 {
			fmt.Fprintf(w, "  unobserved %s", g.Unobserved)
		}
		if len(g.Unenforced) > 0 {
			fmt.Fprintf(w, "  unenforced %s", g.Unenforced)
		}
		fmt.Fprintf(w, "\n    %s\n", text.Safe(g.Message))
	}
	if hidden > 0 {
		fmt.Fprintf(w, "  and %d earlier, which -o json lists\n", hidden)
	}
}
