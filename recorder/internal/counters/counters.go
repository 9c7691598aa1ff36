// Package counters turns one source's readings into intervals that add up, although its
// counters are lost with each process. docs/counting.md gives the rules.
//
// A step only appends: what it has counted is never taken back.
package counters

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
	"github.com/tokrec/tokrec/recorder/internal/timeline"
	"github.com/tokrec/tokrec/store"
)

// State is what is kept of a source's counters between readings. Its fields are exported only to be stored.
type State struct {
	Baseline
	// StaleAnswers counts the latest answers in a row that were refused as lower than the baseline.
	StaleAnswers int `json:"stale_answers,omitempty"`
	// Moved says that another server may answer since the last reading, as after a change of address.
	Moved bool `json:"moved,omitempty"`
	// BusiestTokensPerSecond is the highest rate among the steps that are believed.
	BusiestTokensPerSecond float64 `json:"busiest_tokens_per_second,omitempty"`
	// Extraordinary is the last step, if it waits for the next to bear it out.
	Extraordinary *Extraordinary `json:"extraordinary,omitempty"`
	// UnprovedRestart is the time of the tokens that were counted from zero because an opaque identity changed.
	UnprovedRestart timerange.Range `json:"unproved_restart,omitzero"`
	// SeveralSinceMs, unless 0, is when several processes began to answer.
	// AloneSinceMs, unless 0, is the first of the latest readings with no sign of that.
	SeveralSinceMs int64 `json:"several_since_ms,omitempty"`
	AloneSinceMs   int64 `json:"alone_since_ms,omitempty"`
	// BusyWithoutCounters counts the readings that showed work and no token series.
	BusyWithoutCounters int `json:"busy_without_counters,omitempty"`
}

// Input is a reading, with what else is known of its source.
type Input struct {
	Reading *observed.Reading
	Naming
	timeline.Attempt
	// Past is the source's timeline before this reading.
	Past *timeline.Timeline
	// Known is what the index has of the reading's process.
	Known processes.Known
	// Several says that several processes have just been found to answer here.
	Several bool
	// IsListedByHand says that the address is written in a list of replicas, and so may be added at any age.
	IsListedByHand bool
	// IsLogged says that usage comes from a log, so that no step of the counters is extraordinary.
	IsLogged bool
	// FirstReadingMs is the target's first reading, and ImportedUntilMs its last imported one. Each may be 0.
	FirstReadingMs, ImportedUntilMs int64
}

// Naming gives the names under which a source's models are stored.
type Naming struct {
	// Routed, unless empty, is the source's name behind a router. Default is for series that nothing names.
	Routed, Default string
}

func (n Naming) modelName(label, serverName string) string {
	return cmp.Or(n.Routed, label, serverName, n.Default)
}

// Verdict says how a reading relates to the one before.
type Verdict int

// The verdicts.
const (
	NoReading Verdict = iota
	// Opened is a first reading, whose counters are an opening balance.
	Opened
	Continued
	// Started is a first reading of a process that is known to be new, and counts from zero.
	Started
	Restarted
	// Switched is a reading of another process, whose counters are left out.
	Switched
)

// Result is what a reading came to.
type Result struct {
	// Status is Up, unless the answer was refused. There is then nothing more.
	observed.Status
	Verdict Verdict
	// Reason says what showed a restart or a switch.
	Reason string
	// Intervals has one for each of the reading's models.
	Intervals []store.Interval
	Events    []store.Event
	// These are the counters of an opening or a switch.
	LeftOutPromptTokens, LeftOutGenerationTokens int64
	// CoveredFromMs is the time from which the reading missed nothing.
	CoveredFromMs int64
	// Resumes says that the intervals are the whole counters of a process that the
	// index knows, and that only the part above its mark there is usage.
	Resumes bool
	// IsOneOfSeveral says that several processes are taken to answer here.
	IsOneOfSeveral bool
}

// stepper holds a step while it is worked out.
type stepper struct {
	*State
	Input
	result Result
	// hasFoundSeveral says that this step has a sign of several processes, and hadSeveral that an earlier one had.
	hasFoundSeveral, hadSeveral bool
}

// Step counts a reading, and makes it the baseline unless it is refused.
func (s *State) Step(in Input) Result {
	st := stepper{State: s, Input: in, hadSeveral: s.HasSeveral()}
	if s.lacksTokenCounters(in.Reading) {
		return Result{Status: observed.Status{State: store.NoMetrics, NeedsPerson: true, Detail: "it runs requests but shows no token counters; " +
			"start vLLM without --disable-log-stats, or record the engines behind this address"}}
	}
	if s.isRelabelled(in.Reading) {
		// The new series would count from zero, so the reading is counted against the totals of the last.
		s.KeepTotalsOnly()
	}
	if in.Several {
		st.noteSeveral()
	}
	d := st.classify()
	if d.verdict == NoReading {
		return Result{Status: observed.Status{State: store.BadResponse, Detail: d.reason}}
	}
	st.count(d)
	st.endSeveralIfDue()
	return st.result
}

// lacksTokenCounters reports whether two readings have shown work and no token
// series. One is not enough, since some engines create a series at its first use.
func (s *State) lacksTokenCounters(r *observed.Reading) bool {
	const readings = 2
	hasTokens := slices.ContainsFunc(r.Counters, observed.IsToken)
	if hasTokens || !s.Identity.Same(r.Identity) {
		s.BusyWithoutCounters = 0
	}
	hasProgressed := !hasTokens && s.wasRead() && sumOf(r.Counters, store.ProgressSteps) > sumOf(s.Counters, store.ProgressSteps)
	if r.Working || hasProgressed {
		s.BusyWithoutCounters = min(s.BusyWithoutCounters+1, readings)
	}
	return s.BusyWithoutCounters == readings
}

// count turns the reading into intervals and events, as decided, and makes it the baseline.
func (st *stepper) count(d decision) {
	st.result = Result{
		Status: observed.Status{State: store.Up}, Verdict: d.verdict, Reason: d.reason,
		CoveredFromMs: d.coveredFromMs, Resumes: d.resumes, IsOneOfSeveral: st.HasSeveral(),
	}
	if st.HasSeveral() {
		st.result.CoveredFromMs = st.AtMs
	}
	next := st.countAgainst(d)
	if st.judgeLastStep(d) {
		d.from = st.zero()
		d.isLate = true
		next = st.countAgainst(d)
		st.result.Intervals[0].Values[store.Restarts] = 1
	}
	st.judgeStep(d)
	st.followOpaqueRestart(d)
	st.Baseline = next
	st.StaleAnswers = 0
	st.Moved = false
}

func (st *stepper) countAgainst(d decision) (next Baseline) {
	next, st.result.Intervals = d.from.count(st.Reading)
	for i := range st.result.Intervals {
		interval := &st.result.Intervals[i]
		interval.Model = st.modelName(st.Reading.Models[i].Label, next.Name)
		interval.StartMs = d.startMs
		interval.EndMs = st.AtMs
		if d.isLate {
			intervals.MarkEstimated(interval)
		}
	}
	return next
}

// eventsOfVerdict returns the events that tell of the step. For an opening or a switch, it moves the counts into them.
func (st *stepper) eventsOfVerdict() []store.Event {
	switch st.result.Verdict {
	case Opened:
		return st.leaveOut(store.Opening)
	case Switched:
		return st.leaveOut(store.Switched)
	case Restarted:
		st.result.Intervals[0].Values[store.Restarts] = 1
		return []store.Event{st.restartEvent(st.result.Reason)}
	}
	return nil
}

func (st *stepper) leaveOut(kind store.EventKind) (events []store.Event) {
	// What several processes with no identity have served is unknown, so one event with no tokens tells of them.
	isUnknown := st.HasSeveral() && !st.Reading.Identity.Known()
	for i := range st.result.Intervals {
		interval := &st.result.Intervals[i]
		if isUnknown {
			intervals.ClearCounts(interval)
		}
		event := st.eventOf(kind, interval, st.result.Reason)
		if !isUnknown || !st.hadSeveral {
			events = append(events, event)
		}
		st.result.LeftOutPromptTokens += event.PromptTokens
		st.result.LeftOutGenerationTokens += event.GenerationTokens
		intervals.ClearCounts(interval)
	}
	return events
}

func (st *stepper) eventOf(kind store.EventKind, interval *store.Interval, detail string) store.Event {
	event := intervals.Event(kind, interval)
	event.Detail = detail
	event.Source = st.Label.Source
	event.Process = st.Reading.Identity.String()
	return event
}

func (st *stepper) restartEvent(reason string) store.Event {
	model := st.result.Intervals[0].Model
	return store.Event{Kind: store.Restart, FromMs: st.AtMs, UntilMs: st.AtMs, Model: model, Detail: reason, Source: st.Label.Source}
}

// NoteMove notes that another server may answer from now on, as after a change of address.
func (s *State) NoteMove() {
	s.Moved = true
	s.SeveralSinceMs = 0
	s.AloneSinceMs = 0
}
