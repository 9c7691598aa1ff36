// Package engine reads a server's metrics text. Each engine is a table, in a
// file of its own, from its metric names to the ledger's fields.
package engine

import "github.com/tokrec/tokrec/store"

// revision numbers the set of counters in all the tables. A release that adds a
// counter raises it and puts the new number in that counter's since, so that
// what a running process had already counted does not land in one interval.
const revision = 1

// The engines' names.
const (
	VLLM     = "vllm"
	LlamaCpp = "llama.cpp"
	SGLang   = "sglang"
	TGI      = "tgi"
)

// engine says how to read one kind of server. Metric names are written with
// "_" for ":", and without the prefix.
type engine struct {
	name, prefix         string
	promptIncludesCached bool
	lazySeries           bool
	// roundedFrom, unless 0, is the lowest count that the server prints rounded.
	roundedFrom int64
	// zeroIfAbsent are the fields, besides the tokens, that are zero when they have no series.
	zeroIfAbsent store.FieldSet
	counters     []counter
	// For gauges and histograms, the first name that a body has is used.
	running, waiting, kvCache []string
	histograms                []histogram
	// sleepState, if set, is a gauge whose series with sleep_state="awake" is 0 while the engine sleeps.
	sleepState string
}

type counter struct {
	name  string
	field store.Field
	// rank is above 0 for a stand-in, used only where no metric of a lower rank exists.
	rank int
	// reason, if set, takes only the series with that finished_reason.
	reason  string
	witness bool
	// seconds are stored as milliseconds.
	seconds bool
	// processWide names have no prefix.
	processWide bool
	since       int
}

type histogram struct {
	metric store.Metric
	names  []string
}

const (
	startTimeMetric = "process_start_time_seconds"
	birthMetric     = "prompt_tokens_created"
)

func engines() []engine {
	return []engine{vllm(), llamaCpp(), sglang(), tgi()}
}

func (e *engine) fullName(c counter) string {
	if c.processWide {
		return c.name
	}
	return e.prefix + c.name
}

// sampleNames returns the names of all the samples that are read.
func (e *engine) sampleNames() []string {
	names := []string{startTimeMetric, e.prefix + birthMetric, e.prefix + e.sleepState}
	for _, c := range e.counters {
		names = append(names, e.fullName(c))
	}
	for _, gauge := range [][]string{e.running, e.waiting, e.kvCache} {
		for _, name := range gauge {
			names = append(names, e.prefix+name)
		}
	}
	for _, h := range e.histograms {
		for _, name := range h.names {
			names = append(names, e.prefix+name+"_bucket", e.prefix+name+"_sum", e.prefix+name+"_count")
		}
	}
	return names
}
