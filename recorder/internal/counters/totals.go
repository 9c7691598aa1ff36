package counters

import (
	"cmp"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/store"
)

// totalsOf adds up sorted counters by model and field. Of the metrics that count the same thing, it takes the best.
func totalsOf(counters []observed.Counter) (totals []observed.Counter) {
	for _, c := range counters {
		last := len(totals) - 1
		switch {
		case c.Field == 0:
		case last < 0 || totals[last].Model != c.Model || totals[last].Field != c.Field:
			c.Series = observed.Series{Scope: observed.Scope{Model: c.Model}}
			c.Absence = observed.Absence{}
			totals = append(totals, c)
		case totals[last].Rank == c.Rank:
			totals[last].Value += c.Value
		}
	}
	return totals
}

// TokensOf adds up sorted token counters. The prompt is as the server counts it.
func TokensOf(counters []observed.Counter) (prompt, generation int64) {
	totals := totalsOf(counters)
	return sumOf(totals, store.UncachedTokens), sumOf(totals, store.GenerationTokens)
}

func allTokensOf(counters []observed.Counter) int64 {
	prompt, generation := TokensOf(counters)
	return prompt + generation
}

// sumOf adds up a field over all models.
func sumOf(counters []observed.Counter, f store.Field) (sum int64) {
	for i := range counters {
		if counters[i].Field == f {
			sum += counters[i].Value
		}
	}
	return sum
}

// hasAllTokensOf reports whether totals have all the tokens and requests that earlier ones had.
func hasAllTokensOf(totals, earlier []observed.Counter) bool {
	for i, low := range earlier {
		high := observed.Counterpart(totals, earlier, i)
		switch {
		case high == nil && observed.IsToken(low) && low.Value > 0:
			return false
		case high != nil && (observed.IsToken(low) || low.Field == store.Requests) && high.Value < low.Value:
			return false
		}
	}
	return true
}

// KeepTotalsOnly drops the single series of the last reading, for when they are of no more use.
func (b *Baseline) KeepTotalsOnly() {
	b.Counters = totalsOf(b.Counters)
	b.Histograms = nil
	b.Summed = true
}

// Sighting returns what the index needs to know of the model that has a label in the last reading.
func (b *Baseline) Sighting(label string, n Naming) processes.Sighting {
	var s processes.Sighting
	s.Process = processes.Process{Identity: b.Identity, Model: n.modelName(label, b.Name), Unnamed: n.Routed+label+b.Name == ""}
	// Series with no label belong to the first model.
	isFirst := len(b.Labels) == 0 || b.Labels[0] == label
	isOwn := func(seriesLabel string) bool { return seriesLabel == label || seriesLabel == "" && isFirst }
	for _, created := range b.Created {
		if isOwn(created.Model) && created.AtMs > s.CreatedClockMs {
			s.CreatedClockMs = created.AtMs
			s.CreatedExtraUs = created.ExtraUs
		}
	}
	// Counters are sorted by model, field and rank, so the first of a field has its best rank.
	var sum store.Interval
	var best *observed.Counter
	for i := range b.Counters {
		c := &b.Counters[i]
		if best == nil || c.Model != best.Model || c.Field != best.Field {
			best = c
		}
		if isOwn(c.Model) && c.Rank == best.Rank {
			sum.Add(c.Field, c.Value)
		}
	}
	s.Counts = processes.Counts{
		Prompt: sum.Values[store.UncachedTokens], Cached: sum.Get(store.CachedTokens),
		Generation: sum.Values[store.GenerationTokens], Requests: sum.Get(store.Requests),
	}
	if !b.PromptIncludesCached {
		s.Prompt += sum.Values[store.CachedTokens]
	}
	return s
}

// SightingOf is [Baseline.Sighting] for the first model of a reading that has not been counted yet. It
// reports false for one that only the baseline can explain: with no identity, and from where the last one came.
func (s *State) SightingOf(in *Input) (processes.Sighting, bool) {
	r := in.Reading
	if !r.Identity.Known() && s.wasRead() && !s.Moved && in.Past.UnlistedMs <= in.Past.ReadMs {
		return processes.Sighting{}, false
	}
	b := baselineOf(r)
	b.Name = cmp.Or(r.Name, s.Name)
	return b.Sighting(r.Models[0].Label, in.Naming), true
}

// RestartSign returns how the source's restarts are told, in the words of [store.Target].
func (b *Baseline) RestartSign() string {
	if b.CountersMayOutliveIdentity {
		return store.ByCounters
	}
	return b.Identity.RestartSign()
}
