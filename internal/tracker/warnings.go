package tracker

import (
	"maps"
	"slices"
	"time"
)

// troubles holds recent errors that cost no coverage, by what they mean.
type troubles map[string]trouble

type trouble struct {
	err error
	at  time.Time
}

const troubleMemory = 5 * time.Minute

func (t troubles) note(meaning string, err error) { t[meaning] = trouble{err, time.Now()} }

func (t *Tracker) reportWarnings(journalErr error) []string {
	maps.DeleteFunc(t.troubles, func(_ string, old trouble) bool { return time.Since(old.at) > troubleMemory })
	errs := map[string]error{
		"enforcement would stop with the agent":              t.opts.Engine.PinError(),
		"the next agent would not know what this one does":   journalErr,
		"learning may not outlast the agent":                 t.opts.School.Trouble(),
		"containers are armed late, after they have started": t.contact.runtimeErr,
		"telemetry is not reaching its receiver":             t.opts.Telemetry.Trouble(),
	}
	for meaning, recent := range t.troubles {
		errs[meaning] = recent.err
	}
	var warnings []string
	for _, warning := range t.opts.Warnings {
		warnings = append(warnings, shorten(warning))
	}
	for _, meaning := range slices.Sorted(maps.Keys(errs)) {
		if err := errs[meaning]; err != nil {
			warnings = append(warnings, shorten(meaning+": "+err.Error()))
		}
	}
	return warnings
}
