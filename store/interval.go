package store

import (
	"iter"
	"math/bits"
)

// Field names one figure of an [Interval]. Its number is its column in the
// file, so fields are only ever added at the end.
type Field uint8

// What users were served, spread evenly over the interval. The prompt is
// UncachedTokens plus CachedTokens.
const (
	UncachedTokens Field = iota + 1
	CachedTokens
	GenerationTokens
	Requests
	FinishedLength
	PrefillMs
	DecodeMs
	Aborted
	Failed
	FinishedRepetition
	Preemptions

	// What probes added to the first seven fields; see [Field.OfProbes].
	probeFields
)

// What the reading at the interval's end showed.
const (
	Restarts Field = probeFields + DecodeMs + iota
	Running
	Waiting
	KVCacheBasisPoints

	// The counters of an imported line, from which the line can be rebuilt.
	ShownPromptTokens
	ShownGenerationTokens
	ShownRequests

	// RunningMax and the two fields after it are the highest of each gauge among
	// merged intervals. [Tx.Scan] works them out.
	RunningMax
)

// Further counts, spread evenly over the interval like the first ones.
const (
	// EstimatedTokens are those of the interval's tokens whose time or kind is not known exactly.
	EstimatedTokens Field = RunningMax + 3 + iota
	// UpMs adds up the time for which each replica served the model. It is stored
	// only for a target with replicas; otherwise the interval's own length stands for it.
	UpMs
	// ProgressSteps rises whenever the server works, even while no token counter does.
	ProgressSteps
	// DraftTokens were proposed by speculative decoding, and AcceptedDraftTokens kept.
	DraftTokens
	AcceptedDraftTokens
)

// Further values of an imported line, from which the line can be rebuilt.
const (
	ShownCachedTokens Field = AcceptedDraftTokens + 1 + iota
	ShownStartedMs
)

// Interval.Values holds the fields below valuesLength, and Interval.More the rest.
const (
	valuesLength = 32
	fieldLimit   = 40
)

// CountFields returns the fields that are spread over an interval and summed,
// without those that hold probes' share.
func CountFields() FieldSet {
	return Fields(UncachedTokens, CachedTokens, GenerationTokens, Requests, FinishedLength, PrefillMs, DecodeMs,
		Aborted, Failed, FinishedRepetition, Preemptions, EstimatedTokens, UpMs, ProgressSteps, DraftTokens, AcceptedDraftTokens)
}

// OfProbes returns the field that holds probes' share of f, if there is one.
func (f Field) OfProbes() (Field, bool) {
	return probeFields + f - UncachedTokens, f >= UncachedTokens && f <= DecodeMs
}

// FieldSet is a set of fields.
type FieldSet uint64

// Fields returns the set of the given fields.
func Fields(fields ...Field) (set FieldSet) {
	for _, f := range fields {
		set |= 1 << f
	}
	return set
}

// Has reports whether f is in the set.
func (s FieldSet) Has(f Field) bool { return s&(1<<f) != 0 }

// All yields the set's fields in ascending order.
func (s FieldSet) All() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for rest := uint64(s); rest != 0; rest &= rest - 1 {
			if !yield(Field(bits.TrailingZeros64(rest))) {
				return
			}
		}
	}
}

// Interval is what one model served between two readings. The first reading
// gives an interval of no length and no counts.
type Interval struct {
	Model   string `json:"model"`
	StartMs int64  `json:"start_ms"`
	EndMs   int64  `json:"end_ms"`
	// Known holds the fields that the server reports. The others are unknown, not zero.
	Known FieldSet `json:"known"`
	// Values and More hold the fields by number; [Interval.Value] reads either.
	Values     [valuesLength]int64              `json:"values"`
	More       [fieldLimit - valuesLength]int64 `json:"more,omitzero"`
	Histograms []Histogram                      `json:"histograms,omitempty"`
	// Readings is how many intervals [Tx.Scan] merged into this one.
	Readings int64 `json:"-"`
}

// Add adds n to a field and makes it known.
func (i *Interval) Add(f Field, n int64) {
	i.Known |= 1 << f
	*i.slot(f) += n
}

// Value returns a field's value, which is 0 if the field is unknown.
func (i *Interval) Value(f Field) int64 { return *i.slot(f) }

func (i *Interval) slot(f Field) *int64 {
	if f < valuesLength {
		return &i.Values[f]
	}
	return &i.More[f-valuesLength]
}

// AddKnown is Add, unless n is [Unknown].
func (i *Interval) AddKnown(f Field, n int64) {
	if n != Unknown {
		i.Add(f, n)
	}
}

// Get returns a field's value, or [Unknown].
func (i *Interval) Get(f Field) int64 {
	if !i.Known.Has(f) {
		return Unknown
	}
	return i.Value(f)
}

// Metric names a latency that servers keep a histogram of. The numbers are in the file.
type Metric uint8

// The latencies.
const (
	TimeToFirstToken Metric = iota + 1
	InterToken
	EndToEnd
	Queue
	// Prefill and PerOutputToken come from request records.
	Prefill
	PerOutputToken
)

// Histogram counts latencies by bucket.
type Histogram struct {
	Metric Metric `json:"metric"`
	// BoundsNs are the buckets' finite upper bounds, ascending.
	BoundsNs []int64 `json:"bounds_ns"`
	// Counts has one entry for each bound and a last one for all above. They are not cumulative.
	Counts []int64 `json:"counts"`
	// SumMs may be [Unknown].
	SumMs int64 `json:"sum_ms"`
}

// Count returns the number of samples.
func (h Histogram) Count() (count int64) {
	for _, n := range h.Counts {
		count += n
	}
	return count
}
