package jsonl

import (
	"cmp"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Line is one snapshot of a server. Each value but AtMs may be store.Unknown.
type Line struct {
	AtMs int64
	// Prompt includes Cached.
	Prompt, Generation, Requests, Running, Cached int64
	StartedMs                                     int64
}

const valuesPerLine = 7

func (l *Line) values() [valuesPerLine]*int64 {
	return [...]*int64{&l.AtMs, &l.Prompt, &l.Generation, &l.Requests, &l.Running, &l.Cached, &l.StartedMs}
}

func (l Line) hasCounter() bool { return max(l.Prompt, l.Generation, l.Requests) != store.Unknown }

// isZeros reports whether the line shows no work at all.
func (l Line) isZeros() bool { return max(l.Prompt, l.Generation, l.Requests, l.Running) <= 0 }

// isFailure reports whether the line is what scripts write for an empty scrape.
// Zeros with a start time are a reading of a process that has served nothing.
func (l Line) isFailure() bool { return l.isZeros() && l.StartedMs == store.Unknown }

// compareLines orders lines by time, and then by their values.
func compareLines(a, b Line) int {
	if a.AtMs != b.AtMs || a.isFailure() && b.isFailure() {
		return cmp.Compare(a.AtMs, b.AtMs)
	}
	return cmp.Or(cmp.Compare(a.Prompt, b.Prompt), cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Requests, b.Requests),
		cmp.Compare(a.Running, b.Running), cmp.Compare(a.Cached, b.Cached), cmp.Compare(a.StartedMs, b.StartedMs))
}

// lineOf reads back the line that an imported interval was made of.
func lineOf(interval *store.Interval) Line {
	return Line{
		AtMs:       interval.EndMs,
		Prompt:     interval.Get(store.ShownPromptTokens),
		Generation: interval.Get(store.ShownGenerationTokens),
		Requests:   interval.Get(store.ShownRequests),
		Running:    interval.Get(store.Running),
		Cached:     interval.Get(store.ShownCachedTokens),
		StartedMs:  interval.Get(store.ShownStartedMs),
	}
}

// keepIn puts the line's counters into the interval that was made of it.
func (l *Line) keepIn(interval *store.Interval) {
	interval.AddKnown(store.ShownPromptTokens, l.Prompt)
	interval.AddKnown(store.ShownGenerationTokens, l.Generation)
	interval.AddKnown(store.ShownRequests, l.Requests)
	interval.AddKnown(store.ShownCachedTokens, l.Cached)
	interval.AddKnown(store.ShownStartedMs, l.StartedMs)
}

// observer turns lines into observations. It reuses its memory, so each is valid until the next.
type observer struct {
	cursor      *importer.LinesCursor
	line        Line
	reading     observed.Reading
	answers     []observed.Answer
	observation importer.Observation
}

func newObserver(cursor *importer.LinesCursor, model string) *observer {
	o := &observer{cursor: cursor}
	o.reading = observed.Reading{
		Engine: "imported", PromptIncludesCached: true,
		Models: []observed.Model{{Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown}},
	}
	o.answers = []observed.Answer{observed.AnswerOf(&o.reading)}
	o.observation = importer.Observation{DefaultModel: model, Annotate: o.line.keepIn}
	return o
}

func (o *observer) observe(line Line) *importer.Observation {
	o.line = line
	o.observation.AtMs = line.AtMs
	if line.isFailure() {
		failure := observed.Status{State: store.BadResponse, Detail: "the imported line is all zeros, as for an empty scrape"}
		o.observation.Answers = []observed.Answer{{Status: failure}}
		return &o.observation
	}
	o.reading.Identity.StartedMs = max(line.StartedMs, 0)
	o.reading.Models[0].Running = line.Running
	o.reading.Counters = o.reading.Counters[:0]
	o.addCounter(store.UncachedTokens, line.Prompt)
	if line.Prompt != store.Unknown {
		o.addCounter(store.CachedTokens, line.Cached)
	}
	o.addCounter(store.GenerationTokens, line.Generation)
	o.addCounter(store.Requests, line.Requests)
	o.reading.Revision = o.cursor.Revision
	o.observation.Answers = o.answers
	return &o.observation
}

// addCounter gives each counter a revision of its own when it first appears, so
// that one which the script began to write later counts from its first value.
func (o *observer) addCounter(field store.Field, value int64) {
	if value == store.Unknown {
		return
	}
	if o.cursor.Since[field] == 0 {
		o.cursor.Revision++
		o.cursor.Since[field] = o.cursor.Revision
	}
	o.reading.Counters = append(o.reading.Counters, observed.Counter{Field: field, Value: value, DetectsReset: true, Since: o.cursor.Since[field]})
}
