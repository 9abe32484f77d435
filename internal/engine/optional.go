package engine

import (
	"context"

	"github.com/sightline-runtime/sightline/coverage"
)

// Want names all the behaviors that subjects are about to have watched. The optional sources of
// those are brought up, and the others taken down. It waits for neither: Round does.
func (e *Engine) Want([]coverage.Behavior) {}

// Flush delivers all that the kernel has seen of a subject so far, and tells the ledger of its losses.
func (e *Engine) Flush(ctx context.Context, _ *Subject) error {
	e.poll(ctx)
	return nil
}
