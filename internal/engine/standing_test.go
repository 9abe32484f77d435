package engine

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/watch"
)

func TestStandingCauseLastsUntilTheNextAndLeavesNoHole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := coverage.New(coverage.Options{})
		e := New(Options{Ledger: ledger})
		with := func(reason coverage.Reason) SubjectOptions {
			return SubjectOptions{Name: "app", Watches: watch.Set{Standing: map[coverage.Behavior]coverage.Cause{coverage.Baseline: {Reason: reason}}}}
		}
		s := e.Add(with(coverage.IdentityPending))
		e.Program(t.Context(), s)
		began := time.Now()
		ledger.Start("app", began)

		for _, step := range []struct {
			reason coverage.Reason
			want   coverage.State
		}{{coverage.BaselineLearning, coverage.Blind}, {coverage.BaselinePartial, coverage.Degraded}, {"", coverage.Covered}} {
			time.Sleep(time.Second)
			e.Update(t.Context(), s, with(step.reason))
			if got := ledger.StatusOf("app"); len(got) != 1 || got[0].State != step.want {
				t.Errorf("with %q, got %+v; want %s", step.reason, got, step.want)
			}
		}

		var reasons []coverage.Reason
		gaps := e.Update(t.Context(), s, SubjectOptions{Name: "app"})
		slices.SortFunc(gaps, func(a, b coverage.Gap) int { return a.Start.Compare(b.Start) })
		for i, gap := range gaps {
			if reasons = append(reasons, gap.Cause.Reason); gap.Start.Sub(began) != time.Duration(i)*time.Second || gap.End.Sub(gap.Start) != time.Second {
				t.Errorf("gap %d is %+v", i, gap)
			}
		}
		if !slices.Equal(reasons, []coverage.Reason{coverage.IdentityPending, coverage.BaselineLearning, coverage.BaselinePartial}) || len(ledger.Status()) > 0 {
			t.Errorf("withdrawing gave %v and left %+v", reasons, ledger.Status())
		}
	})
}
