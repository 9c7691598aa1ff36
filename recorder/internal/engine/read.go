package engine

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// ErrNoEngine is returned for well-formed metrics with no series of a known engine.
var ErrNoEngine = errors.New("the metrics have no series of vLLM, llama.cpp, SGLang or TGI")

// maxModels bounds the series that one reading adds to the file.
const maxModels = 1000

// Read returns the reading in a body, by rule 1. whole says that the body is
// known to be complete, as a file is, and so needs no final newline.
func Read(body io.Reader, whole bool) (*stitch.Reading, error) {
	all := engines()
	selected, err := selectLines(body, all, whole)
	if err != nil {
		return nil, err
	}
	at := slices.Index(selected.recognised, true)
	if at < 0 {
		return nil, ErrNoEngine
	}
	found, err := parseSamples(selected.text)
	if err != nil {
		return nil, err
	}
	return all[at].read(found)
}

func (e *engine) read(found samples) (_ *stitch.Reading, err error) {
	r := &stitch.Reading{
		Engine: e.name, Revision: revision, PromptIncludesCached: e.promptIncludesCached, LazySeries: e.lazySeries,
	}
	if r.Counters, err = e.readCounters(found); err != nil {
		return nil, err
	}
	if r.Models, err = e.readModels(found); err != nil {
		return nil, err
	}
	for _, h := range e.histograms {
		r.Histograms = append(r.Histograms, e.readHistograms(h, found)...)
	}
	if err := checkLayouts(r.Histograms); err != nil {
		return nil, err
	}
	for _, s := range found[startTimeMetric] {
		if isCount(s.value * 1000) {
			r.Identity.StartedMs = milliseconds(s.value)
		}
	}
	for _, s := range found[e.prefix+birthMetric] {
		if isCount(s.value * 1000) {
			r.Created = append(r.Created, stitch.SeriesCreated{Scope: s.Scope, AtMs: milliseconds(s.value)})
		}
	}
	r.Rounded = e.roundedFrom > 0 && slices.ContainsFunc(r.Counters, func(c stitch.Counter) bool {
		return c.DetectsReset && c.Value >= e.roundedFrom
	})
	r.Dormant = slices.ContainsFunc(found[e.prefix+e.sleepState], func(s sample) bool {
		return s.Labels == `sleep_state="awake"` && s.value == 0
	})
	r.Created = slices.CompactFunc(r.Created, func(a, b stitch.SeriesCreated) bool { return a.Scope == b.Scope })
	slices.SortFunc(r.Histograms, stitch.CompareHistograms)
	return r, nil
}

func milliseconds(seconds float64) int64 { return int64(math.Round(seconds * 1000)) }

func (e *engine) readCounters(found samples) (counters []stitch.Counter, _ error) {
	for _, c := range e.counters {
		var total float64
		for _, s := range found[e.fullName(c)] {
			if c.reason != "" && c.reason != s.reason {
				continue
			}
			if c.seconds {
				s.value *= 1000
			}
			if !isCount(s.value) || !isCount(total+s.value) {
				if c.field >= store.UncachedTokens && c.field <= store.GenerationTokens {
					return nil, fmt.Errorf("the counter %s is %v, which is no count of tokens", e.fullName(c), total+s.value)
				}
				continue // as if it were missing
			}
			total += s.value
			counters = append(counters, stitch.Counter{
				Series: s.Series, Field: c.field, Rank: c.rank, DetectsReset: c.witness, Since: c.since,
				Value: int64(math.Round(s.value)),
			})
		}
	}
	slices.SortFunc(counters, stitch.CompareCounters)
	return slices.CompactFunc(counters, func(a, b stitch.Counter) bool { return stitch.CompareCounters(a, b) == 0 }), nil
}

func (e *engine) readModels(found samples) ([]stitch.Model, error) {
	var labels []string
	for _, name := range e.sampleNames() {
		for _, s := range found[name] {
			if s.Model != "" && (len(labels) == 0 || labels[len(labels)-1] != s.Model) {
				labels = append(labels, s.Model)
			}
		}
	}
	slices.Sort(labels)
	if labels = slices.Compact(labels); len(labels) > maxModels {
		return nil, errors.New("the answer names over 1,000 models")
	} else if len(labels) == 0 {
		labels = []string{""}
	}
	sum := func(a, b float64) float64 { return a + b }
	models := make([]stitch.Model, len(labels))
	for i, label := range labels {
		models[i] = stitch.Model{
			Label:   label,
			Known:   e.zeroIfAbsent | store.Fields(store.UncachedTokens, store.GenerationTokens),
			Running: e.readGauge(e.running, found, label, 1, sum),
			Waiting: e.readGauge(e.waiting, found, label, 1, sum),
			// Each engine has a cache of its own, and the fullest is the one that hurts.
			KVCacheBasisPoints: e.readGauge(e.kvCache, found, label, 10_000, math.Max),
		}
	}
	return models, nil
}

func (e *engine) readGauge(names []string, found samples, label string, scale float64, combine func(a, b float64) float64) int64 {
	for _, name := range names {
		list := found[e.prefix+name]
		hasTotal := slices.ContainsFunc(list, func(s sample) bool { return s.hasPriority && s.priority == "" })
		value, known := 0.0, false
		for _, s := range list {
			if s.Model == label && isCount(s.value) && (!hasTotal || s.priority == "") {
				value, known = combine(value, s.value), true
			}
		}
		if known && isCount(value*scale) {
			return int64(math.Round(value * scale))
		}
	}
	return store.Unknown
}
