package counters

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Baseline is the highest value that each series of one process has shown. The
// next reading of that process is counted against it.
type Baseline struct {
	Engine               string            `json:"engine,omitempty"`
	Identity             observed.Identity `json:"identity,omitzero"`
	Revision             int               `json:"revision,omitempty"`
	PromptIncludesCached bool              `json:"prompt_includes_cached,omitempty"`
	// Name is what the server calls its model, and Labels are the last reading's model labels.
	Name   string   `json:"name,omitempty"`
	Labels []string `json:"labels,omitempty"`

	Counters   []observed.Counter       `json:"counters,omitempty"`
	Histograms []observed.Histogram     `json:"histograms,omitempty"`
	Created    []observed.SeriesCreated `json:"created,omitempty"`
	// OwnRequests and CountersMayOutliveIdentity are those of the last reading.
	OwnRequests                int64 `json:"own_requests,omitempty"`
	CountersMayOutliveIdentity bool  `json:"counters_may_outlive_identity,omitempty"`
	// Summed says that Counters are totals by model and field, not single series.
	Summed bool `json:"summed,omitempty"`
	// EarlyHits are cache hits that wait for their prompt tokens.
	EarlyHits []earlyHits `json:"early_hits,omitempty"`
}

// baselineOf returns the baseline after a process's first reading.
func baselineOf(r *observed.Reading) Baseline {
	return Baseline{
		Engine: r.Engine, Identity: r.Identity, PromptIncludesCached: r.PromptIncludesCached, Name: r.Name, Labels: r.Labels(),
		Counters: r.Counters, Histograms: r.Histograms, Created: r.Created, OwnRequests: r.OwnRequests,
	}
}

func (b *Baseline) wasRead() bool { return b.Engine != "" }

// comparableCounters returns a reading's counters in the form that the baseline has.
func (b *Baseline) comparableCounters(r *observed.Reading) []observed.Counter {
	if b.Summed {
		return totalsOf(r.Counters)
	}
	return r.Counters
}

const countersFell = "counters fell"

// signOfRestart says what shows that a reading is of a new process, whatever its identity, or returns "".
func (b *Baseline) signOfRestart(r *observed.Reading) string {
	stillThere := func(m observed.Model) bool { return slices.Contains(b.Labels, m.Label) }
	noLabelLeft := len(b.Labels) > 0 && !slices.ContainsFunc(r.Models, stillThere)
	renamed := len(b.Labels) == 0 && b.Name != "" && r.Name != "" && b.Name != r.Name
	switch {
	case r.Engine != b.Engine:
		return "another engine answers"
	case noLabelLeft || renamed:
		return "the model changed"
	case r.LazySeries && slices.ContainsFunc(b.Counters, observed.IsToken) && !slices.ContainsFunc(r.Counters, observed.IsToken):
		return "the token counters vanished"
	case r.OwnRequests < b.OwnRequests:
		return "its count of tokrec's own requests fell"
	case b.fell(r):
		return countersFell
	}
	return ""
}

// fell reports whether a series that detects resets is below its last value.
func (b *Baseline) fell(r *observed.Reading) bool {
	counters := b.comparableCounters(r)
	for i := range counters {
		old := observed.Counterpart(b.Counters, counters, i)
		if counters[i].DetectsReset && old != nil && old.Missed < observed.LongAbsence && counters[i].Value < old.Value {
			return true
		}
	}
	for i, h := range r.Histograms {
		old := observed.Counterpart(b.Histograms, r.Histograms, i)
		if old != nil && old.Missed < observed.LongAbsence && h.Count() < old.Count() {
			return true
		}
	}
	return false
}

// fellOnlySlightly reports whether a reading lies so close to the baseline that it may be an old
// answer, as from a cache. Counting such a one from zero would count the process a second time.
func (b *Baseline) fellOnlySlightly(r *observed.Reading) bool {
	const tolerancePercent = 1
	isFarBelow := func(value, other int64) bool { return float64(value) < float64(other)*(100-tolerancePercent)/100 }
	// The totals are by field, and field 0 has the CPU time.
	var before, now store.Interval
	var hasSeriesFarBelow bool
	counters := b.comparableCounters(r)
	for i, c := range counters {
		old := observed.Counterpart(b.Counters, counters, i)
		if c.DetectsReset && old != nil && old.Missed < observed.LongAbsence {
			before.Values[c.Field] += old.Value
			now.Values[c.Field] += c.Value
			hasSeriesFarBelow = hasSeriesFarBelow || isFarBelow(c.Value, old.Value)
		}
	}
	for _, f := range []store.Field{0, store.UncachedTokens, store.GenerationTokens, store.Requests} {
		if isFarBelow(now.Values[f], before.Values[f]) {
			return false
		}
	}
	// No old answer has far more tokens, but a new process can overtake in all but a rare series.
	return !hasSeriesFarBelow || !isFarBelow(intervals.Tokens(&before), intervals.Tokens(&now))
}

// recreatedIn returns the scopes whose series have another creation time in the reading.
func (b *Baseline) recreatedIn(r *observed.Reading) (recreated []observed.SeriesCreated) {
	for i, created := range r.Created {
		if old := observed.Counterpart(b.Created, r.Created, i); old != nil && old.AtMs != created.AtMs {
			recreated = append(recreated, created)
		}
	}
	return recreated
}

// without returns the baseline less the series of recreated scopes, which then count from zero.
func (b Baseline) without(recreated []observed.SeriesCreated) Baseline {
	if len(recreated) == 0 {
		return b
	}
	isRecreated := func(scope observed.Scope) bool {
		return observed.Counterpart(recreated, []observed.SeriesCreated{{Scope: scope}}, 0) != nil
	}
	b.Counters = slices.DeleteFunc(slices.Clone(b.Counters), func(c observed.Counter) bool { return isRecreated(c.Scope) })
	b.Histograms = slices.DeleteFunc(slices.Clone(b.Histograms), func(h observed.Histogram) bool { return isRecreated(h.Scope) })
	return b
}

// isRelabelled reports whether a reading has none of the last one's token series, but others that
// count the same. That happens when a proxy adds or changes a label, and is no sign of a new process.
func (b *Baseline) isRelabelled(r *observed.Reading) bool {
	var isReplaced bool
	for i, c := range b.Counters {
		if b.Summed || !observed.IsToken(c) || c.Missed > 0 {
			continue
		}
		if observed.Counterpart(r.Counters, b.Counters, i) != nil {
			return false
		}
		isReplaced = isReplaced || slices.ContainsFunc(r.Counters, func(now observed.Counter) bool {
			return now.Model == c.Model && now.Field == c.Field && now.Rank == c.Rank
		})
	}
	return isReplaced
}

// maxSeries bounds the series that a process's readings may add up to over time.
const maxSeries = 100_000

func (b *Baseline) hasTooManySeriesWith(r *observed.Reading) bool {
	if len(b.Counters)+len(b.Histograms)+len(r.Counters)+len(r.Histograms) <= maxSeries {
		return false
	}
	return len(observed.Overlay(b.Counters, r.Counters))+len(observed.Overlay(b.Histograms, r.Histograms)) > maxSeries
}

// TakeOver is for the first reading of one process in an answer that has been counted as a whole.
// If the whole has all its token series, the state goes on from those, and TakeOver reports true.
func (s *State) TakeOver(whole *State, r *observed.Reading) bool {
	part := Baseline{Engine: whole.Engine, Revision: whole.Revision, PromptIncludesCached: whole.PromptIncludesCached}
	for i, c := range r.Counters {
		if old := observed.Counterpart(whole.Counters, r.Counters, i); old != nil {
			part.Counters = append(part.Counters, *old)
		} else if observed.IsToken(c) {
			return false
		}
	}
	if whole.Moved || whole.Summed || len(part.Counters) == 0 {
		return false
	}
	for i := range r.Histograms {
		if old := observed.Counterpart(whole.Histograms, r.Histograms, i); old != nil {
			part.Histograms = append(part.Histograms, *old)
		}
	}
	*s = State{Baseline: part, BusiestTokensPerSecond: whole.BusiestTokensPerSecond}
	return true
}
