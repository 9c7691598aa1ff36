package engine

import "slices"

// Quirks are the ways in which an engine must be asked, probed and followed.
// The zero value is a server with metrics and a plain OpenAI-style API.
type Quirks struct {
	// Usage says where the token counts come from.
	Usage UsageSource
	// HasLog says that the server's log has a record of each request.
	HasLog bool
	// MaySleep says that the server can unload its model when idle, and that
	// /metrics may load it again. /props tells, and so is asked first.
	MaySleep bool
	// Sleeping, if set, is where the server says that it sleeps, if its metrics may not.
	Sleeping Lookup
	// OutlivesEngine says that the metrics go on answering when the engine has died. /health then fails.
	OutlivesEngine bool
	// CountedPath, if set, is an endpoint whose requests the server counts in its metrics.
	CountedPath string
	// Loaded is set for a server that loads whichever model a request names.
	Loaded ModelList

	// Name, Version and ModelFile say where the server tells each of these. The
	// places are tried in order. Name is needed only if no series has a model label.
	Name, Version, ModelFile []Lookup
	// ContextTokens and Slots say where it tells the longest request that it
	// takes, and how many at once. Without them, /v1/models is asked.
	ContextTokens, Slots Lookup

	// HasTimings says that answers carry llama.cpp's `timings`, and that
	// requests may set `timings_per_token` and `cache_prompt`.
	HasTimings bool
	// HasRunningUsage says that `continuous_usage_stats` puts the usage so far on every chunk.
	HasRunningUsage bool
	// LacksIgnoreEOS says that requests must not set `ignore_eos`.
	LacksIgnoreEOS bool
	// ClosesAfterStream says that the server closes the connection after a
	// stream although it says Keep-Alive, which would fail the next request on it.
	ClosesAfterStream bool
}

// UsageSource is where an engine's token counts come from.
type UsageSource int

// The sources of usage.
const (
	// FromCounters is the server's metrics, which a log may replace.
	FromCounters UsageSource = iota
	// FromLog is the server's log alone.
	FromLog
	// FromActivity is llama-swap's activity API.
	FromActivity
)

// Lookup is a value in the JSON answer of an endpoint.
type Lookup struct {
	Path string
	// Key leads to the value, as in "data.0.id".
	Key string
}

// ModelList is an endpoint that lists the loaded models and loads none.
type ModelList struct {
	Path string
	// Parse returns the models that would answer at once, in order of name. ok is
	// false if the body is not this engine's list.
	Parse func(body []byte) (models []string, ok bool)
	// DefaultTag is what the server adds to a model's name that has no tag.
	DefaultTag string
}

// Has reports whether a request for a model would go to one of the listed models.
func (l ModelList) Has(listed []string, model string) bool {
	return slices.Contains(listed, model) || slices.Contains(listed, model+l.DefaultTag)
}

// LoadsOnRequest reports whether a request for a model that is not loaded would load it.
func (q Quirks) LoadsOnRequest() bool { return q.Loaded.Path != "" }

// QuirksOf returns the quirks of the engine with that name. An unknown engine,
// or "", gets those that are safe for any.
func QuirksOf(name string) Quirks {
	for i := range engines() {
		if e := &engines()[i]; e.name == name {
			return e.Quirks
		}
	}
	llama := llamaCpp().Quirks
	return Quirks{MaySleep: true, ClosesAfterStream: true, ContextTokens: llama.ContextTokens, Slots: llama.Slots}
}

// WithoutMetrics returns the names of the engines that export no token
// counters, and are recognised by their list of loaded models instead.
func WithoutMetrics() (names []string) {
	for i := range engines() {
		if e := &engines()[i]; e.Usage != FromCounters {
			names = append(names, e.name)
		}
	}
	return names
}

// firstListedModel is where any OpenAI-style API names a model.
var firstListedModel = Lookup{"/v1/models", "data.0.id"}
