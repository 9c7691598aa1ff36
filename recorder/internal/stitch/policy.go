package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/stalls"
	"github.com/tokrec/tokrec/store"
)

// policy is all in which a live and an imported history differ.
type policy interface {
	span(*store.Target) *store.Span
	// begin gives a tick its timestamp, extends the span to it, and looks for signs of a hang.
	begin(*History, *tick)
	// finish keeps in the target what a stitched tick says of it.
	finish(*History, *tick)
	// summarise writes the encoded state into the target, with what queries need of it.
	summarise(h *History, state []byte)
}

// live is the policy of ticks, whose times come from a clock that may be wrong, and which describe the present.
type live struct{}

func (live) span(t *store.Target) *store.Span { return &t.Live }

func (live) begin(h *History, t *tick) {
	if h.Book().DropLapsedLeases(t.AtMs) {
		t.result.Problems.Add(problem.New(problem.ProbeCounted).Since(h.Booking.FinalMs))
	}
	// Timestamps only go forward, even if the clock does not.
	lastMs := h.Target.Span().LastAttemptMs
	t.stampMs = max(t.AtMs, lastMs+1)
	t.booksLate = true
	t.importedUntilMs = h.Target.Imported.LastReadingMs
	if h.Target.Retired {
		// Its rows were final up to now, rounded up to a second as a query's window is.
		h.Booking.FinalMs = max(h.Booking.FinalMs, (t.stampMs/1000+1)*1000)
		t.stampMs = h.Booking.FinalMs + 1
		h.Batch.Events = append(h.Batch.Events, store.Event{Kind: store.Paused, FromMs: lastMs, UntilMs: h.Booking.FinalMs})
		h.Target.Retired = false
		h.TickMs = 0
	} else {
		h.noteGap(t)
	}
	if !t.Manual {
		h.Target.UsualGapMs = h.usualGapMs(t.MinIntervalMs)
	}
	if t.stampMs > h.closedUntilMs {
		h.Booking.FinalMs = max(h.Booking.FinalMs, h.closedUntilMs)
	}
	h.extendSpan(t.stampMs)
	h.Target.Stalls = stalls.Follow(h.Target.Stalls, t.Answers, t.HasReplicas, t.stampMs)
}

func (live) finish(h *History, t *tick) {
	h.Target.State = t.result.State
	h.Target.Detail = t.result.Detail
	h.Target.Replicas, h.Target.ReplicasUp = 0, 0
	if t.HasReplicas {
		h.Target.Replicas, h.Target.ReplicasUp = int(t.replicas), t.replicasUp
	}
	h.raiseLiveProblems(t)
}

func (live) summarise(h *History, state []byte) {
	t := h.Target
	t.Recorder = state
	t.Pending = h.pendingEvents()
	t.FinalMs = h.Booking.FinalMs
	var models []string
	for _, s := range h.Sources {
		if s.Timeline.ReadMs == 0 || s.Timeline.Unlisted && !s.Routed {
			continue
		}
		t.Engine = s.Counters.Engine
		t.RestartSign = s.Counters.RestartSign()
		if s.LacksCounters {
			t.RestartSign = ""
		}
		for _, model := range s.Models {
			models = plain.AppendNew(models, model)
		}
	}
	if models != nil {
		t.Models = models
	}
}

// imported is the policy of imports, whose observations keep their own times, and are all in the past.
type imported struct{}

func (imported) span(t *store.Target) *store.Span { return &t.Imported }

func (imported) begin(h *History, t *tick) {
	t.stampMs = t.AtMs
	t.booksLate = h.BookLateTokens
	if t.booksLate {
		h.Booking.FinalMs = max(h.Booking.FinalMs, h.closedUntilMs)
	}
	// A closed month keeps its coverage.
	if !h.isInClosedMonth(t) {
		h.noteGap(t)
		h.extendSpan(t.stampMs)
	}
	if h.Target.Live == (store.Span{}) {
		h.Target.Stalls = stalls.Follow(h.Target.Stalls, t.Answers, t.HasReplicas, t.stampMs)
	}
}

func (imported) finish(h *History, t *tick) {
	if at := slices.IndexFunc(t.result.Sources, func(r SourceResult) bool { return r.State == store.NoMetrics }); at >= 0 {
		t.result.Problems.Add(problem.New(problem.NoTokenCounters, t.result.Sources[at].Detail).Since(h.AttemptMs))
	}
	h.Target.Problems = problem.AddPast(h.Target.Problems, t.result.Problems, h.AttemptMs, t.stampMs)
}

func (imported) summarise(h *History, state []byte) {
	t := h.Target
	t.Importer = state
	if h.AttemptMs == 0 {
		return // its state was lost or never kept, and only an import makes it again
	}
	t.ImportedPending = h.pendingEvents()
	if t.Live == (store.Span{}) {
		t.UsualGapMs = h.usualGapMs(0)
		t.FinalMs = h.Booking.FinalMs
	}
}
