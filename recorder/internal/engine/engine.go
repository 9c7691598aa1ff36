// Package engine knows each kind of server. An engine is one table, in a file
// of its own, that maps its metric names to the ledger's fields and lists its
// [Quirks]. No other package tests for an engine's name.
package engine

import (
	"sync"

	"github.com/tokrec/tokrec/store"
)

// revision numbers the set of counters in all the tables. A release that adds a
// counter raises it and puts the new number in that counter's since, so that
// what a running process had already counted does not land in one interval.
const revision = 3

// engines returns all the tables. Where one process shows the metrics of
// several, the earliest that has token counters is used.
var engines = sync.OnceValue(func() []engine {
	return []engine{vllmOmni(), vllm(), llamaCpp(), sglang(), tgi(), rayServe(), nim(), llamaSwap(), ollama()}
})

// engine says how to read one kind of server. Metric names are written without the prefix.
type engine struct {
	name string
	Quirks

	// prefix begins the name of each metric. Its ":" is also accepted as "_".
	prefix string
	// promptIncludesCached says that the prompt counter includes cache hits.
	promptIncludesCached bool
	// lazySeries says that a series does not exist until it is first used.
	lazySeries bool
	// processPerModel says that a `model` label, where there is no
	// `model_name`, names a model that runs in a process of its own.
	processPerModel bool
	// readsProcessCPU says that cpuTimeMetric in the counters is the one with no prefix.
	readsProcessCPU bool
	// roundedFrom, unless 0, is the lowest count that the server prints rounded.
	roundedFrom int64
	// needsLogWithout, if set, is a counter that only the builds which count all their work have.
	needsLogWithout string
	// zeroIfAbsent are the fields, besides the tokens, that are zero when they have no series.
	zeroIfAbsent store.FieldSet

	counters []counter
	// For gauges and histograms, the first name that a body has is used.
	running, waiting, kvCache []string
	histograms                []histogram
	// sleepState, if set, is a gauge whose series with sleep_state="awake" is 0 while the engine sleeps.
	sleepState string
	// startupTime, if set, is a gauge whose value differs for each launch.
	startupTime labelled
	// countsOwnRequests says that requestsMetric under the engine's prefix counts the requests for /metrics.
	countsOwnRequests bool
}

// labelled is the series of a metric that have a label. Its other series are not read.
type labelled struct {
	name string
	Label
}

// counter maps one metric to a field.
type counter struct {
	name string
	// field is 0 for a counter that is read only to detect resets.
	field store.Field
	// rank is above 0 for a stand-in, used only where no metric of a lower rank exists.
	rank int
	// replaces, if set, names a metric that servers with a process per model lack.
	// This one is read only there, and the other's further fields are then unknown.
	replaces string
	// less, if set, names a metric that is subtracted from this one. A series that it lacks is not read.
	less string
	// reason, if set, takes only the series with that finished_reason.
	reason string
	// detectsReset says that a fall means another process.
	detectsReset bool
	// runsAhead marks cache hits that can be counted before their prompt is.
	runsAhead bool
	// seconds are stored as milliseconds.
	seconds bool
	// since is the revision that added the counter, or 0 for the first.
	since int
}

// histogram maps a metric, under its new and old names, to a latency.
type histogram struct {
	metric store.Metric
	names  []string
}

// The metrics that Prometheus's client libraries export for any process, with no prefix.
const (
	startTimeMetric = "process_start_time_seconds"
	cpuTimeMetric   = "process_cpu_seconds_total"
)

// requestsMetric counts HTTP requests by path. vLLM has it with no prefix.
const requestsMetric = "http_requests_total"

// createdMetric gives the time at which an engine's counters were created.
const createdMetric = "prompt_tokens_created"

func isTokenField(field store.Field) bool {
	return field == store.UncachedTokens || field == store.CachedTokens || field == store.GenerationTokens
}
