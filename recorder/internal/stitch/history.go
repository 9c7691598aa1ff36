package stitch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// History stitches the attempts of one target. Load it, record, then save it.
type History struct {
	Target *store.Target
	// DefaultModel is for series that nothing names.
	DefaultModel string
	// Batch collects what is to be stored.
	Batch store.Batch
	State
}

// State is what is kept of a target between ticks.
type State struct {
	// Server is the process at the target's address, and Routed those behind it if it is a router.
	Server   Process   `json:"server"`
	Routed   []Process `json:"routed,omitempty"`
	IsRouter bool      `json:"is_router,omitempty"`
	// GapsMs are the latest gaps between ticks, and TickMs the last one's stamp.
	GapsMs []int64 `json:"gaps_ms,omitempty"`
	TickMs int64   `json:"tick_ms,omitempty"`
	// Log is where the server's log was left. Stitching does not look inside.
	Log       json.RawMessage `json:"log,omitempty"`
	LastHints Hints           `json:"hints,omitzero"`
	// Warned names what the last tick warned of, so that cron hears of it once.
	Warned []string `json:"warned,omitempty"`
	// ProbedAddress is the replica that a tick probed last. Stitching does not look at it.
	ProbedAddress string `json:"probed_address,omitempty"`
}

// legacyObservation is one try at reading a target.
type legacyObservation struct {
	// legacyScrape's time is the clock's. For a router that answers it is Up, with no reading.
	legacyScrape
	// Models are a router's; those that it does not list are taken as unloaded.
	Models []RoutedAttempt
	// Extra marks an attempt that is no tick, and so says nothing of the schedule.
	Extra bool
	// MinIntervalMs is the least time between readings that the target allows.
	MinIntervalMs int64
}

// RoutedAttempt is one try at reading a model behind a router.
type RoutedAttempt struct {
	Model string
	legacyScrape
}

// legacyOutcome is what an observation came to: the target's own result, then those of a router's models.
type legacyOutcome struct {
	AtMs int64
	Result
	Models []RoutedResult
}

// RoutedResult is the result of one model behind a router.
type RoutedResult struct {
	Model string
	Result
}

// Load returns the live history of a stored target.
func Load(_ *store.Tx, t *store.Target) (*History, error) {
	h := &History{Target: t, DefaultModel: t.Name}
	if len(t.Recorder) == 0 {
		// If a salvage lost the counters, the time until the next reading is not covered.
		h.Server.AttemptMs = t.Live.LastAttemptMs
		return h, nil
	}
	if err := json.Unmarshal(t.Recorder, &h.State); err != nil {
		return nil, fmt.Errorf("cannot decode the recording state of %s: %w; run `tokrec db check`", t.Name, err)
	}
	return h, nil
}

// Save stores a live history's batch and state. If the transaction fails, it may be tried in another.
func (h *History) Save(tx *store.Tx) (err error) {
	h.summarise()
	if h.Target.Recorder, err = json.Marshal(h.State); err != nil {
		return err
	}
	target := *h.Target
	return tx.Save(&target, h.Batch)
}

func (h *History) span() *store.Span {
	if h.Batch.Imported {
		return &h.Target.Imported
	}
	return &h.Target.Live
}

// Record stitches one observation. By rule 9 its stamp is after the last one.
func (h *History) record(o legacyObservation) legacyOutcome {
	span := h.span()
	if o.ClockMs = o.AtMs; !h.Batch.Imported {
		for _, p := range h.processes() {
			p.dropLapsedLeases(o.AtMs)
		}
		o.AtMs = max(o.AtMs, h.Target.Span().LastAttemptMs+1)
		h.Target.Retired = false
		if h.Target.Imported.LastReadingMs > h.Server.GoneMs {
			h.Server.expectOpening() // imported lines hold what it has served since
		}
	}
	h.noteGap(o)
	span.FirstAttemptMs, span.LastAttemptMs = cmp.Or(span.FirstAttemptMs, o.AtMs), o.AtMs

	outcome := legacyOutcome{AtMs: o.AtMs}
	if o.State == store.Up && o.Reading == nil {
		outcome.Result, outcome.Models = h.recordRouter(o)
	} else {
		outcome.Result = h.step(&h.Server, o.legacyScrape)
		h.followServer(o.AtMs, outcome.State)
	}
	if outcome.Verdict == NoReading {
		h.Batch.Attempts = append(h.Batch.Attempts, store.Attempt{AtMs: o.AtMs, State: outcome.State})
	}
	if !h.Batch.Imported {
		h.Target.State, h.Target.Detail = outcome.State, outcome.Detail
	}
	return outcome
}

func (h *History) step(p *Process, a legacyScrape) (result Result) {
	*p, result = p.Step(h.DefaultModel, a)
	h.add(result.Intervals)
	h.Batch.Events = append(h.Batch.Events, result.Events...)
	if result.Verdict != NoReading {
		h.span().LastReadingMs = a.AtMs
		h.Target.Rounded = h.Target.Rounded || a.Reading.Rounded
	}
	return result
}

func (h *History) add(intervals []store.Interval) {
	if span := h.span(); len(intervals) > 0 {
		// After `db forget`, an interval can begin before what is left of the span.
		startMs := intervals[0].StartMs
		span.FirstCountedMs, span.FirstAttemptMs = cmp.Or(span.FirstCountedMs, startMs), min(span.FirstAttemptMs, startMs)
	}
	h.Batch.Intervals = append(h.Batch.Intervals, intervals...)
}

// noteGap records an overdue tick and learns the usual gap.
func (h *History) noteGap(o legacyObservation) {
	const gapsKept = 9
	lastMs := h.span().LastAttemptMs
	// Nearly every gap is too short to need the usual one worked out.
	if gapMs := o.AtMs - lastMs; len(h.GapsMs) > 0 && store.Overdue(gapMs, 0) && store.Overdue(gapMs, h.usualGapMs(o.MinIntervalMs)) {
		h.Batch.Events = append(h.Batch.Events, store.Event{Kind: store.Gap, FromMs: lastMs, UntilMs: o.AtMs})
	}
	if o.Extra {
		return
	}
	if h.TickMs != 0 {
		h.GapsMs = append(h.GapsMs[max(0, len(h.GapsMs)-gapsKept+1):], o.AtMs-h.TickMs)
	}
	h.TickMs = o.AtMs
	if !h.Batch.Imported {
		h.Target.UsualGapMs = h.usualGapMs(o.MinIntervalMs)
	}
}

func (h *History) usualGapMs(leastMs int64) int64 {
	var buffer [16]int64
	gapsMs := append(buffer[:0], h.GapsMs...)
	if len(gapsMs) == 0 {
		return leastMs
	}
	slices.Sort(gapsMs)
	return max(gapsMs[(len(gapsMs)-1)/2], leastMs)
}

func (h *History) processes() []*Process {
	processes := make([]*Process, 1, 1+len(h.Routed))
	processes[0] = &h.Server
	for i := range h.Routed {
		processes = append(processes, &h.Routed[i])
	}
	return processes
}

// SaveImported stores the rest of an imported history, to which no attempt will be added.
func (h *History) SaveImported(tx *store.Tx) error {
	if h.Target.Live == (store.Span{}) {
		h.Target.UsualGapMs = h.usualGapMs(0)
	}
	h.Batch.Events = append(h.Batch.Events, h.pending()...)
	return tx.Save(h.Target, h.Batch)
}

// pending returns the events that the next attempt may still change.
func (h *History) pending() (events []store.Event) {
	for _, p := range h.processes() {
		if p.Run.Kind != "" {
			events = append(events, p.Run)
		}
		events = append(events, p.holesBefore(p.AttemptMs)...)
	}
	return events
}

// summarise writes into the target what queries need of the state.
func (h *History) summarise() {
	t := h.Target
	t.Pending, t.Settled = h.pending(), nil
	var models []string
	for _, p := range h.processes() {
		t.Settled = append(t.Settled, store.Settled{Model: p.Routed, UntilMs: p.settledMs()})
		if p.Engine == "" || h.IsRouter != (p.Routed != "") {
			continue
		}
		t.Engine, t.RestartSign = p.Engine, p.Identity.sign()
		models = append(models, p.Models...)
	}
	if models != nil {
		t.Models = models
	}
}

func (p *Process) settledMs() int64 {
	if len(p.Held) > 0 {
		return p.Held[0].StartMs
	}
	return max(p.ReadMs, p.VacantMs)
}

func (i Identity) sign() string {
	switch {
	case i.StartedMs != 0:
		return store.ByStartTime
	case i.Token != "":
		return store.ByHeader
	}
	return store.ByCounters
}

// Readdress is for a target whose address changed. That the old one was down
// says nothing of when the server at the new one started.
func (h *History) Readdress() {
	h.Server.Mixed = h.Server.ReadMs != 0
	h.Server.expectOpening()
}

// Retire ends the target's span, with nothing held back for a probe that was killed.
func (h *History) Retire() {
	for _, p := range h.processes() {
		p.Leases = nil
		h.add(p.release())
	}
	h.Target.Retired = true
}

// Retime moves every stamp in the state, as store.Tx.Rewind has moved those of the history.
func (h *History) Retime(move func(int64) int64) {
	h.TickMs, h.GapsMs = move(h.TickMs), nil
	for _, p := range h.processes() {
		stamps := []*int64{&p.ReadMs, &p.AttemptMs, &p.FirstGoneMs, &p.GoneMs, &p.VacantMs, &p.Run.FromMs, &p.Run.UntilMs}
		for i := range p.Holes {
			stamps = append(stamps, &p.Holes[i].FromMs, &p.Holes[i].UntilMs)
		}
		for i := range p.Held {
			stamps = append(stamps, &p.Held[i].StartMs, &p.Held[i].EndMs)
		}
		for _, stamp := range stamps {
			*stamp = move(*stamp)
		}
	}
}
