package tracker

import (
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/journal"
	"github.com/sightline-runtime/sightline/internal/workload"
)

func TestWorkloadOf(t *testing.T) {
	for _, c := range []struct{ kind, name, want string }{
		{"", "", "Pod p"},
		{"Node", "here", "Pod p"},
		{"Deployment", "web-29000000", "Deployment web-29000000"},
		{"Job", "daily-backup-29000000", "CronJob daily-backup"},
		{"Job", "migrate-20260101", "Job migrate-20260101"},
		{"Job", "migrate", "Job migrate"},
	} {
		p := &pod{Pod: journal.Pod{Name: "p", Created: time.Unix(29000000*60+2, 0), Details: workload.Details{OwnerKind: c.kind, OwnerName: c.name}}}
		if kind, name := workloadOf(p); kind+" "+name != c.want {
			t.Errorf("a pod of %s %s belongs to %s %s, want %s", c.kind, c.name, kind, name, c.want)
		}
	}
}
