package stitch

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// doubt is the steps that are counted but may yet be withdrawn. While it is
// open, the target's rows from FromMs on are not final.
type doubt struct {
	FromMs int64 `json:"from_ms"`
	// UntilMs is the timestamp from which a reading settles it.
	UntilMs int64 `json:"until_ms"`
	// Before is the mark of the last reading before the steps.
	Before mark           `json:"before"`
	Steps  []doubtfulStep `json:"steps"`
	// HasOutlier says that one of the steps is an outlier.
	HasOutlier bool `json:"has_outlier,omitempty"`
	// RiseTokensPerSecond is the rate of the last step, or 0 if that was a fall.
	RiseTokensPerSecond float64 `json:"rise_tokens_per_second,omitempty"`
}

// A doubt ends an hour after its last restart or sudden jump, or at one of these
// limits. Six hours let eight replicas answer for half an hour each, and the first again.
const (
	longestDoubtMs   = 6 * hourMs
	maxDoubtfulSteps = 512
)

// doubtKind says why a step is, or may be, in doubt.
type doubtKind int

// The numbers are stored.
const (
	certain doubtKind = iota
	// doubtRestart is a restart that no start time confirms.
	doubtRestart
	// doubtIfOutlier is a rise with no identity.
	doubtIfOutlier
	// doubtIfHuge is a count from zero where no earlier process can still answer.
	doubtIfHuge
	// doubtBelowMark is a reading below what its own process has shown before.
	doubtBelowMark
)

// doubtfulStep is one reading that is in doubt.
type doubtfulStep struct {
	Kind doubtKind `json:"kind"`
	// MayBeSwitch marks a fall or an outlier for which no outage accounts.
	MayBeSwitch bool `json:"may_be_switch,omitempty"`
	// RowMs is the end of the rows that Counted went into, and Shown the counters after the step.
	RowMs   int64    `json:"row_ms"`
	Shown   mark     `json:"shown"`
	Counted []amount `json:"counted,omitempty"`
	// Withheld is a huge restart's count, which waits for the next reading.
	Withheld        []amount `json:"withheld,omitempty"`
	TokensPerSecond float64  `json:"tokens_per_second,omitempty"`
	// Events are pending until the step is settled.
	Events []store.Event `json:"events,omitempty"`
}

func (d *doubt) isOpen() bool { return len(d.Steps) > 0 }

func (d *doubt) markBefore(step int) mark {
	if step == 0 {
		return d.Before
	}
	return d.Steps[step-1].Shown
}

// regainedAfter reports whether a reading after a step has reached a mark again.
func (d *doubt) regainedAfter(step int, peak mark) bool {
	return slices.ContainsFunc(d.Steps[step+1:], func(later doubtfulStep) bool { return later.Shown.Totals.atOrAbove(peak.Totals) })
}

// settleOrDoubt makes the events of a step that has been counted, and either settles the
// step at once or adds it to the doubt. next is the baseline after it.
func (st *stepper) settleOrDoubt(d decision, next *baseline) {
	count := tokensIn(st.out.Intervals)
	lengthMs := st.in.AtMs - d.startMs
	step := doubtfulStep{Kind: d.doubt, RowMs: st.in.AtMs, TokensPerSecond: tokensPerSecond(count, lengthMs)}
	if st.in.Logged {
		step.Kind = certain
	}
	if d.verdict == Continued {
		st.countWithheld(step.TokensPerSecond)
	}

	countsFromZero := step.Kind == doubtRestart || step.Kind == doubtIfHuge
	if countsFromZero && st.isHuge(count, lengthMs) {
		step.Withheld = amountsOf(st.out.Intervals)
		st.out.Verdict = Switched
		st.out.Reason = "far more tokens than this server could have served since a restart"
	}
	switch st.out.Verdict {
	case Opened:
		step.Events = st.leaveOut(store.Opening, "")
	case Switched:
		step.Events = st.leaveOut(store.Switched, st.out.Reason)
	case Restarted:
		step.Events = []store.Event{st.newEvent(store.Restart, st.out.Intervals[0].Model, d.reason)}
	}
	if d.unannounced {
		step.Events = nil
		st.out.Reason = ""
	}

	isOutlier := st.isOutlier(count, lengthMs)
	isInDoubt := step.Kind == doubtRestart || step.Kind == doubtBelowMark || step.Withheld != nil ||
		step.Kind == doubtIfOutlier && (isOutlier || st.Doubt.isOpen())
	if isInDoubt {
		st.addToDoubt(step, next, isOutlier)
		return
	}
	st.out.Events = append(st.out.Events, step.Events...)
	if tokensIn(st.out.Intervals) > 0 && !d.late {
		st.learnRate(step.TokensPerSecond)
	}
}

// learnRate raises the busiest rate to that of a step that was never in doubt, but
// at most doubles it. The step may be a change to a replica whose counters lie
// close by, and one of those must not make all further ones look ordinary.
func (s *source) learnRate(tokensPerSecond float64) {
	const firstTokensPerSecond = 5
	limit := max(2*s.BusiestTokensPerSecond, firstTokensPerSecond)
	s.BusiestTokensPerSecond = max(s.BusiestTokensPerSecond, min(tokensPerSecond, limit))
}

func (st *stepper) addToDoubt(step doubtfulStep, next *baseline, isOutlier bool) {
	if !st.Doubt.isOpen() {
		st.Doubt = doubt{FromMs: max(st.ReadMs, st.UnlistedMs, st.in.FinalMs), UntilMs: st.in.AtMs + hourMs, Before: st.mark()}
	}
	d := &st.Doubt
	isRise := st.out.Verdict == Continued
	// Steady heavy work does not prolong the doubt, or a busy server's rows would never be final.
	isSudden := isOutlier && step.TokensPerSecond > outlierRateFactor*d.RiseTokensPerSecond
	if !isRise || isSudden && step.Kind == doubtIfOutlier {
		d.UntilMs = min(st.in.AtMs+hourMs, max(d.UntilMs, firstRowMs(d.Steps, st.in.AtMs)+longestDoubtMs))
	}
	d.HasOutlier = d.HasOutlier || isOutlier
	d.RiseTokensPerSecond = 0
	if isRise {
		d.RiseTokensPerSecond = step.TokensPerSecond
	}

	step.MayBeSwitch = st.GoneMs == 0 && (step.Kind == doubtRestart || isOutlier)
	step.Counted = amountsOf(st.out.Intervals)
	step.Shown = mark{Identity: next.Identity, ReadMs: st.in.AtMs, Revision: next.Revision, Totals: totalsOf(next.Counters)}
	if isIdle := isRise && len(step.Counted) == 0; !isIdle {
		d.Steps = append(slices.Clip(d.Steps), step)
	}
}

func firstRowMs(steps []doubtfulStep, otherwiseMs int64) int64 {
	if len(steps) == 0 {
		return otherwiseMs
	}
	return steps[0].RowMs
}

// countWithheld counts the huge restart of the last reading, if the interval
// after it keeps up a tenth of its rate: the server did restart into heavy work.
func (st *stepper) countWithheld(nextTokensPerSecond float64) {
	if !st.Doubt.isOpen() {
		return
	}
	last := len(st.Doubt.Steps) - 1
	step := st.Doubt.Steps[last]
	if step.Withheld == nil || step.RowMs != st.ReadMs || nextTokensPerSecond < step.TokensPerSecond/10 {
		return
	}
	st.out.Corrections = append(st.out.Corrections, correction{RowMs: step.RowMs, Added: step.Withheld})
	restart := st.newEvent(store.Restart, step.Events[0].Model, "it began again from zero, into heavy work")
	restart.FromMs, restart.UntilMs = step.RowMs, step.RowMs
	step.Events = []store.Event{restart}
	step.Counted = step.Withheld
	step.Withheld = nil
	st.Doubt.Steps = append(st.Doubt.Steps[:last:last], step)
}

// settleDoubtIfDue ends a doubt that this reading has not turned into a
// withdrawal, if its hour is over. A withheld restart first gets its next reading.
func (st *stepper) settleDoubtIfDue() {
	d := &st.Doubt
	if !d.isOpen() || st.in.AtMs < d.UntilMs && len(d.Steps) < maxDoubtfulSteps {
		return
	}
	last := d.Steps[len(d.Steps)-1]
	if last.Withheld != nil && last.RowMs == st.ReadMs && !st.fell(st.in.Reading) && st.Identity.Same(st.in.Reading.Identity) {
		return
	}
	// Only a doubt that has lasted its hour raises the busiest rate. One that is ended
	// early may hold a change of replica, whose rate would hide every later one.
	for _, step := range d.Steps {
		if len(step.Counted) > 0 {
			st.BusiestTokensPerSecond = max(st.BusiestTokensPerSecond, step.TokensPerSecond)
		}
	}
	st.settleDoubt()
}

func (st *stepper) settleDoubt() {
	st.out.Events = append(st.out.Events, st.settle()...)
}

// settle ends the doubt with its steps counted as they are, and returns their events.
func (s *source) settle() (events []store.Event) {
	for _, step := range s.Doubt.Steps {
		events = append(events, step.Events...)
	}
	s.Doubt = doubt{}
	return events
}
