package sink

import (
	"encoding/json"
	"time"

	"github.com/sightline-runtime/sightline/internal/finding"
)

const (
	alertsPath    = "api/v2/alerts"
	maxAlertBytes = 8000
)

// alert has no end, so that Alertmanager counts its resolve_timeout from when it arrives. One that
// had waited in a spool beyond an end of its own would notify nobody.
type alert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
}

// alerts makes one alert of each finding, which its repeats and a second delivery only renew.
func alerts(records []*finding.Record) []byte {
	all := make([]alert, len(records))
	for i, r := range records {
		r = r.Within(maxAlertBytes)
		level := [...]string{finding.Notice: "info", finding.Warning: "warning", finding.Critical: "critical"}[r.Level()]
		a := alert{Labels: map[string]string{"alertname": "SightlineFinding", "severity": level}, Annotations: fieldMap(r), StartsAt: r.First}
		for _, name := range []string{"fingerprint", "kind", "cluster", "node", "namespace", "pod", "container", "policy", "behavior", "action"} {
			if value, ok := a.Annotations[name]; ok {
				a.Labels[name] = value
				delete(a.Annotations, name)
			}
		}
		a.Annotations["summary"] = r.Summary()
		all[i] = a
	}
	encoded, _ := json.Marshal(all) // as for a record
	return encoded
}
