package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// withdrawStaleRises takes back what a process was counted for while its
// answers were below its own mark. It has now regained that mark, so they were stale.
func (st *stepper) withdrawStaleRises(identity observed.Identity) {
	st.withdrawSteps(func(step doubtfulStep) bool { return step.Kind == doubtBelowMark && step.Shown.Identity.Same(identity) })
}

// withdrawRestarts takes back the doubtful restarts, because an earlier process
// has answered again: they were the first readings of its neighbours.
func (st *stepper) withdrawRestarts() {
	fromMs := st.Doubt.FromMs
	withdrawn := st.withdrawSteps(func(step doubtfulStep) bool { return step.Kind == doubtRestart })
	for _, step := range withdrawn {
		st.announceWithdrawal(step.RowMs, slices.Concat(step.Counted, step.Withheld))
	}
	if len(withdrawn) > 0 {
		st.addUncovered(TimeRange{fromMs, st.AttemptMs}, st.in.Label)
	}
}

// withdrawSteps takes the chosen steps out of the doubt and out of their rows.
func (st *stepper) withdrawSteps(isChosen func(doubtfulStep) bool) (withdrawn []doubtfulStep) {
	var kept []doubtfulStep
	for _, step := range st.Doubt.Steps {
		if isChosen(step) {
			withdrawn = append(withdrawn, step)
			st.out.Corrections = append(st.out.Corrections, correction{RowMs: step.RowMs, Removed: step.Counted})
		} else {
			kept = append(kept, step)
		}
	}
	st.Doubt.Steps = kept
	if kept == nil {
		st.Doubt = doubt{}
	}
	return withdrawn
}

// withdrawAsSeveral stitches the doubtful readings again, as those of several
// processes with no identity, and corrects their rows.
func (st *stepper) withdrawAsSeveral() {
	d := st.Doubt
	if !d.isOpen() {
		d = doubt{FromMs: st.ReadMs, Before: st.mark()}
	}
	st.Doubt = doubt{}
	st.noteSeveralProcesses(d.FromMs)
	st.advanceMarks(d.Before)
	var leftOut []amount
	for _, step := range d.Steps {
		var recounted []amount
		if from := st.advanceMarks(step.Shown); from != nil {
			recounted = st.riseBetween(*from, step.Shown)
		} else {
			leftOut = slices.Concat(leftOut, step.Counted, step.Withheld)
		}
		st.out.Corrections = append(st.out.Corrections, correction{RowMs: step.RowMs, Removed: step.Counted, Added: recounted})
	}
	st.announceWithdrawal(firstRowMs(d.Steps, st.in.AtMs), leftOut)
	st.addUncovered(TimeRange{d.FromMs, st.AttemptMs}, st.in.Label)
}

// riseBetween returns what one process has served between two of its marks.
func (st *stepper) riseBetween(from, to mark) []amount {
	r := &observed.Reading{Revision: to.Revision, PromptIncludesCached: st.PromptIncludesCached, Models: to.Totals.models(), Counters: to.Totals}
	base := from.baseline()
	_, intervals := base.count(r)
	for i := range intervals {
		intervals[i].Model = st.modelName(r.Models[i].Label, st.baseline.Name)
		markEstimated(&intervals[i])
	}
	return amountsOf(intervals)
}

// announceWithdrawal adds the event that says which tokens were taken back.
func (st *stepper) announceWithdrawal(atMs int64, amounts []amount) {
	event := st.newEvent(store.Switched, st.Models[0], severalProcessesReason)
	event.FromMs, event.UntilMs = atMs, atMs
	event.Shared = true
	var sum store.Interval
	for _, a := range amounts {
		sum.Add(a.Field, a.Value)
	}
	event.PromptTokens = promptTokens(&sum)
	event.CachedTokens = sum.Get(store.CachedTokens)
	event.GenerationTokens = sum.Value(store.GenerationTokens)
	event.Requests = sum.Get(store.Requests)
	st.out.Events = append(st.out.Events, event)
}
