package engine

import (
	"context"

	"github.com/sightline-runtime/sightline/internal/supervisor"
)

// switched has a sensor's source fail while the engine is off, as its own do.
func (e *Engine) switched(source supervisor.Source) supervisor.Source {
	attach := source.Attach
	source.Attach = func(backend string) (supervisor.Attachment, error) {
		if err := e.switchedOff(); err != nil {
			return nil, err
		}
		attachment, err := attach(backend)
		if err != nil {
			return nil, err
		}
		return switchedAttachment{attachment, e}, nil
	}
	return source
}

type switchedAttachment struct {
	supervisor.Attachment
	engine *Engine
}

func (a switchedAttachment) Probe(ctx context.Context) error {
	if err := a.engine.switchedOff(); err != nil {
		return err
	}
	return a.Attachment.Probe(ctx)
}
