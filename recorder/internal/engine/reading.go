package engine

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// read turns the samples of one process into its reading.
func (e *engine) read(found samplesByName) (_ *observed.Reading, err error) {
	r := &observed.Reading{
		Engine:               e.name,
		Revision:             revision,
		PromptIncludesCached: e.promptIncludesCached,
		LazySeries:           e.lazySeries,
		NeedsLog:             e.needsLogWithout != "" && len(found[e.needsLogWithout]) == 0,
		Identity:             readIdentity(found),
		Created:              readCreated(found),
		Histograms:           e.readHistograms(found),
	}
	if r.Counters, err = e.readCounters(found); err != nil {
		return nil, err
	}
	if r.Models, err = e.readModels(found); err != nil {
		return nil, err
	}
	r.Rounded = e.roundedFrom > 0 && slices.ContainsFunc(r.Counters, func(c observed.Counter) bool {
		return isTokenField(c.Field) && c.Value >= e.roundedFrom
	})
	r.Dormant = slices.ContainsFunc(found[e.sleepState], func(s Sample) bool {
		return s.Series.state == "awake" && s.Value == 0
	})
	if startups := found[e.startupTime.name]; r.Identity == (observed.Identity{}) && len(startups) > 0 && startups[0].Value > 0 {
		// A Prometheus between the server and tokrec may change the last digits.
		r.Identity.Token = strconv.FormatFloat(startups[0].Value, 'g', 10, 64)
		r.CountersMayOutliveIdentity = true
	}
	for _, s := range found[requestsMetric] {
		if isCount(s.Value) {
			r.OwnRequests += int64(s.Value)
		}
	}
	r.LoadMayBeStale = slices.ContainsFunc(e.kvCache, func(name string) bool {
		return len(found[name]) > 0 && found[name][0].Series.perPID
	})
	for _, samples := range found {
		r.IsPrefill = r.IsPrefill || samples[0].Series.stage == prefillStage
	}
	r.Working = !e.hasTokens(found) && slices.ContainsFunc(r.Models, func(m observed.Model) bool { return m.Running > 0 })
	return r, nil
}

func milliseconds(seconds float64) int64 { return int64(math.Round(seconds * 1000)) }

func readIdentity(found samplesByName) (identity observed.Identity) {
	for _, s := range found[startTimeMetric] {
		if isCount(s.Value * 1000) {
			identity.StartedMs = milliseconds(s.Value)
		}
	}
	return identity
}

func readCreated(found samplesByName) (created []observed.SeriesCreated) {
	for _, s := range found[createdMetric] {
		if isCount(s.Value * 1000) {
			atMs := milliseconds(s.Value)
			extraUs := int64(math.Round(s.Value*1e6)) - atMs*1000
			created = append(created, observed.SeriesCreated{Scope: s.Series.key.Scope, AtMs: atMs, ExtraUs: extraUs})
		}
	}
	return slices.CompactFunc(created, func(a, b observed.SeriesCreated) bool { return a.Scope == b.Scope })
}

// readCounters fails if a token counter is no count. Any other such counter is left out, as if it were missing.
func (e *engine) readCounters(found samplesByName) ([]observed.Counter, error) {
	length := 0
	for i := range e.counters {
		for range e.counters[i].samples(found) {
			length++
		}
	}
	counters := make([]observed.Counter, 0, length)
	for i := range e.counters {
		c := &e.counters[i]
		for s := range c.samples(found) {
			if c.seconds {
				s.Value *= 1000
			}
			if !isCount(s.Value) && isTokenField(c.field) {
				return nil, fmt.Errorf("the counter %s is %v, which is no count of tokens", e.prefix+c.name, s.Value)
			}
			mayFall := c.less != ""
			if !isCount(s.Value) && !(mayFall && isCount(-s.Value)) {
				continue
			}
			counters = append(counters, observed.Counter{
				Series: s.Series.key, Field: c.field, Rank: c.rank, Value: int64(math.Round(s.Value)),
				DetectsReset: c.detectsReset, RunsAhead: c.runsAhead, MayFall: mayFall, Since: max(c.since, int(s.Series.since)),
			})
		}
	}
	slices.SortFunc(counters, observed.CompareCounters)
	return counters, nil
}

// samples yields the samples that add to the counter's field.
func (c *counter) samples(found samplesByName) iter.Seq[Sample] {
	return func(yield func(Sample) bool) {
		if c.replaces != "" && !c.standsIn(found) {
			return
		}
		for _, s := range found[c.name] {
			if c.less != "" {
				subtracted := ofSeries(found[c.less], s.Series.key)
				if len(subtracted) == 0 {
					continue
				}
				s.Value -= subtracted[0].Value
			}
			if (c.reason == "" || c.reason == s.Series.state) && !yield(s) {
				return
			}
		}
	}
}

// standsIn reports whether the counter is read in place of the one that it replaces.
func (c *counter) standsIn(found samplesByName) bool {
	return c.replaces != "" && len(found[c.replaces]) == 0 && len(found[c.name]) > 0 && found[c.name][0].Series.ownProcess
}

func (e *engine) readModels(found samplesByName) ([]observed.Model, error) {
	labels := modelLabels(found)
	if len(labels) > maxModels {
		return nil, errTooManyModels
	}
	known := e.knownFields(found)
	sum := func(a, b float64) float64 { return a + b }
	models := make([]observed.Model, len(labels))
	for i, label := range labels {
		models[i] = observed.Model{
			Label:   label,
			Known:   known,
			Running: readGauge(e.running, found, label, 1, sum),
			Waiting: readGauge(e.waiting, found, label, 1, sum),
			// Each of a server's engines has its own cache, and the fullest one is what delays requests.
			KVCacheBasisPoints: readGauge(e.kvCache, found, label, 10_000, math.Max),
		}
	}
	return models, nil
}

// modelLabels returns the models that the series name, in order, or else one empty label.
func modelLabels(found samplesByName) []string {
	labels := map[string]bool{}
	last := ""
	for _, samples := range found {
		for _, s := range samples {
			if label := s.Series.key.Model; label != last && label != "" && !s.Series.IsProcessWide() {
				labels[label] = true
				last = label
			}
		}
	}
	if len(labels) == 0 {
		return []string{""}
	}
	return slices.Sorted(maps.Keys(labels))
}

// knownFields returns the fields that are zero, and not unknown, when they have no series.
func (e *engine) knownFields(found samplesByName) store.FieldSet {
	known := e.zeroIfAbsent | store.Fields(store.UncachedTokens, store.GenerationTokens)
	for _, standIn := range e.counters {
		if !standIn.standsIn(found) {
			continue
		}
		for _, replaced := range e.counters {
			if replaced.name == standIn.replaces && replaced.field != standIn.field {
				known &^= store.Fields(replaced.field)
			}
		}
	}
	return known
}

// readGauge combines a model's series of the first of the names that has any. It returns store.Unknown if none has.
func readGauge(names []string, found samplesByName, label string, scale float64, combine func(a, b float64) float64) int64 {
	for _, name := range names {
		samples := found[name]
		hasTotal := slices.ContainsFunc(samples, func(s Sample) bool { return !s.Series.hasPriority })
		var value float64
		var known bool
		for _, s := range samples {
			isInTotal := hasTotal && s.Series.hasPriority
			if s.Series.key.Model == label && isCount(s.Value) && !isInTotal {
				value = combine(value, s.Value)
				known = true
			}
		}
		if known && isCount(value*scale) {
			return int64(math.Round(value * scale))
		}
	}
	return store.Unknown
}
