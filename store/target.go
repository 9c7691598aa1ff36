package store

import "time"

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
	// LastTickMs also counts ticks that skipped this target. It is the clock's time, not a stamp.
	LastTickMs int64 `json:"last_tick_ms,omitempty"`
	UsualGapMs int64 `json:"usual_gap_ms,omitempty"`

	// Settled says how far further recording can no longer change the history.
	Settled []Settled `json:"settled,omitempty"`
	// Pending are events that the next attempt may extend or withdraw.
	Pending []Event `json:"pending,omitempty"`

	// Recorder is the recorder's own state. The store does not look inside.
	Recorder []byte `json:"-"`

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

// Settled is the time up to which a process's history is complete.
type Settled struct {
	// Model is empty, but for a model that a router runs in a process of its own.
	Model   string `json:"model,omitempty"`
	UntilMs int64  `json:"until_ms"`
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

// ClockSlack is how far a stamp may be ahead of the clock before one of them is in doubt.
const ClockSlack = time.Hour

// The ways in which a target's restarts are told.
const (
	ByStartTime = "start_time"
	ByHeader    = "header"
	ByCounters  = "counters"
)

// Overdue reports whether a tick should have come within a gap.
func Overdue(gapMs, usualGapMs int64) bool {
	const usualGaps, least = 3, 15 * time.Minute
	return gapMs > max(usualGaps*usualGapMs, least.Milliseconds())
}
