package tally

import (
	"math/bits"

	"github.com/tokrec/tokrec/internal/spread"
	"github.com/tokrec/tokrec/store"
)

// Counts holds a value for each field of [store.CountFields]. The values are
// packed, because a report can have a million rows. The length leaves room for
// every field that an interval can still gain.
type Counts [24]int64

var countFields = store.CountFields()

// countIndex returns a field's place in [Counts].
func countIndex(f store.Field) int { return bits.OnesCount64(uint64(countFields) & (1<<f - 1)) }

// Of returns the count of a field, which must be one of [store.CountFields].
func (c *Counts) Of(f store.Field) int64 { return c[countIndex(f)] }

// Set sets the count of a field, which must be one of [store.CountFields].
func (c *Counts) Set(f store.Field, count int64) { c[countIndex(f)] = count }

// Tokens returns the prompt and generation tokens.
func (c *Counts) Tokens() int64 {
	return c.Of(store.UncachedTokens) + c.Of(store.CachedTokens) + c.Of(store.GenerationTokens)
}

// TokenFields returns the fields that [Counts.Tokens] adds up.
func TokenFields() store.FieldSet {
	return store.Fields(store.UncachedTokens, store.CachedTokens, store.GenerationTokens)
}

// WithProbes adds to some fields probes' share of each.
func WithProbes(fields store.FieldSet) store.FieldSet {
	for f := range fields.All() {
		if ofProbes, ok := f.OfProbes(); ok {
			fields |= store.Fields(ofProbes)
		}
	}
	return fields
}

// Share returns the part of an interval's count that falls in [fromMs, untilMs).
// It is the difference of a running total in whole numbers, so the parts of any
// split add up exactly. An interval of no length lies wholly at its end.
func Share(count int64, i *store.Interval, fromMs, untilMs int64) int64 {
	if fromMs <= i.StartMs && i.EndMs < untilMs {
		return count
	}
	return spread.Before(count, i.StartMs, i.EndMs, untilMs) - spread.Before(count, i.StartMs, i.EndMs, fromMs)
}

// UntimedFields returns the fields that a ratio of tokens, requests and work time needs beside its own two.
func UntimedFields() store.FieldSet {
	return store.Fields(store.UntimedUncachedTokens, store.UntimedCachedTokens, store.UntimedGenerationTokens, store.UntimedRequests)
}
