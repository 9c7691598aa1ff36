// Package observed has the types for what a server showed: answers, readings and
// their series. Engines and importers make them, and counting takes them in.
package observed

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/store"
)

// Reading is what one whole answer of one process showed.
type Reading struct {
	Engine   string
	Identity Identity
	// CountersMayOutliveIdentity says that the next process may go on from this one's
	// counters, as SGLang's does when its PROMETHEUS_MULTIPROC_DIR is not wiped.
	CountersMayOutliveIdentity bool
	// OwnRequests is the server's count of requests for a path that tokrec asks for,
	// or 0 if it shows none. It falls at every restart, also at one that the tokens hide.
	OwnRequests int64
	// Revision numbers the set of metrics that are followed; see [Counter.Since].
	Revision int
	// PromptIncludesCached says that the UncachedTokens counters hold the whole prompt.
	PromptIncludesCached bool
	// LazySeries says that the engine creates a series at its first use.
	LazySeries bool
	// Rounded says that a token counter has more digits than the server prints.
	Rounded bool
	// Dormant says that the engine has put its weights away, so that a request would disturb it.
	Dormant bool
	// Name is what the server calls its model, for series with no model label.
	Name string
	// Version and ModelFile say what the server runs, where it tells. Empty means as before.
	Version, ModelFile string
	// NeedsLog says that the counters omit cached prompts, embeddings and cancelled output.
	NeedsLog bool
	// LacksCounters marks an engine whose usage is only in its request records. Its Models are those that are loaded.
	LacksCounters bool
	// Working says that the answer shows requests running although it has no token series.
	Working bool
	// IsPrefill marks the prefill stage of a server whose decode stage runs apart, and counts the same requests.
	IsPrefill bool
	// LoadMayBeStale says that the gauges can stay above 0 while the server is
	// idle, as those of a vLLM with several API processes do.
	LoadMayBeStale bool
	// EngineDead says that the server still answers, but says that its engine has died.
	EngineDead bool

	// Models has at least one entry. A series whose model is not among them belongs to the first.
	Models []Model
	// Counters are sorted by [CompareCounters].
	Counters   []Counter
	Histograms []Histogram
	Created    []SeriesCreated
}

// Identity tells one process from the next. The zero value is no identity.
type Identity struct {
	StartedMs int64 `json:"started_ms,omitempty"`
	// Token is opaque: only equality means anything.
	Token string `json:"token,omitempty"`
}

// Known reports whether there is an identity.
func (i Identity) Known() bool { return i != Identity{} }

// String returns the identity as events store it, and "" for none.
func (i Identity) String() string {
	switch {
	case i.StartedMs != 0:
		return startedPrefix + strconv.FormatInt(i.StartedMs, 10)
	case i.Token != "":
		return tokenPrefix + i.Token
	}
	return ""
}

const (
	startedPrefix = "started "
	tokenPrefix   = "token "
)

// ParseIdentity is the reverse of [Identity.String].
func ParseIdentity(text string) Identity {
	if token, ok := strings.CutPrefix(text, tokenPrefix); ok {
		return Identity{Token: token}
	}
	startedMs, _ := strconv.ParseInt(strings.TrimPrefix(text, startedPrefix), 10, 64) // anything else is no identity
	return Identity{StartedMs: startedMs}
}

// RestartSign returns how restarts are told, in the words of [store.Target].
func (i Identity) RestartSign() string {
	switch {
	case i.StartedMs != 0:
		return store.ByStartTime
	case i.Token != "":
		return store.ByHeader
	}
	return store.ByCounters
}

// Same allows for a start time that moves a little between readings.
func (i Identity) Same(other Identity) bool {
	const toleranceMs = 2000
	return i.Token == other.Token && max(i.StartedMs-other.StartedMs, other.StartedMs-i.StartedMs) <= toleranceMs
}

// Model is one model of a reading.
type Model struct {
	// Label is empty on engines whose series name no model.
	Label string
	// Known are the fields that read zero when they have no series.
	Known store.FieldSet
	// The load now; each may be store.Unknown.
	Running, Waiting, KVCacheBasisPoints int64
}

// Scope is the series that one engine of a server keeps for one model.
type Scope struct {
	Model  string `json:"model,omitempty"`
	Engine string `json:"engine,omitempty"`
}

// Series names a series within its metric.
type Series struct {
	Scope
	Labels string `json:"labels,omitempty"`
}

// Absence counts the latest readings that lacked a series, up to LongAbsence.
type Absence struct {
	Missed int `json:"missed,omitempty"`
}

// LongAbsence is the number of readings after which a missing series no longer
// detects a reset. It may be left from before a hidden restart, and its coming
// back lower must not make every other series count from zero.
const LongAbsence = 2

// CompareSeries orders series by model first.
func CompareSeries(a, b Series) int {
	return cmp.Or(cmp.Compare(a.Model, b.Model), cmp.Compare(a.Engine, b.Engine), cmp.Compare(a.Labels, b.Labels))
}

// Counter is one series that only rises while its process lives.
type Counter struct {
	Series
	Absence
	// Field is what it adds to; 0 for one that only detects resets.
	Field store.Field `json:"field,omitempty"`
	// Rank orders metrics that count the same thing. Only the lowest that a model has is used.
	Rank  int   `json:"rank,omitempty"`
	Value int64 `json:"value"`
	// DetectsReset says that a fall means another process.
	DetectsReset bool `json:"-"`
	// RunsAhead marks cache hits that can be counted before their prompt is.
	RunsAhead bool `json:"-"`
	// MayFall marks the difference of two counters, whose falls count as its rises do.
	MayFall bool `json:"-"`
	// Since is the revision that first followed this metric.
	Since int `json:"since,omitempty"`
}

// CompareCounters orders counters so that a model's field has its best rank first.
func CompareCounters(a, b Counter) int {
	if a.Model != b.Model {
		return cmp.Compare(a.Model, b.Model)
	}
	if a.Field != b.Field || a.Rank != b.Rank {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Rank, b.Rank))
	}
	return CompareSeries(a.Series, b.Series)
}

// Histogram is one series of a latency histogram, since its process began.
// A reading's histograms are sorted by [CompareHistograms].
type Histogram struct {
	Series
	Absence
	store.Histogram
}

// CompareHistograms orders histograms by metric, then series.
func CompareHistograms(a, b Histogram) int {
	return cmp.Or(cmp.Compare(a.Metric, b.Metric), CompareSeries(a.Series, b.Series))
}

// SeriesCreated is when a scope's series were created. A reading's are sorted by [CompareCreated].
type SeriesCreated struct {
	Scope
	AtMs int64 `json:"at_ms"`
	// ExtraUs is what rounding to AtMs took off. It is 0 if the source gave no more digits.
	ExtraUs int64 `json:"extra_us,omitempty"`
}

// CompareCreated orders creation times by scope.
func CompareCreated(a, b SeriesCreated) int {
	return CompareSeries(Series{Scope: a.Scope}, Series{Scope: b.Scope})
}

// IsToken reports whether a counter counts prompt or generated tokens.
func IsToken(c Counter) bool {
	return c.Field == store.UncachedTokens || c.Field == store.GenerationTokens
}

// EarliestCreatedMs returns when the first of some series was created, or 0 if there are none.
func EarliestCreatedMs(created []SeriesCreated) (earliestMs int64) {
	for _, c := range created {
		earliestMs = min(cmp.Or(earliestMs, c.AtMs), c.AtMs)
	}
	return earliestMs
}

// ReadyMs returns when the process could first serve, or 0 if it does not say.
// A server creates its counters once it has loaded, however long that takes.
func (r *Reading) ReadyMs() int64 {
	readyMs := r.Identity.StartedMs
	for _, c := range r.Created {
		readyMs = max(readyMs, c.AtMs)
	}
	return readyMs
}

// ModelIndex returns the place in r.Models of the model that a label's series belong to.
func (r *Reading) ModelIndex(label string) int {
	return max(0, slices.IndexFunc(r.Models, func(m Model) bool { return m.Label == label }))
}

// Labels returns the labels of the models that have one.
func (r *Reading) Labels() (labels []string) {
	for _, model := range r.Models {
		if model.Label != "" {
			labels = append(labels, model.Label)
		}
	}
	return labels
}
