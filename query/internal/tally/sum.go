// Package tally adds intervals up, spreading each evenly over its time.
package tally

import (
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// Sum is what some intervals, or parts of them, add up to.
type Sum struct {
	// Known are the fields that some interval has, and Lacking those that some interval with tokens has not.
	Known, Lacking store.FieldSet
	Counts         Counts
	ProbeTokens    int64
	Restarts       int64
	// UnsplitPromptTokens are those of the prompt tokens whose cached part is unknown.
	UnsplitPromptTokens int64
	// UndatedTokens are those of the intervals for which [IsUndated] holds.
	UndatedTokens int64

	// statistics is nil while only counts have been added.
	statistics *statistics
}

// Options say how an interval is added.
type Options struct {
	// IncludeProbes adds probes' tokens and requests to the counts.
	IncludeProbes bool
	// CountsOnly saves the time and memory of ratios, gauges and latencies, which are then unknown.
	CountsOnly bool
}

// IsUndated reports whether an interval is only a moment, to which usage from some unknown earlier time
// was booked as estimated. Such are an accepted opening balance, and the old lines of a log with no times.
func IsUndated(i *store.Interval) bool {
	return i.EndMs-i.StartMs == 1 && i.Values[store.EstimatedTokens] > 0
}

// Add adds the part of an interval that falls in a range, and returns that part's counts.
func (s *Sum) Add(i *store.Interval, within timerange.Range, options Options) (part Counts) {
	for f := range (i.Known & countFields).All() {
		count := Share(i.Values[f], i, within.FromMs, within.UntilMs)
		if ofProbes, ok := f.OfProbes(); ok && i.Values[ofProbes] != 0 {
			probed := Share(i.Values[ofProbes], i, within.FromMs, within.UntilMs)
			if TokenFields().Has(f) {
				s.ProbeTokens += probed
			}
			if options.IncludeProbes {
				count += probed
			}
		}
		at := countIndex(f)
		part[at] = count
		s.Counts[at] += count
	}
	s.Known |= i.Known
	if part.Tokens() > 0 {
		s.Lacking |= ^i.Known
	}
	if !i.Known.Has(store.CachedTokens) {
		s.UnsplitPromptTokens += part.Of(store.UncachedTokens)
	}
	if IsUndated(i) {
		s.UndatedTokens += part.Tokens()
	}
	if within.Contains(i.EndMs) {
		s.Restarts += i.Values[store.Restarts]
	}
	if !options.CountsOnly {
		s.ownStatistics().add(i, within, &part)
	}
	return part
}

func (s *Sum) ownStatistics() *statistics {
	if s.statistics == nil {
		s.statistics = &statistics{}
	}
	return s.statistics
}

// Merge adds another sum.
func (s *Sum) Merge(other *Sum) {
	s.Known |= other.Known
	s.Lacking |= other.Lacking
	s.ProbeTokens += other.ProbeTokens
	s.Restarts += other.Restarts
	s.UnsplitPromptTokens += other.UnsplitPromptTokens
	s.UndatedTokens += other.UndatedTokens
	for at := range other.Counts {
		s.Counts[at] += other.Counts[at]
	}
	if other.statistics != nil {
		s.ownStatistics().merge(other.statistics)
	}
}

// TakeCommon takes out and returns what is the same for all who share a server: its restarts, speeds and latencies.
func (s *Sum) TakeCommon() Sum {
	common := Sum{Restarts: s.Restarts, statistics: s.statistics}
	s.Restarts = 0
	s.statistics = nil
	return common
}

// Count returns a field's sum, or nil if it is unknown.
func (s *Sum) Count(f store.Field) *int64 {
	// Idle intervals can know the cached tokens where no interval with a prompt does.
	isAllUnsplit := s.UnsplitPromptTokens > 0 && s.UnsplitPromptTokens == s.Counts.Of(store.UncachedTokens)+s.Counts.Of(store.CachedTokens)
	if !s.Known.Has(f) || f == store.CachedTokens && isAllUnsplit {
		return nil
	}
	// A zero beside requests whose tokens nothing records says only that none was seen.
	isUnseen := s.HasOnlyTokenless() || f == store.GenerationTokens && s.Counts.Of(f) == 0 && s.Counts.Of(store.TokenlessRequests) > 0
	if isUnseen && TokenFields().Has(f) {
		return nil
	}
	return new(s.Counts.Of(f))
}

// HasOnlyTokenless reports whether requests ran, and none of their tokens is known.
func (s *Sum) HasOnlyTokenless() bool {
	return s.Counts.Of(store.TokenlessRequests) > 0 && s.Tokens() == 0
}

// PromptTokens returns the whole prompt, or nil if it is unknown.
func (s *Sum) PromptTokens() *int64 {
	if !s.Known.Has(store.UncachedTokens) || s.HasOnlyTokenless() {
		return nil
	}
	return new(s.Counts.Of(store.UncachedTokens) + s.Counts.Of(store.CachedTokens))
}

// Tokens returns the prompt and generation tokens that are known.
func (s *Sum) Tokens() int64 { return s.Counts.Tokens() }
