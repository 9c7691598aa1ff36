package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/recorder/internal/probing"
)

// StallOptions describe a stall.
type StallOptions struct {
	Model string
	// Words is the long prompt's length; 0 means 90,000. It is cut to fit the context.
	Words int
	// Probes short requests follow the long prompt, ProbeEvery apart.
	Probes     int
	ProbeEvery time.Duration
	// SecondLong adds a prompt half as long mid-way.
	SecondLong bool
	// Timeout bounds the whole; 0 means an hour.
	Timeout time.Duration
}

// Stall says how a long prefill held up other requests. Times count from when
// the long prompt was sent. Its JSON is that of `tokrec stall`.
type Stall struct {
	Target string `json:"target"`
	// Replica is the address that was measured, if the target has replicas.
	Replica      string   `json:"replica,omitempty"`
	Words        int      `json:"words"`
	PromptTokens *int64   `json:"prompt_tokens"`
	PrefillMs    float64  `json:"prefill_ms"`
	SecondLongMs *float64 `json:"second_long_ms"`
	// SecondLongSentMs is set with SecondLongMs.
	SecondLongSentMs *float64 `json:"second_long_sent_ms"`

	// The gaps between the running stream's chunks: during the prefill, and outside it.
	MaxGapMs           *float64 `json:"max_gap_ms"`
	GapsOver1s         int      `json:"gaps_over_1s"`
	TotalGapMs         float64  `json:"total_gap_ms"`
	MedianGapOutsideMs *float64 `json:"median_gap_outside_ms"`
	// StreamRestarts counts the times that the stream ended early and was begun again.
	StreamRestarts int `json:"stream_restarts"`
	// ChunksMs are the times at which the stream's chunks arrived.
	ChunksMs []float64 `json:"-"`

	Probes []StallProbe `json:"probes"`
}

// StallProbe is one short request of a stall.
type StallProbe struct {
	SentMs float64  `json:"sent_ms"`
	TTFTMs *float64 `json:"ttft_ms"`
	During bool     `json:"during"`
	Error  *string  `json:"error"`
}

// Stall sends a long prompt while a stream is generating. It stores only the
// tokens that it cost, to keep them out of usage. If storing them fails, it
// returns both the measurement and the error.
func (r Recorder) Stall(ctx context.Context, target Target, o StallOptions) (_ Stall, err error) {
	reader, err := r.newSessionReader(target)
	if err != nil {
		return Stall{}, err
	}
	defer reader.run.close()
	session := probing.NewSession(reader.read, o.Model)
	defer func() { err = errors.Join(err, session.End(ctx)) }()

	timeout := cmp.Or(o.Timeout, time.Hour)
	lease, err := session.Next(ctx, timeout)
	if err != nil {
		return Stall{}, err
	}
	result, err := lease.Stall(ctx, timeout, probe.StallOptions{
		Model: session.Model(), Words: o.Words, Probes: o.Probes, ProbeEvery: o.ProbeEvery, SecondLong: o.SecondLong,
	})
	switch {
	case err == nil:
		return newStall(lease, result), nil
	case ctx.Err() != nil:
		return Stall{}, ctx.Err()
	}
	return Stall{}, fmt.Errorf("cannot measure a stall on %s: %w", lease.Target, err)
}

func newStall(lease *probing.Lease, result probe.StallResult) Stall {
	stall := Stall{
		Target: lease.Target, Replica: lease.Replica, Words: result.Words, PromptTokens: result.PromptTokens, PrefillMs: result.Prefill.Ms(),
		MaxGapMs: result.MaxGapMs, GapsOver1s: result.GapsOver1s, TotalGapMs: result.TotalGapMs,
		MedianGapOutsideMs: result.MedianGapOutsideMs, StreamRestarts: result.StreamRestarts, Probes: []StallProbe{},
	}
	if second := result.SecondLong; second != nil {
		stall.SecondLongSentMs = &second.StartMs
		stall.SecondLongMs = new(second.Ms())
	}
	for _, gap := range result.Gaps {
		stall.ChunksMs = append(stall.ChunksMs, gap.EndMs)
	}
	for _, short := range result.Probes {
		p := StallProbe{SentMs: short.SentMs, TTFTMs: short.TTFTMs, During: short.During}
		if short.Err != nil {
			p.Error = new(short.Err.Error())
		}
		stall.Probes = append(stall.Probes, p)
	}
	stall.roundToMicroseconds()
	return stall
}

// roundToMicroseconds gives the times the precision of a stored probe's.
func (s *Stall) roundToMicroseconds() {
	timesMs := []*float64{&s.PrefillMs, s.SecondLongMs, s.SecondLongSentMs, s.MaxGapMs, &s.TotalGapMs, s.MedianGapOutsideMs}
	for i := range s.Probes {
		timesMs = append(timesMs, &s.Probes[i].SentMs, s.Probes[i].TTFTMs)
	}
	for _, ms := range timesMs {
		if ms != nil {
			*ms = math.Round(*ms*1000) / 1000
		}
	}
}
