package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// tick holds an observation while it is stitched.
type tick struct {
	Observation
	// stampMs is the observation's timestamp. Observation.AtMs stays the clock's time.
	stampMs int64
	// booksLate says that the tokens of a closed month go to the first row after it.
	booksLate bool
	// importedUntilMs is the last imported reading before a live history, or 0.
	importedUntilMs int64
	// parts are the sources' intervals, which are added up into rows.
	parts  []book.Part
	events []store.Event
	// sourcesByModel counts the named sources that serve each model, and replicas the listed addresses.
	sourcesByModel map[string]int64
	replicas       int64
	// replicasBefore counts those of the last observation, which shared the time since.
	replicasBefore int64
	replicasUp     int
	hasReading     bool
	hasNewMark     bool
	// needsLog says that a reading's counters omit tokens that a log would show.
	needsLog bool
	// hasNewEngine says that a source was another engine at its last reading.
	hasNewEngine bool
	// lacksCounters says that the reading is of an engine that has none.
	lacksCounters bool
	// expectsLog says that usage will come from the log, unless the counters contradict it.
	expectsLog bool
	usage      logged.Usage
	result     TickResult
}

// Record stitches one observation.
func (h *History) Record(o Observation) TickResult {
	t := &tick{Observation: o, parts: h.spareParts[:0]}
	h.policy.begin(h, t)
	t.result.AtMs = t.stampMs
	t.expectsLog = h.LogAccount.Accepts(t.Logged)
	h.followAddresses(t)
	for _, answer := range t.Answers {
		h.stitchAnswer(t, answer)
	}
	h.describeTarget(t)
	h.chooseUsage(t)
	h.book(t)
	h.raiseProblems(t)
	h.policy.finish(h, t)
	h.advanceFinal(t)
	h.forgetOldSources(t)
	h.AttemptMs = t.stampMs
	h.spareParts = t.parts
	return t.result
}

func (h *History) extendSpan(stampMs int64) {
	span := h.span()
	span.FirstAttemptMs = cmp.Or(span.FirstAttemptMs, stampMs)
	span.LastAttemptMs = stampMs
}

// isInClosedMonth reports whether a tick's tokens have to wait for a later row.
func (h *History) isInClosedMonth(t *tick) bool { return t.booksLate && t.stampMs <= h.Booking.FinalMs }

// noteGap records an overdue tick, and learns the usual gap.
func (h *History) noteGap(t *tick) {
	const gapsKept = 9
	lastMs := h.span().LastAttemptMs
	gapMs := t.stampMs - lastMs
	// Nearly every gap is too short to need the usual one worked out.
	if len(h.GapsMs) > 0 && store.Overdue(gapMs, 0) && store.Overdue(gapMs, h.usualGapMs(t.MinIntervalMs)) {
		h.Batch.Events = append(h.Batch.Events, store.Event{Kind: store.Gap, FromMs: lastMs, UntilMs: t.stampMs})
	}
	if t.Manual {
		return
	}
	if h.TickMs != 0 {
		h.GapsMs = append(h.GapsMs[max(0, len(h.GapsMs)-gapsKept+1):], t.stampMs-h.TickMs)
	}
	h.TickMs = t.stampMs
}

// usualGapMs returns the median of the latest gaps between ticks, or leastMs if that is more.
func (h *History) usualGapMs(leastMs int64) int64 {
	if len(h.GapsMs) == 0 {
		return leastMs
	}
	gapsMs := slices.Sorted(slices.Values(h.GapsMs))
	return max(gapsMs[(len(gapsMs)-1)/2], leastMs)
}

// describeTarget works out the target's own status from those of its answers.
func (h *History) describeTarget(t *tick) {
	t.result.Status = observed.Status{State: store.Down, Detail: "no replica is listed; check the list, or start one"}
	for i, answer := range t.Answers {
		if isSuperseded(t.Answers, i) {
			continue
		}
		status := t.statusOf(answer)
		if status.State == store.Up {
			t.replicasUp++
			t.result.Status = status
		} else if t.replicasUp == 0 {
			if t.HasReplicas {
				status.Detail = answer.Address + ": " + status.Detail
			}
			t.result.Status = status
		}
	}
	if !h.Batch.Imported && h.FirstReadingMs == 0 && showsOnlyPrefill(t.Answers) {
		t.result.Status = observed.Status{State: store.NoMetrics, NeedsPerson: true,
			Detail: "it shows only prefill workers, and requests are counted at the decode workers; record those"}
	}
	if !t.hasReading {
		h.Batch.Attempts = append(h.Batch.Attempts, store.Attempt{AtMs: t.stampMs, State: t.result.State})
	}
}

// showsOnlyPrefill reports whether every answer is whole and yet has no source, since prefill workers are none.
func showsOnlyPrefill(answers []observed.Answer) bool {
	return len(answers) > 0 && !slices.ContainsFunc(answers, func(a observed.Answer) bool { return a.State != store.Up || a.Router || len(a.Sources) > 0 })
}

// isSuperseded reports whether the next answer is of the same address.
func isSuperseded(answers []observed.Answer, at int) bool {
	return at+1 < len(answers) && answers[at+1].Address == answers[at].Address
}

// statusOf returns an answer's status, or that of its sources if the readings of all were refused.
func (t *tick) statusOf(answer observed.Answer) observed.Status {
	status := answer.Status
	if answer.State != store.Up || answer.Router {
		return status
	}
	for _, result := range t.result.Sources {
		if result.Address != answer.Address {
			continue
		}
		if result.State == store.Up {
			return answer.Status
		}
		status = result.Status
	}
	return status
}

// book puts the tick's usage and events into the batch.
func (h *History) book(t *tick) {
	if t.hasNewMark {
		t.events = append(t.events, h.Processes.Trim(t.stampMs)...)
	}
	if h.isInClosedMonth(t) {
		for _, s := range h.Sources {
			t.events = append(t.events, s.Counters.Settle()...)
		}
		if h.Book().AppendLater(t.parts, t.events) {
			t.result.Problems.Raise(problem.LateTokens)
		}
		return
	}
	if t.hasReading {
		h.span().LastReadingMs = t.stampMs
		h.FirstReadingMs = cmp.Or(h.FirstReadingMs, t.stampMs)
	}
	for i := range t.parts {
		t.parts[i].HasSiblings = t.replicas > 1 || t.sourcesByModel[t.parts[i].Model] > 1
	}
	h.Book().Append(t.stampMs, t.parts, t.events)
}
