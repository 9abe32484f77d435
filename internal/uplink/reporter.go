package uplink

import (
	"context"
	"reflect"
	"slices"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
)

const (
	// Reports are at least minWriteInterval apart, and under constant change writeInterval.
	minWriteInterval = time.Second
	writeInterval    = 3 * time.Second
	writeBurst       = 5
	// rewordInterval is how often a report is written for a new message alone. A fault that lasts may
	// give a different error at each retry.
	rewordInterval = time.Minute
	// checkInterval is how often the agent makes sure that nobody has deleted its report.
	checkInterval = 30 * time.Second
	stopTimeout   = 1500 * time.Millisecond
	// renewalLead allows for the request, since a silence is dated from the last renewal that arrived.
	renewalLead = 500 * time.Millisecond
	// maxUnrecorded is how many reports are remembered while the controller has recorded none.
	maxUnrecorded = 64
)

// reporter writes the report when it changes, and renews the Lease when a round has been finished.
type reporter struct {
	*Uplink
	limit *rate.Limiter

	report     v1alpha1.NodeReport // the latest revision
	closed     []coverage.Gap      // those in report
	stored     bool
	unrecorded []revision

	vouched                      time.Time // the progress that the Lease was last renewed for
	current                      time.Time // the last renewal with the report stored, or else the start
	nextWrite, nextRenewal       time.Time
	nextCheck                    time.Time
	writeRetries, renewalRetries backoff
	unanswered                   int // requests in a row
}

type revision struct {
	heartbeat.Revision
	closed []coverage.Gap
}

func newReporter(u *Uplink) *reporter {
	return &reporter{Uplink: u, current: time.Now(), limit: rate.NewLimiter(rate.Every(writeInterval), writeBurst)}
}

func (r *reporter) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-r.opts.Node.Changed():
		case <-timer.C:
		case <-ctx.Done():
			r.stop(ctx)
			return
		}
		r.step(ctx)

		// What is due, but waits for a round, is woken by the snapshot that follows it.
		wait := heartbeat.Interval
		for _, next := range []time.Time{r.nextWrite, r.nextRenewal} {
			if until := time.Until(next); until > 0 {
				wait = min(wait, until)
			}
		}
		timer.Reset(wait)
	}
}

func (r *reporter) step(ctx context.Context) {
	snapshot := r.opts.Node.Snapshot()
	if snapshot == nil || !snapshot.Complete {
		return
	}
	now := time.Now()
	renew := !now.Before(r.nextRenewal) && snapshot.Progress.After(r.vouched)
	if renew && r.stored && now.After(r.nextCheck) {
		r.nextCheck = now.Add(checkInterval)
		exists, err := r.reportExists(ctx)
		r.stored = exists || err != nil // the renewal will meet the same error
	}

	// A renewal does not wait for the rate limit, or it would have to say that the report is behind.
	if renew || !now.Before(r.nextWrite) {
		if r.report.Revision == 0 || !r.stored || differs(r.report, snapshot.Report) {
			r.revise(snapshot.Report, snapshot.Closed)
			r.write(ctx)
		}
	}
	if renew {
		r.renew(ctx, snapshot.Progress)
	}
}

// differs leaves out what has only dropped from a report: gaps that are recorded, and pods that have gone.
func differs(old, now v1alpha1.NodeReport) bool {
	changed := old.Changed.Time
	old.Agent, old.Revision, old.Changed = now.Agent, now.Revision, now.Changed
	old.Gaps = withoutDropped(old.Gaps, now.Gaps, func(g v1alpha1.GapReport) bool { return g.End != nil })
	old.Pods = withoutDropped(old.Pods, now.Pods, func(p v1alpha1.PodReport) bool { return p.Gone })
	if time.Since(changed) < rewordInterval {
		old, now = withoutMessages(old), withoutMessages(now)
	}
	return !reflect.DeepEqual(old, now)
}

func withoutMessages(report v1alpha1.NodeReport) v1alpha1.NodeReport {
	report.Sources, report.Gaps = slices.Clone(report.Sources), slices.Clone(report.Gaps)
	for i := range report.Sources {
		report.Sources[i].Message = ""
	}
	for i := range report.Gaps {
		report.Gaps[i].Message = ""
	}
	return report
}

// withoutDropped takes from old what may drop out and is not in now, where the two are in one order.
func withoutDropped[T v1alpha1.GapReport | v1alpha1.PodReport](old, now []T, mayDrop func(T) bool) (left []T) {
	for _, item := range old {
		if !mayDrop(item) || len(left) < len(now) && reflect.DeepEqual(item, now[len(left)]) {
			left = append(left, item)
		}
	}
	return left
}

func (r *reporter) revise(report v1alpha1.NodeReport, closed []coverage.Gap) {
	report.Agent, report.Revision, report.Changed = r.opts.Agent, r.report.Revision+1, metav1.Now()
	r.report, r.closed, r.stored = report, closed, false
}

func (r *reporter) write(ctx context.Context) {
	began := time.Now()
	err := r.request(ctx, "write the node's report", func(ctx context.Context) error { return r.storeReport(ctx, &r.report) })
	if r.opts.Reported != nil {
		r.opts.Reported(began, err)
	}
	now := time.Now()
	if err != nil {
		r.nextWrite = now.Add(r.writeRetries.next())
		return
	}
	r.limit.Allow()
	lacking := time.Duration((1 - r.limit.Tokens()) * float64(writeInterval))
	r.stored, r.writeRetries, r.nextWrite, r.nextCheck = true, backoff{}, now.Add(max(minWriteInterval, lacking)), now.Add(checkInterval)
	if len(r.closed) > 0 {
		r.unrecorded = append(r.unrecorded[max(0, len(r.unrecorded)-maxUnrecorded+1):], revision{r.revision(), r.closed})
	}
}

// renew gives the Lease the latest revision, stored or not, so it cannot vouch for an older report.
func (r *reporter) renew(ctx context.Context, progress time.Time) {
	began := time.Now()
	var behind *string
	if !r.stored {
		behind = new(began.Sub(r.current).String())
	}
	var recorded heartbeat.Revision
	err := r.request(ctx, "renew the node's Lease", func(ctx context.Context) (err error) {
		recorded, err = r.storeLease(ctx, r.revision().String(), behind)
		return err
	})
	if err != nil {
		r.nextRenewal = time.Now().Add(r.renewalRetries.next())
		return
	}
	if r.stored {
		r.current = began
	}
	r.vouched, r.nextRenewal, r.renewalRetries = progress, began.Add(heartbeat.Interval-renewalLead), backoff{}

	if i := slices.IndexFunc(r.unrecorded, func(rev revision) bool { return rev.Revision == recorded }); i >= 0 {
		r.opts.Node.Recorded(r.unrecorded[i].closed)
		r.unrecorded = slices.Delete(r.unrecorded, 0, i+1)
	}
}

func (r *reporter) revision() heartbeat.Revision {
	return heartbeat.Revision{Run: r.opts.Agent.Run, Number: r.report.Revision}
}

// request bounds a request, and tells the watches when the API server has stopped answering. A
// failure shows in the cluster as the silence, or the report that is behind, which it causes.
func (r *reporter) request(ctx context.Context, what string, do func(context.Context) error) error {
	began := time.Now()
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := do(bounded)
	if err == nil {
		r.unanswered = 0
		r.heard.Store(&began)
		return nil
	}
	if ctx.Err() != nil {
		return err
	}
	r.opts.Log.Warn("a request to the API server failed", "request", what, "error", err)
	if r.unanswered++; answered(err) {
		r.unanswered = 0
	} else if r.unanswered > 1 {
		select {
		case r.unreachable <- err:
		default:
		}
	}
	return err
}

func (r *reporter) stop(ctx context.Context) {
	if r.vouched.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	err := r.markStopped(ctx)
	if err == nil {
		// The Lease has settled it. This is for whoever reads the report alone.
		r.revise(r.report, nil)
		r.report.State, r.report.Reason = coverage.AgentDown.State(), coverage.AgentDown
		err = r.storeReport(ctx, &r.report)
	}
	if err != nil {
		r.opts.Log.Warn("the cluster could not be told of the stop, and will notice the silence", "error", err)
	}
}
