package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// source is the stitching state of one place where a process runs. It is a
// value: step returns a new one, and changes nothing that the old one refers to.
type source struct {
	// Address and Name are those of its [Answer] and [Source].
	Address string `json:"address,omitempty"`
	Name    string `json:"source,omitempty"`
	// Routed says that Name is a model behind llama.cpp's router.
	Routed bool `json:"is_routed,omitempty"`

	// baseline is that of the process that was read last, and Marks are those of earlier ones.
	baseline
	Marks []mark `json:"marks,omitempty"`
	// Stale is set after an answer that was below its own process's counters.
	Stale bool  `json:"stale,omitempty"`
	Doubt doubt `json:"doubt,omitzero"`
	// SharedUntilMs is the time until which several processes are taken to answer here.
	SharedUntilMs int64 `json:"shared_until_ms,omitempty"`
	// BusiestTokensPerSecond is the highest rate among the steps that are not in doubt.
	BusiestTokensPerSecond float64 `json:"busiest_tokens_per_second,omitempty"`
	// Moves counts the changes of address since the last reading; see also movedAndBack. A process that
	// started before MovedClockMs may have been counted at another address.
	Moves        int   `json:"moves,omitempty"`
	MovedClockMs int64 `json:"moved_clock_ms,omitempty"`
	// ListedMs is the first tick that had this source since it was last unlisted.
	ListedMs int64 `json:"listed_ms,omitempty"`
	// StalledFromMs, unless 0, is the first of the latest readings that showed requests, with no progress since.
	StalledFromMs int64 `json:"stalled_from_ms,omitempty"`
	// BusyWithoutCounters counts the readings that showed work and no token series.
	BusyWithoutCounters int `json:"busy_without_counters,omitempty"`

	// What the last reading showed besides its counters. Models are the names that it was stored under.
	Models    []string       `json:"models,omitempty"`
	Known     store.FieldSet `json:"known,omitempty"`
	Version   string         `json:"version,omitempty"`
	ModelFile string         `json:"model_file,omitempty"`

	// LacksCounters is that of the last reading.
	LacksCounters bool `json:"lacks_counters,omitempty"`

	// Hints are kept by the source with no name, for its address.
	Hints observed.Hints `json:"hints,omitzero"`

	timeline
}

// stepInput is one try at reading a source, with what a step needs to know of the target.
type stepInput struct {
	// AtMs is the timestamp, which can be ahead of ClockMs, the clock's own time.
	AtMs, ClockMs int64
	observed.Status
	// Reading is set when the state is Up.
	Reading *observed.Reading
	// DefaultModel is for series that nothing names.
	DefaultModel string
	// FinalMs is the time before which nothing may change.
	FinalMs int64
	// FirstReadingMs is the target's first reading, or 0.
	FirstReadingMs int64
	Imported       importedEnd
	// Logged says that usage comes from a log, so that the counters put no row in doubt.
	Logged bool
	Label  eventLabel
}

// importedEnd is where a target's imported history ends. It is zero if there is none.
type importedEnd struct {
	ReadMs int64
	// Tokens are those of the last line's counters.
	Tokens int64
}

// stepResult is what one try came to.
type stepResult struct {
	// Status is the try's own, unless its answer was refused.
	observed.Status
	Verdict Verdict
	// Reason says what showed a restart or a switch.
	Reason string
	// The tokens that were new to this reading: usage, or for Opened and Switched what was left out.
	PromptTokens, GenerationTokens int64
	// CoveredFromMs is the time from which the reading missed nothing.
	CoveredFromMs int64
	Intervals     []store.Interval
	Events        []store.Event
	// Corrections change rows of earlier ticks.
	Corrections []correction
	// SharedFromMs, unless 0, is when several processes began to answer, as this reading has shown.
	SharedFromMs int64
}

// stepper holds a step while it is worked out.
type stepper struct {
	source
	in  stepInput
	out stepResult
}

// step stitches one try at reading the source.
func (s source) step(in stepInput) (source, stepResult) {
	st := stepper{source: s, in: in, out: stepResult{Status: in.Status}}
	if in.State == store.Up {
		st.read()
	}
	if st.out.Verdict == NoReading {
		st.noteNoReading()
	}
	return st.source, st.out
}

func (st *stepper) read() {
	if st.ReadClockMs > st.in.ClockMs+clockSlackMs {
		st.ReadClockMs = 0 // that clock was wrong
	}
	// A move at a wrong time in the future would make every restart until then a switch.
	st.MovedClockMs = min(st.MovedClockMs, st.in.ClockMs)
	if st.lacksTokenCounters() {
		st.out.Status = observed.Status{State: store.NoMetrics, NeedsPerson: true, Detail: "it runs requests but shows no token counters; " +
			"start vLLM without --disable-log-stats, or record the engines behind this address"}
		return
	}
	if st.isRelabelled(st.in.Reading) {
		// The new series would count from zero, so the reading is counted against the totals of the last.
		st.shrink()
	}
	d := st.classify()
	if d.verdict == NoReading {
		st.out.Status = observed.Status{State: store.BadResponse, Detail: d.reason}
		return
	}
	st.count(d)
}

// lacksTokenCounters reports whether two readings have shown work and no token
// series. One is not enough, since some engines create a series at its first use.
func (st *stepper) lacksTokenCounters() bool {
	const readings = 2
	r := st.in.Reading
	if slices.ContainsFunc(r.Counters, observed.IsToken) || !st.Identity.Same(r.Identity) {
		st.BusyWithoutCounters = 0
	}
	progressed := func() bool {
		return st.ReadMs != 0 && !slices.ContainsFunc(r.Counters, observed.IsToken) &&
			totals(r.Counters).field(store.ProgressSteps) > totals(st.Counters).field(store.ProgressSteps)
	}
	if r.Working || progressed() {
		st.BusyWithoutCounters = min(st.BusyWithoutCounters+1, readings)
	}
	return st.BusyWithoutCounters == readings
}

// count turns the reading into intervals and events, as decided, and makes it the baseline.
func (st *stepper) count(d decision) {
	r := st.in.Reading
	next, intervals := d.from.count(r)
	models := make([]string, len(intervals))
	for i := range intervals {
		interval := &intervals[i]
		models[i] = st.modelName(r.Models[i].Label, next.Name)
		interval.Model = models[i]
		interval.StartMs = d.startMs
		interval.EndMs = st.in.AtMs
		st.out.PromptTokens += promptTokens(interval)
		st.out.GenerationTokens += interval.Values[store.GenerationTokens]
		if d.late {
			markEstimated(interval)
		}
	}
	if d.verdict == Restarted {
		intervals[0].Values[store.Restarts] = 1
	}
	st.out.Verdict = d.verdict
	st.out.Reason = d.reason
	st.out.Intervals = intervals
	st.out.CoveredFromMs = d.coveredFromMs
	st.noteProgress()
	st.settleOrDoubt(d, &next)

	if d.verdict != Continued {
		st.Version, st.ModelFile = "", ""
	}
	st.Version = cmp.Or(r.Version, st.Version)
	st.ModelFile = cmp.Or(r.ModelFile, st.ModelFile)
	st.Models = models
	st.LacksCounters = r.LacksCounters
	st.Known = intervals[0].Known
	st.baseline = next
	st.Stale = false
	st.Moves = 0
	st.noteReading()
}

func (st *stepper) modelName(label, serverName string) string {
	if st.Routed {
		return st.Name
	}
	return cmp.Or(label, serverName, st.in.DefaultModel)
}

// leaveOut moves the step's counts from its intervals into events of a kind.
func (st *stepper) leaveOut(kind store.EventKind, reason string) (events []store.Event) {
	for i := range st.out.Intervals {
		interval := &st.out.Intervals[i]
		event := st.newEvent(kind, interval.Model, reason)
		event.PromptTokens = promptTokens(interval)
		event.CachedTokens = interval.Get(store.CachedTokens)
		event.GenerationTokens = interval.Values[store.GenerationTokens]
		event.Requests = interval.Get(store.Requests)
		event.Process = st.in.Reading.Identity.String()
		event.Shared = st.isShared(st.in.AtMs)
		events = append(events, event)
		clearCounts(interval)
		interval.Values[store.Restarts] = 0
	}
	return events
}

func (st *stepper) newEvent(kind store.EventKind, model, detail string) store.Event {
	return store.Event{Kind: kind, FromMs: st.in.AtMs, UntilMs: st.in.AtMs, Model: model, Detail: detail, Source: st.in.Label.Source}
}

// mark returns the mark of the process that was read last.
func (s *source) mark() mark {
	return mark{
		Identity: s.Identity, CreatedMs: observed.EarliestCreatedMs(s.Created), ReadMs: s.ReadMs,
		Revision: s.Revision, Totals: totalsOf(s.Counters),
	}
}

// move notes that another server may answer from now on, as after a change of address.
func (s *source) move(clockMs int64) {
	s.Moves++
	s.MovedClockMs = clockMs
	s.SharedUntilMs = 0
	// That the old address was down says nothing of when the server at the new one started.
	s.FirstGoneMs, s.GoneMs = 0, 0
	s.Marks = slices.Clone(s.Marks)
	for i := range s.Marks {
		s.Marks[i].Released = true
	}
}

// shrink keeps only the totals of the last process, for when its series are of no more use.
func (s *source) shrink() {
	s.Counters = totalsOf(s.Counters)
	s.Histograms = nil
	s.Summed = true
}
