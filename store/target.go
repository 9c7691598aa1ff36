package store

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
)

// Target is what the ledger knows of a named server, apart from its history.
type Target struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	Engine  string `json:"engine,omitempty"`
	// Models are those of the last reading.
	Models []string `json:"models,omitempty"`
	// RestartSign is ByStartTime, ByHeader or ByCounters.
	RestartSign string `json:"restart_sign,omitempty"`
	// Rounded is set once a counter has grown past the digits that the server prints.
	Rounded bool `json:"rounded,omitempty"`
	// State and Detail are those of the last attempt.
	State  State  `json:"state,omitempty"`
	Detail string `json:"detail,omitempty"`

	Live     Span `json:"live,omitzero"`
	Imported Span `json:"imported,omitzero"`
	Retired  bool `json:"retired,omitempty"`
	// LastTickMs also counts ticks that skipped this target. It is the clock's time, whereas stored times only go forward.
	LastTickMs int64 `json:"last_tick_ms,omitempty"`
	UsualGapMs int64 `json:"usual_gap_ms,omitempty"`

	// FinalMs is the time before which no tick changes anything. Only [Tx.Rewind] moves it back.
	FinalMs int64 `json:"final_ms,omitempty"`
	// Replicas is how many addresses the last tick listed, or 0 for a target with one address.
	Replicas   int `json:"replicas,omitempty"`
	ReplicasUp int `json:"replicas_up,omitempty"`
	// ReplicaAddresses is the last list of replicas that could be made.
	ReplicaAddresses []string `json:"replica_addresses,omitempty"`
	// Stalls are the processes that may be hung.
	Stalls []Stall `json:"stalls,omitempty"`
	// Problems are those of the last tick, and the ended ones that bear on reports of their time.
	Problems []problem.Problem `json:"caveats,omitempty"`
	// Pending are events that the next attempt may extend or withdraw.
	Pending []Event `json:"pending,omitempty"`
	// ImportedPending are the same for the imported history.
	ImportedPending []Event `json:"imported_pending,omitempty"`
	// IsGateway says that the last reading was of a gateway, which has weights and no usage.
	IsGateway bool `json:"gateway,omitempty"`
	// PendingWeights are those that the next tick may add to. Only the record of the weights has any.
	PendingWeights []Weight `json:"pending_weights,omitempty"`

	// Recorder is the recorder's own state. The store does not look inside.
	Recorder []byte `json:"-"`
	// Importer is the same for the imported history, and goes when that does.
	Importer []byte `json:"-"`

	series []series
}

// Span gives the ends of a target's live or imported history. Times are 0 where there is none.
type Span struct {
	FirstAttemptMs int64 `json:"first_attempt_ms"`
	LastAttemptMs  int64 `json:"last_attempt_ms"`
	// FirstCountedMs is the start of the first interval.
	FirstCountedMs int64 `json:"first_counted_ms,omitempty"`
	LastReadingMs  int64 `json:"last_reading_ms,omitempty"`
}

func (t *Target) isBeingRecorded() bool { return !t.Retired && t.Live != (Span{}) }

// pendingEvents returns the events of both histories that no block holds yet.
func (t *Target) pendingEvents() []Event { return slices.Concat(t.Pending, t.ImportedPending) }

// clearImported forgets all that the record says of the imported history.
func (t *Target) clearImported() {
	t.Imported = Span{}
	t.ImportedPending = nil
	t.Importer = nil
}

// Span returns the ends of the whole history.
func (t *Target) Span() Span {
	return t.Live.join(t.Imported)
}

func (s Span) join(other Span) Span {
	earliest := func(a, b int64) int64 {
		if a == 0 || b == 0 {
			return max(a, b)
		}
		return min(a, b)
	}
	return Span{
		FirstAttemptMs: earliest(s.FirstAttemptMs, other.FirstAttemptMs),
		LastAttemptMs:  max(s.LastAttemptMs, other.LastAttemptMs),
		FirstCountedMs: earliest(s.FirstCountedMs, other.FirstCountedMs),
		LastReadingMs:  max(s.LastReadingMs, other.LastReadingMs),
	}
}

// ClockSlack is how far a stored time may be ahead of the clock before one of them is in doubt.
const ClockSlack = time.Hour

// The ways in which a target's restarts are told.
const (
	ByStartTime = "start_time"
	ByHeader    = "header"
	ByCounters  = "counters"
)

// Overdue reports whether a gap between ticks is so long that one must have been missed.
func Overdue(gapMs, usualGapMs int64) bool {
	const usualGaps = 3
	const shortest = 15 * time.Minute
	return gapMs > max(usualGaps*usualGapMs, shortest.Milliseconds())
}
