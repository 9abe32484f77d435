package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
	"github.com/sightline-runtime/sightline/internal/workload"
)

// maxQueued is the most violations that wait to be written. The engine counts the rest as dropped.
const maxQueued = 16384

// findings writes a line of JSON for each policy's part in a violation.
type findings struct {
	out    io.Writer
	node   string
	ledger *coverage.Ledger
	queue  chan finding.Violation
}

type line struct {
	Time      time.Time         `json:"time"`
	Policy    string            `json:"policy"`
	Behavior  coverage.Behavior `json:"behavior"`
	Target    string            `json:"target"`
	Action    finding.Action    `json:"action"`
	Count     uint64            `json:"count"`
	Node      string            `json:"node"`
	Namespace string            `json:"namespace"`
	Pod       string            `json:"pod"`
	Container string            `json:"container"`
	ID        string            `json:"containerID"`
	Process   finding.Actor     `json:"process"`
}

func newFindings(out io.Writer, node string, ledger *coverage.Ledger) *findings {
	return &findings{out, node, ledger, make(chan finding.Violation, maxQueued)}
}

func (f *findings) add(v finding.Violation) bool {
	select {
	case f.queue <- v:
		return true
	default:
		return false
	}
}

// run writes until the context ends and the queue is empty.
func (f *findings) run(ctx context.Context) {
	for {
		select {
		case v := <-f.queue:
			if err := f.write(v); err != nil {
				key := coverage.Key{Subject: v.Subject, Behavior: v.Behavior, Kind: coverage.Observation}
				f.ledger.Record(key, coverage.CauseOf(fmt.Errorf("write a finding: %w", err), coverage.ExportFailing), v.Time, time.Time{})
			}
		case <-ctx.Done():
			if len(f.queue) == 0 {
				return
			}
		}
	}
}

func (f *findings) write(v finding.Violation) error {
	subject := workload.ParseSubject(v.Subject)
	l := line{
		Time: v.Time.UTC(), Behavior: v.Behavior, Target: text.Exact(v.Target), Count: v.Count, Process: v.Process.Actor(),
		Node: f.node, Namespace: subject.Namespace, Pod: subject.Pod, Container: subject.Container, ID: subject.ID,
	}
	for _, verdict := range v.Verdicts {
		l.Policy, l.Action = verdict.Policy, verdict.Action
		encoded, err := json.Marshal(l)
		if err == nil {
			_, err = f.out.Write(append(text.JSON(encoded), '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
