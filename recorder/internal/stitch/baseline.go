package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// baseline is the highest value that each series of one process has shown. The
// next reading of that process is counted against it.
type baseline struct {
	Engine               string            `json:"engine,omitempty"`
	Identity             observed.Identity `json:"identity,omitzero"`
	Revision             int               `json:"revision,omitempty"`
	PromptIncludesCached bool              `json:"prompt_includes_cached,omitempty"`
	// Name is what the server calls its model, and Labels are the last reading's model labels.
	Name   string   `json:"name,omitempty"`
	Labels []string `json:"labels,omitempty"`

	Counters   []observed.Counter       `json:"counters,omitempty"`
	Histograms []observed.Histogram     `json:"histograms,omitempty"`
	Created    []observed.SeriesCreated `json:"births,omitempty"`
	// Summed says that Counters are the totals of a mark, not single series.
	Summed bool `json:"summed,omitempty"`
	// EarlyHits are cache hits that wait for their prompt tokens.
	EarlyHits []earlyHits `json:"carried,omitempty"`
}

// comparableCounters returns a reading's counters in the form that the baseline has.
func (b *baseline) comparableCounters(r *observed.Reading) []observed.Counter {
	if b.Summed {
		return totalsOf(r.Counters)
	}
	return r.Counters
}

// restartEvidence reports why the counters show a restart, or "" if they do
// not. It is for a process with no identity.
func (b *baseline) restartEvidence(r *observed.Reading) string {
	stillThere := func(m observed.Model) bool { return slices.Contains(b.Labels, m.Label) }
	noLabelLeft := len(b.Labels) > 0 && !slices.ContainsFunc(r.Models, stillThere)
	renamed := len(b.Labels) == 0 && b.Name != "" && r.Name != "" && b.Name != r.Name
	switch {
	case r.Engine != b.Engine:
		return "another engine answers"
	case b.fell(r):
		return "counters fell"
	case noLabelLeft || renamed:
		return "the model changed"
	case r.LazySeries && slices.ContainsFunc(b.Counters, observed.IsToken) && !slices.ContainsFunc(r.Counters, observed.IsToken):
		return "the token counters vanished"
	}
	return ""
}

// fell reports whether a series that detects resets is below its last value.
func (b *baseline) fell(r *observed.Reading) bool {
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

// recreatedIn returns the scopes whose series have another creation time in the reading.
func (b *baseline) recreatedIn(r *observed.Reading) (recreated []observed.SeriesCreated) {
	for i, created := range r.Created {
		if old := observed.Counterpart(b.Created, r.Created, i); old != nil && old.AtMs != created.AtMs {
			recreated = append(recreated, created)
		}
	}
	return recreated
}

// without returns the baseline less the series of recreated scopes, which then count from zero.
func (b baseline) without(recreated []observed.SeriesCreated) baseline {
	isRecreated := func(scope observed.Scope) bool {
		return observed.Counterpart(recreated, []observed.SeriesCreated{{Scope: scope}}, 0) != nil
	}
	b.Counters = slices.DeleteFunc(slices.Clone(b.Counters), func(c observed.Counter) bool { return isRecreated(c.Scope) })
	b.Histograms = slices.DeleteFunc(slices.Clone(b.Histograms), func(h observed.Histogram) bool { return isRecreated(h.Scope) })
	return b
}

// isRelabelled reports whether a reading has none of the last one's token series, but others that
// count the same. That happens when a proxy adds or changes a label, and is no sign of a new process.
func (b *baseline) isRelabelled(r *observed.Reading) bool {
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

func (b *baseline) hasTooManySeriesWith(r *observed.Reading) bool {
	if len(b.Counters)+len(b.Histograms)+len(r.Counters)+len(r.Histograms) <= maxSeries {
		return false
	}
	return len(observed.Overlay(b.Counters, r.Counters))+len(observed.Overlay(b.Histograms, r.Histograms)) > maxSeries
}

// partShownBy returns the part of the baseline that has the reading's series.
// ok is false if the baseline lacks one of the reading's token series.
func (b baseline) partShownBy(r *observed.Reading) (part baseline, ok bool) {
	part = baseline{Engine: b.Engine, Revision: b.Revision, PromptIncludesCached: b.PromptIncludesCached}
	for i, c := range r.Counters {
		if old := observed.Counterpart(b.Counters, r.Counters, i); old != nil {
			part.Counters = append(part.Counters, *old)
		} else if observed.IsToken(c) {
			return baseline{}, false
		}
	}
	for i := range r.Histograms {
		if old := observed.Counterpart(b.Histograms, r.Histograms, i); old != nil {
			part.Histograms = append(part.Histograms, *old)
		}
	}
	return part, len(part.Counters) > 0
}
