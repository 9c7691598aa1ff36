package probe

import (
	"slices"
)

// Span is a part of a stall, in milliseconds from when the long prompt was
// sent. Times before that are negative.
type Span struct{ StartMs, EndMs float64 }

// Ms returns the span's length.
func (s Span) Ms() float64 { return s.EndMs - s.StartMs }

// Gap is the time between two successive chunks of the stream.
type Gap struct {
	Span
	During bool // it overlaps a long prompt's prefill
}

// ShortRequest is one of the requests that follow the long prompt.
type ShortRequest struct {
	SentMs float64
	TTFTMs *float64 // nil if it failed or gave no text
	During bool     // it was sent during a long prompt's prefill
	Err    error
}

// StallResult says how a long prefill held up other requests. With a second
// long prompt, "during" covers both prefills.
type StallResult struct {
	Prefill    Span  // from sending the long prompt to its first token
	SecondLong *Span // likewise; nil if none was asked for

	MaxGapMs           *float64 // the longest gap during the prefill; nil if none was seen
	GapsOver1s         int      // of those during the prefill
	TotalGapMs         float64  // the sum of all gaps during the prefill
	MedianGapOutsideMs *float64
	Probes             []ShortRequest // in the order sent
	Gaps               []Gap          // in order of time

	// StreamRestarts counts the times that the stream ran out of tokens before
	// the prefill ended and was begun again. The wait for a new stream is no gap.
	StreamRestarts int
	Words          int    // of the long prompt: fewer than asked for where the context is small
	PromptTokens   *int64 // of the long prompt, as the server counted
	ContextTokens  int    // 0 if the server does not say
	Cost           Cost   // of all the requests
}

// summarise derives the figures from the prefills and from the times of each
// stream's chunks.
func (r *StallResult) summarise(streams [][]float64) {
	r.StreamRestarts = len(streams) - 1
	var outsideMs []float64
	for _, chunksMs := range streams {
		for i := 1; i < len(chunksMs); i++ {
			span := Span{chunksMs[i-1], chunksMs[i]}
			during := r.during(span)
			r.Gaps = append(r.Gaps, Gap{span, during})
			if !during {
				outsideMs = append(outsideMs, span.Ms())
				continue
			}
			r.MaxGapMs = new(max(orZero(r.MaxGapMs), span.Ms()))
			r.TotalGapMs += span.Ms()
			if span.Ms() > 1000 {
				r.GapsOver1s++
			}
		}
	}
	if n := len(outsideMs); n > 0 {
		slices.Sort(outsideMs)
		r.MedianGapOutsideMs = new((outsideMs[(n-1)/2] + outsideMs[n/2]) / 2)
	}
	for i, p := range r.Probes {
		r.Probes[i].During = r.during(Span{p.SentMs, p.SentMs})
	}
}

func (r *StallResult) during(s Span) bool {
	overlaps := func(prefill Span) bool { return s.StartMs < prefill.EndMs && s.EndMs > prefill.StartMs }
	return overlaps(r.Prefill) || (r.SecondLong != nil && overlaps(*r.SecondLong))
}
