package counters

import (
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/store"
)

// A load balancer that sticks to one replica and then fails over cannot be found by asking
// again. Its only sign is a step far beyond anything that the source has served.
const (
	extraordinaryTokens = 10_000_000
	// extraordinaryFactor is how many times the busiest rate such a step exceeds.
	extraordinaryFactor = 100
	// The step was real if the next interval is at most borneOutFactor times slower.
	borneOutFactor = 10
)

// Extraordinary is a step that waits for the next reading.
type Extraordinary struct {
	TokensPerSecond float64 `json:"tokens_per_second"`
	// IsLeftOut says that it is a restart, and not counted. Otherwise it is a rise, and counted.
	IsLeftOut bool `json:"is_left_out,omitempty"`
	// Events tell of it, and are dropped if it was real.
	Events []store.Event `json:"events"`
}

func (s *State) isExtraordinary(tokens, lengthMs int64) bool {
	return tokens > extraordinaryTokens && tokensPerSecond(tokens, lengthMs) > extraordinaryFactor*s.BusiestTokensPerSecond
}

// tokensPerSecond is taken over a minute at least, so that two quick readings set no record.
func tokensPerSecond(tokens, lengthMs int64) float64 {
	return float64(tokens) / max(float64(lengthMs)/1000, 60)
}

// judgeLastStep settles an extraordinary step by this one. It reports whether that
// was a real restart, whose tokens are yet to be counted.
func (st *stepper) judgeLastStep(d decision) (isRestartOwed bool) {
	last := st.Extraordinary
	if last == nil {
		return false
	}
	rate := tokensPerSecond(intervals.TokensIn(st.result.Intervals), st.AtMs-d.startMs)
	if d.verdict != Continued || d.resumes || rate < last.TokensPerSecond/borneOutFactor {
		st.result.Events = st.Settle()
		return false
	}
	st.Extraordinary = nil
	st.BusiestTokensPerSecond = last.TokensPerSecond
	if last.IsLeftOut {
		st.result.Events = []store.Event{st.restartEvent("it began again from zero, into heavy work")}
	}
	return last.IsLeftOut
}

// judgeStep makes the step's events. Those of an extraordinary step wait for the next reading.
func (st *stepper) judgeStep(d decision) {
	tokens := intervals.TokensIn(st.result.Intervals)
	rate := tokensPerSecond(tokens, st.AtMs-d.startMs)
	isExtraordinary := !st.IsLogged && st.isExtraordinary(tokens, st.AtMs-d.startMs)
	if isExtraordinary && d.lacksProof == ofRestart {
		st.result.Verdict = Switched
		st.result.Reason = "far more tokens than this server could have served since a restart"
		st.Extraordinary = &Extraordinary{TokensPerSecond: rate, IsLeftOut: true, Events: st.eventsOfVerdict()}
		return
	}
	st.result.Events = append(st.result.Events, st.eventsOfVerdict()...)
	isUsage := d.verdict != Opened && d.verdict != Switched
	switch {
	case isExtraordinary && d.lacksProof == ofRise:
		st.Extraordinary = &Extraordinary{TokensPerSecond: rate, Events: st.unusualEvents()}
	case isUsage && !d.isLate:
		st.BusiestTokensPerSecond = max(st.BusiestTokensPerSecond, rate)
	}
}

// unusualEvents span the time of the step's tokens, so that `db void` of that time takes them out.
func (st *stepper) unusualEvents() (events []store.Event) {
	for i := range st.result.Intervals {
		if interval := &st.result.Intervals[i]; intervals.Tokens(interval) > 0 {
			event := st.eventOf(store.Unusual, interval, "far more tokens than this server has served before, as when a load balancer changes replica")
			event.FromMs = max(interval.StartMs, st.FinalMs)
			events = append(events, event)
		}
	}
	return events
}

// PendingEvents returns the events that the next reading may still drop.
func (s *State) PendingEvents() []store.Event {
	if s.Extraordinary == nil {
		return nil
	}
	return s.Extraordinary.Events
}

// Settle stops waiting for the next reading, and returns the events that then stand.
func (s *State) Settle() []store.Event {
	events := s.PendingEvents()
	s.Extraordinary = nil
	return events
}
