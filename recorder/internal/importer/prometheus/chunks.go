package prometheus

import (
	"context"
	"errors"
)

// A chunk is the time that one query asks for.
const (
	firstChunkMs    = 60 * 60 * 1000
	shortestChunkMs = 10 * 1000
	// After a long time with no samples, a longer chunk could ask a server for more than it can hold.
	longestChunkMs = 24 * 60 * 60 * 1000
	// wantedSamples leaves a chunk room to have twice as many as the one before.
	wantedSamples = maxSamples / 2
)

// readChunks visits the samples in (afterMs, untilMs], one chunk after another.
// It fits each chunk's length to the number of samples in the last, and
// shortens one that is refused or too large.
func (c *client) readChunks(ctx context.Context, afterMs, untilMs int64, visit func(series []rawSeries, endMs int64) error) error {
	lengthMs := int64(firstChunkMs)
	// limitMs is half of the last length that the server refused.
	limitMs := int64(longestChunkMs)
	for afterMs < untilMs {
		endMs := min(afterMs+lengthMs, untilMs)
		askedMs := endMs - afterMs
		series, err := c.samples(ctx, afterMs, endMs)
		_, refused := errors.AsType[refusedError](err)
		if (refused || errors.Is(err, errTooLarge)) && askedMs > shortestChunkMs {
			if refused {
				limitMs = max(askedMs/2, shortestChunkMs)
			}
			lengthMs = max(askedMs/4, shortestChunkMs)
			continue
		}
		if err != nil {
			return err
		}
		if err := visit(series, endMs); err != nil {
			return err
		}
		var samples int64
		for _, s := range series {
			samples += int64(len(s.values))
		}
		fittingMs := askedMs * wantedSamples / max(samples, 1)
		lengthMs = max(min(fittingMs, 4*askedMs, limitMs), shortestChunkMs)
		// The limit rises slowly, so that one refusal by a busy server does not slow all the rest.
		limitMs = min(limitMs+limitMs/16, longestChunkMs)
		afterMs = endMs
	}
	return nil
}
