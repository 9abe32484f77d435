package controller

import (
	"context"
	"time"

	"github.com/sightline-runtime/sightline/internal/instant"
)

// poll tries until it is done or the time is up, and returns the last error.
func poll(ctx context.Context, timeout time.Duration, try func() (done bool, err error)) error {
	deadline := time.Now().Add(timeout)
	for wait := 250 * time.Millisecond; ; wait = min(2*wait, 2*time.Second) {
		if done, err := try(); done || !time.Now().Before(deadline) || ctx.Err() != nil {
			return err
		}
		instant.Sleep(ctx, min(wait, time.Until(deadline)))
	}
}
