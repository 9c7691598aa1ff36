package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// tick holds an observation while it is stitched.
type tick struct {
	Observation
	// stampMs is the observation's timestamp. Observation.AtMs stays the clock's time.
	stampMs int64
	// parts are the sources' intervals, which are added up into rows.
	parts  []part
	events []store.Event
	// corrections change rows of this and earlier ticks.
	corrections []correction
	// sourcesByModel counts the named sources that serve each model, and replicas the listed addresses.
	sourcesByModel map[string]int64
	replicas       int64
	// replicasBefore counts those of the last observation, which shared the time since.
	replicasBefore int64
	hasReading     bool
	// needsLog says that a reading's counters omit tokens that a log would show.
	needsLog bool
	// hasNewEngine says that a source was another engine at its last reading.
	hasNewEngine bool
	// lacksCounters says that the reading is of an engine that has none.
	lacksCounters bool
	// expectsLog says that usage will come from the log, unless the counters contradict it.
	expectsLog bool
	usage      logged.Usage
	// sharedFromMs, unless 0, is when several processes began to answer, as this tick has shown.
	sharedFromMs int64
	result       TickResult
}

// part is one source's interval for one model.
type part struct {
	store.Interval
	source *source
	// isNewProcess says that the interval is the first of its process.
	isNewProcess bool
}

// Record stitches one observation.
func (h *History) Record(o Observation) TickResult {
	t := &tick{Observation: o, parts: h.spareParts[:0]}
	h.beginTick(t)
	t.expectsLog = h.LogAccount.Accepts(t.Logged)
	h.followAddresses(t)
	for _, answer := range t.Answers {
		h.stitchAnswer(t, answer)
	}
	h.describeTarget(t)
	h.chooseUsage(t)
	h.book(t)
	h.raiseProblems(t)
	h.noteHungSources(t)
	h.advanceFinal(t)
	h.forgetOldSources(t)
	h.AttemptMs = t.stampMs
	h.AttemptClockMs = t.AtMs
	h.spareParts = t.parts
	return t.result
}

// beginTick gives the observation its timestamp, and extends the target's span to it.
func (h *History) beginTick(t *tick) {
	t.stampMs = t.AtMs
	if !h.Batch.Imported {
		h.dropLapsedLeases(t.AtMs)
		// Timestamps only go forward, even if the clock does not.
		t.stampMs = max(t.AtMs, h.Target.Span().LastAttemptMs+1)
	}
	wasRetired := h.Target.Retired && !h.Batch.Imported
	if wasRetired {
		h.resume(t)
	}
	t.result.AtMs = t.stampMs
	if h.BookLateTokens || !h.Batch.Imported && t.stampMs > h.closedUntilMs {
		h.FinalMs = max(h.FinalMs, h.closedUntilMs)
	}
	if h.BookLateTokens && t.stampMs <= h.FinalMs {
		return // a closed month keeps its coverage
	}
	if !wasRetired {
		h.noteGap(t)
	}
	span := h.span()
	span.FirstAttemptMs = cmp.Or(span.FirstAttemptMs, t.stampMs)
	span.LastAttemptMs = t.stampMs
}

// resume takes a retired target up again. Its rows were final up to now, rounded
// up to a second as a query's window is, so all that follows is booked after that.
func (h *History) resume(t *tick) {
	h.FinalMs = max(h.FinalMs, (t.stampMs/1000+1)*1000)
	t.stampMs = h.FinalMs + 1
	h.Batch.Events = append(h.Batch.Events, store.Event{Kind: store.Paused, FromMs: h.Target.Span().LastAttemptMs, UntilMs: h.FinalMs})
	h.Target.Retired = false
	h.TickMs = 0
}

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
	if !h.Batch.Imported {
		h.Target.UsualGapMs = h.usualGapMs(t.MinIntervalMs)
	}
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
	var up int
	for i, answer := range t.Answers {
		if isSuperseded(t.Answers, i) {
			continue
		}
		status := h.statusOf(t, answer)
		if status.State == store.Up {
			up++
			t.result.Status = status
		} else if up == 0 {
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
	if !h.Batch.Imported {
		h.Target.State = t.result.State
		h.Target.Detail = t.result.Detail
		h.Target.Replicas, h.Target.ReplicasUp = 0, 0
		if t.HasReplicas {
			h.Target.Replicas, h.Target.ReplicasUp = int(t.replicas), up
		}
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
func (h *History) statusOf(t *tick, answer observed.Answer) observed.Status {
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
