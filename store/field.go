package store

import (
	"iter"
	"math/bits"
)

// Field names one figure of an [Interval]. Its number is its column in the
// file, so a number is never changed or used again. Each has an entry in fieldTable.
type Field uint8

// What users were served, spread evenly over the interval. The prompt is
// UncachedTokens plus CachedTokens.
const (
	UncachedTokens     Field = 1
	CachedTokens       Field = 2
	GenerationTokens   Field = 3
	Requests           Field = 4
	FinishedLength     Field = 5
	PrefillMs          Field = 6
	DecodeMs           Field = 7
	Aborted            Field = 8
	Failed             Field = 9
	FinishedRepetition Field = 10
	Preemptions        Field = 11

	// EstimatedTokens are those of the interval's tokens whose time or kind is not known exactly.
	EstimatedTokens Field = 29
	// UpMs adds up the time for which each replica served the model. It is stored
	// only for a target with replicas; otherwise the interval's own length stands for it.
	UpMs Field = 30
	// ProgressSteps rises whenever the server works, even while no token counter does.
	ProgressSteps Field = 31
	// DraftTokens were proposed by speculative decoding, and AcceptedDraftTokens kept.
	DraftTokens         Field = 32
	AcceptedDraftTokens Field = 33
)

// The part of those counts that PrefillMs and DecodeMs do not cover, such as
// cancelled requests and lost log lines. Speeds and means leave it out, so that
// their two halves come from the same requests. An unknown one is taken for 0,
// but where only UntimedCachedTokens is unknown, UntimedUncachedTokens is the whole prompt.
//
// They are negative in an interval that times tokens which an earlier one counted.
const (
	UntimedUncachedTokens   Field = 36
	UntimedCachedTokens     Field = 37
	UntimedGenerationTokens Field = 38
	UntimedRequests         Field = 39
)

// What only request records show.
const (
	// OverContext are the requests that were refused or cut short for lack of context.
	OverContext Field = 40
	// TokenlessRequests ran, but nothing records their tokens, or their output.
	TokenlessRequests Field = 41
	// ContextTokens is the largest prompt and output of one request. As for a
	// gauge, [Tx.Scan] gives the highest among merged intervals, as ContextTokensMax.
	ContextTokens    Field = 42
	ContextTokensMax Field = 43
)

// ExcessLookups is the tokens that were looked up in a prefix cache, less the
// prompt tokens. The recorder checks cache hits against it, and never stores it.
const ExcessLookups Field = 47

// What probes added to the server's counters; see [Field.OfProbes].
const (
	probeUncachedTokens   Field = 12
	probeCachedTokens     Field = 13
	probeGenerationTokens Field = 14
	probeRequests         Field = 15
	probeFinishedLength   Field = 16
	probePrefillMs        Field = 17
	probeDecodeMs         Field = 18
)

// What the reading at the interval's end showed.
const (
	Restarts           Field = 19
	Running            Field = 20
	Waiting            Field = 21
	KVCacheBasisPoints Field = 22

	// RunningMax and the two fields after it are the highest of each gauge among
	// merged intervals. [Tx.Scan] works them out.
	RunningMax Field = 26
	waitingMax Field = 27
	kvCacheMax Field = 28
)

// The values of an imported line, from which the line can be rebuilt.
const (
	ShownPromptTokens     Field = 23
	ShownGenerationTokens Field = 24
	ShownRequests         Field = 25
	ShownCachedTokens     Field = 34
	ShownStartedMs        Field = 35
)

// fieldLimit is above every field's number. It may grow up to 64, the size of a
// FieldSet, but each interval that is made or copied pays for the room.
const fieldLimit = 48

// fieldKind says how a field adds up.
type fieldKind uint8

const (
	// countField is spread evenly over its interval, and summed.
	countField fieldKind = iota + 1
	// probeField is probes' share of a count, and adds up like one.
	probeField
	// readingField belongs to the moment at which its interval ends, and is summed.
	readingField
	// maximumField is not stored. A scan fills it in.
	maximumField
	// shownField is kept only to be read back row by row. A scan leaves it out.
	shownField
)

// fieldInfo describes a field. Each related field is 0 where there is none.
type fieldInfo struct {
	kind fieldKind
	// ofProbes holds probes' share of a count.
	ofProbes Field
	// maximum is where a scan puts a gauge's highest value.
	maximum Field
	// totalOf is the count whose running total a shown counter nearly is, so that only the differences take room.
	totalOf Field
}

var fieldTable = [fieldLimit]fieldInfo{
	UncachedTokens:      {kind: countField, ofProbes: probeUncachedTokens},
	CachedTokens:        {kind: countField, ofProbes: probeCachedTokens},
	GenerationTokens:    {kind: countField, ofProbes: probeGenerationTokens},
	Requests:            {kind: countField, ofProbes: probeRequests},
	FinishedLength:      {kind: countField, ofProbes: probeFinishedLength},
	PrefillMs:           {kind: countField, ofProbes: probePrefillMs},
	DecodeMs:            {kind: countField, ofProbes: probeDecodeMs},
	Aborted:             {kind: countField},
	Failed:              {kind: countField},
	FinishedRepetition:  {kind: countField},
	Preemptions:         {kind: countField},
	EstimatedTokens:     {kind: countField},
	UpMs:                {kind: countField},
	ProgressSteps:       {kind: countField},
	DraftTokens:         {kind: countField},
	AcceptedDraftTokens: {kind: countField},

	UntimedUncachedTokens:   {kind: countField},
	UntimedCachedTokens:     {kind: countField},
	UntimedGenerationTokens: {kind: countField},
	UntimedRequests:         {kind: countField},
	ExcessLookups:           {kind: shownField},

	OverContext:       {kind: countField},
	TokenlessRequests: {kind: countField},
	ContextTokens:     {kind: readingField, maximum: ContextTokensMax},
	ContextTokensMax:  {kind: maximumField},

	probeUncachedTokens:   {kind: probeField},
	probeCachedTokens:     {kind: probeField},
	probeGenerationTokens: {kind: probeField},
	probeRequests:         {kind: probeField},
	probeFinishedLength:   {kind: probeField},
	probePrefillMs:        {kind: probeField},
	probeDecodeMs:         {kind: probeField},

	Restarts:           {kind: readingField},
	Running:            {kind: readingField, maximum: RunningMax},
	Waiting:            {kind: readingField, maximum: waitingMax},
	KVCacheBasisPoints: {kind: readingField, maximum: kvCacheMax},
	RunningMax:         {kind: maximumField},
	waitingMax:         {kind: maximumField},
	kvCacheMax:         {kind: maximumField},

	ShownPromptTokens:     {kind: shownField, totalOf: UncachedTokens},
	ShownGenerationTokens: {kind: shownField, totalOf: GenerationTokens},
	ShownRequests:         {kind: shownField, totalOf: Requests},
	ShownCachedTokens:     {kind: shownField, totalOf: CachedTokens},
	ShownStartedMs:        {kind: shownField},
}

var (
	countFields  = fieldsOfKind(countField)
	probeFields  = fieldsOfKind(probeField)
	summedFields = countFields | probeFields | fieldsOfKind(readingField)
)

func fieldsOfKind(kind fieldKind) (set FieldSet) {
	for f := range Field(fieldLimit) {
		if fieldTable[f].kind == kind {
			set |= Fields(f)
		}
	}
	return set
}

// CountFields returns the fields that are spread over an interval and summed,
// without those that hold probes' share.
func CountFields() FieldSet { return countFields }

// OfProbes returns the field that holds probes' share of f, if there is one.
func (f Field) OfProbes() (Field, bool) {
	if f >= fieldLimit {
		return 0, false
	}
	share := fieldTable[f].ofProbes
	return share, share != 0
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
