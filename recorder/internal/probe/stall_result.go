package probe

import (
	"math"
	"time"

	"github.com/montanaflynn/stats"
)

// StallResult says how a long prefill held up other requests. Times count from when the long
// prompt was sent. With a second long prompt, "during" covers both prefills. Its JSON is that of `tokrec stall`.
type StallResult struct {
	Words        int    `json:"words"`         // of the long prompt: fewer than asked for where the context is small
	PromptTokens *int64 `json:"prompt_tokens"` // of the long prompt, as the server counted
	// A prefill lasts from sending a long prompt to its first token. The second one's times are nil if none was asked for.
	PrefillMs        float64  `json:"prefill_ms"`
	SecondLongMs     *float64 `json:"second_long_ms"`
	SecondLongSentMs *float64 `json:"second_long_sent_ms"`

	// The gaps between the running stream's chunks: during the prefill, and outside it.
	MaxGapMs           *float64 `json:"max_gap_ms"`
	GapsOver1s         int      `json:"gaps_over_1s"`
	TotalGapMs         float64  `json:"total_gap_ms"`
	MedianGapOutsideMs *float64 `json:"median_gap_outside_ms"`
	// StreamRestarts counts the times that the stream ran out of tokens before
	// the prefill ended and was begun again. The wait for a new stream is no gap.
	StreamRestarts int `json:"stream_restarts"`
	// ChunksMs are the times at which the gaps ended.
	ChunksMs []float64 `json:"-"`

	Probes []ShortRequest `json:"probes"` // in the order sent
	Cost   Cost           `json:"-"`      // of all the requests
}

// ShortRequest is one of the requests that follow the long prompt.
type ShortRequest struct {
	SentMs float64  `json:"sent_ms"`
	TTFTMs *float64 `json:"ttft_ms"` // nil if it failed or gave no text
	During bool     `json:"during"`  // it was sent during a long prompt's prefill
	Error  *string  `json:"error"`
}

// summarise derives the figures from the prefills and from the times of each stream's chunks.
func (r *StallResult) summarise(streams [][]float64) {
	r.StreamRestarts = len(streams) - 1
	var outsideMs []float64
	for _, chunksMs := range streams {
		for i := 1; i < len(chunksMs); i++ {
			r.ChunksMs = append(r.ChunksMs, chunksMs[i])
			gapMs := toMicroseconds(chunksMs[i] - chunksMs[i-1])
			if !r.overlapsPrefill(chunksMs[i-1], chunksMs[i]) {
				outsideMs = append(outsideMs, gapMs)
				continue
			}
			r.MaxGapMs = new(max(orZero(r.MaxGapMs), gapMs))
			r.TotalGapMs = toMicroseconds(r.TotalGapMs + gapMs)
			if gapMs > 1000 {
				r.GapsOver1s++
			}
		}
	}
	if medianMs, err := stats.Median(outsideMs); err == nil {
		r.MedianGapOutsideMs = new(toMicroseconds(medianMs))
	}
	for i, p := range r.Probes {
		r.Probes[i].During = r.overlapsPrefill(p.SentMs, p.SentMs)
	}
}

func (r *StallResult) overlapsPrefill(fromMs, untilMs float64) bool {
	overlaps := func(sentMs, lengthMs float64) bool { return fromMs < sentMs+lengthMs && untilMs > sentMs }
	return overlaps(0, r.PrefillMs) || r.SecondLongMs != nil && overlaps(*r.SecondLongSentMs, *r.SecondLongMs)
}

// toMicroseconds rounds a time to the precision of a stored probe's.
func toMicroseconds(ms float64) float64 { return math.Round(ms*1000) / 1000 }

func milliseconds(d time.Duration) float64 {
	return toMicroseconds(float64(d) / float64(time.Millisecond))
}
