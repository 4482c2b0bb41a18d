package postern

import (
	"context"
	"time"
)

// A backoff gives pauses that double from first up to longest.
type backoff struct {
	first, longest, previous time.Duration
}

func (b *backoff) next() time.Duration {
	b.previous = min(max(b.first, 2*b.previous), b.longest)
	return b.previous
}

func (b *backoff) reset() {
	b.previous = 0
}

// sleep ends early, with the context's error, if the context does.
func sleep(ctx context.Context, duration time.Duration) error {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return nil
	}
}
