package stitch

import (
	"testing"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

const (
	minuteMs = 60_000
	// zeroMs is minute 0 of every test. The ticks are at minutes 5, 10, 15 and so on.
	zeroMs = 1_793_491_200_000
)

// rig is a history that is never saved, on a clock that ticks every five minutes.
type rig struct {
	*History
	nowMs int64
}

func newRig(t *testing.T) *rig {
	h, err := Load(nil, &store.Target{Name: "brain"})
	if err != nil {
		t.Fatal(err)
	}
	return &rig{h, zeroMs}
}

func (r *rig) observe(o Observation) TickResult {
	r.nowMs += 5 * minuteMs
	o.AtMs = r.nowMs
	return r.Record(o)
}

func (r *rig) answer(answer observed.Answer) TickResult {
	return r.observe(Observation{Answers: []observed.Answer{answer}})
}

func (r *rig) read(reading *observed.Reading) TickResult { return r.answer(observed.AnswerOf(reading)) }

func (r *rig) tokens() int64 { return intervals.TokensIn(r.Batch.Intervals) }

// anonymous returns a reading of so many prompt tokens, with no identity.
func anonymous(promptTokens int64) *observed.Reading {
	return &observed.Reading{
		Engine:   "test",
		Models:   []observed.Model{{Running: store.Unknown, Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown}},
		Counters: []observed.Counter{{Field: store.UncachedTokens, Value: promptTokens, DetectsReset: true}},
	}
}

func startedAt(minute, promptTokens int64) *observed.Reading {
	r := anonymous(promptTokens)
	r.Identity.StartedMs = zeroMs + minute*minuteMs
	return r
}

func withToken(token string, promptTokens int64) *observed.Reading {
	r := anonymous(promptTokens)
	r.Identity.Token = token
	return r
}

func outliving(token string, promptTokens int64) *observed.Reading {
	r := withToken(token, promptTokens)
	r.CountersMayOutliveIdentity = true
	return r
}

func asked(ownRequests, promptTokens int64) *observed.Reading {
	r := anonymous(promptTokens)
	r.OwnRequests = ownRequests
	return r
}
