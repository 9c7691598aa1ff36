package stitch

import "slices"

// classifyByCounters is for a reading with no identity. A fall is taken for a
// restart and a jump for real traffic, until a later reading shows otherwise.
func (st *stepper) classifyByCounters() decision {
	r := st.in.Reading
	scopes := st.recreatedIn(r)
	last := st.baseline
	if len(scopes) > 0 {
		last = st.without(scopes)
	}
	reason := last.restartEvidence(r)
	fell := reason != ""

	if !st.isShared(st.in.AtMs) && (fell && st.balancerIsBack() || st.earlierProcessLives(fell)) {
		st.withdrawAsSeveral()
	}
	if st.isShared(st.in.AtMs) {
		return st.classifyAmongSeveral(fell)
	}
	st.settleDoubtIfDue()
	switch {
	case fell:
		d := st.fromZero(Restarted, reason)
		d.doubt = doubtRestart
		return d
	case len(scopes) > 0 && st.areCreatedSinceLastReading(scopes):
		return st.recreated(scopes)
	case len(scopes) > 0:
		return st.switched("these counters existed before the last reading")
	}
	d := st.continued()
	d.doubt = doubtIfOutlier
	return d
}

// balancerIsBack reports whether what looks like a restart is a change of replica after all: several
// processes answered here lately, and the counters are too high for a restart.
func (st *stepper) balancerIsBack() bool {
	wasSharedLately := st.in.AtMs < st.SharedUntilMs+longestDoubtMs
	return wasSharedLately && st.GoneMs == 0 && st.exceeds(totalsOf(st.in.Reading.Counters).tokens(), st.in.AtMs-st.ReadMs, 0, ordinaryRateFactor)
}

// earlierProcessLives reports whether the reading shows that a process from
// before one of the doubtful steps still runs.
func (st *stepper) earlierProcessLives(fell bool) bool {
	if !st.Doubt.isOpen() || st.in.AtMs > st.Doubt.UntilMs+hourMs {
		return false
	}
	shown := totalsOf(st.in.Reading.Counters)
	last := totalsOf(st.Counters)
	stepTokens := shown.tokens()
	if !fell {
		stepTokens -= last.tokens()
	}
	lengthMs := st.in.AtMs - st.ReadMs
	// A batch job passes an old mark by chance, with a step like the one before it.
	rate := tokensPerSecond(stepTokens, lengthMs)
	keepsPace := !fell && rate > st.Doubt.RiseTokensPerSecond/2 && rate < st.Doubt.RiseTokensPerSecond*2
	followsOutlier := !keepsPace && (st.Doubt.HasOutlier || st.isOutlier(stepTokens, lengthMs))

	const minRegains = 3
	regains := 0
	for i, step := range st.Doubt.Steps {
		earlier := st.Doubt.markBefore(i)
		if !step.MayBeSwitch || earlier.Totals.tokens() == 0 {
			continue
		}
		// The last process explains as well any reading that is above both it and the mark.
		isAboveMark := shown.atOrAbove(earlier.Totals) && (fell || !last.atOrAbove(earlier.Totals))
		rise := shown.tokens() - earlier.Totals.tokens()
		// The second test is for a busy server whose rate is not known yet.
		isOrdinary := !st.isOutlier(rise, st.in.AtMs-earlier.ReadMs) || fell && rise < stepTokens/10
		if isAboveMark && (shown.equal(earlier.Totals) || isOrdinary && followsOutlier || step.wasSlightFall(shown)) {
			return true
		}
		if step.Kind == doubtRestart && (isAboveMark || st.Doubt.regainedAfter(i, earlier)) {
			regains++
		}
	}
	return regains >= minRegains
}

// wasSlightFall reports whether a restart that showed many tokens has been followed by few, up to
// the totals shown now. If those are above the old mark too, the counters only dipped, as an old answer's do.
func (step *doubtfulStep) wasSlightFall(shown totals) bool {
	restartTokens := step.Shown.Totals.tokens()
	return step.Kind == doubtRestart && restartTokens > outlierTokens && shown.tokens()-restartTokens < restartTokens/4
}

// isShared reports whether several processes are taken to answer at this source.
func (s *source) isShared(atMs int64) bool { return atMs < s.SharedUntilMs }

// noteSeveralProcesses notes that several processes have answered since fromMs. That is held
// for an hour from the last sign of it, so that a healthy server is counted again.
func (st *stepper) noteSeveralProcesses(fromMs int64) {
	if !st.isShared(st.in.AtMs) {
		st.out.SharedFromMs = fromMs
	}
	st.SharedUntilMs = st.in.AtMs + hourMs
}

// classifyAmongSeveral counts the reading from the mark that it most likely continues.
func (st *stepper) classifyAmongSeveral(fell bool) decision {
	if fell {
		st.noteSeveralProcesses(st.ReadMs)
	}
	r := st.in.Reading
	from := st.advanceMarks(mark{ReadMs: st.in.AtMs, Revision: r.Revision, Totals: totalsOf(r.Counters)})
	if from == nil {
		d := st.switched(severalProcessesReason)
		d.unannounced = true
		return d
	}
	return decision{verdict: Continued, from: from.baseline(), startMs: st.ReadMs, coveredFromMs: st.in.AtMs, late: true}
}

const severalProcessesReason = "several processes answer at this address"

// advanceMarks puts a reading's mark in the place of the highest mark at or
// below it, and returns that one. If there is none within an ordinary step, the
// reading is of a further process: its mark is added, and the result is nil.
func (s *source) advanceMarks(shown mark) *mark {
	isEligible := func(m *mark) bool {
		isRecent := shown.ReadMs-m.ReadMs <= longestDoubtMs
		// From a mark whose answer lacked a series, that series would count from zero.
		isWhole := m.Totals.tokens() == 0 || m.Totals.hasSeriesOf(shown.Totals)
		return isRecent && isWhole && !m.Released && !m.Identity.Known()
	}
	at := highestAtOrBelow(s.Marks, shown.Totals, isEligible)
	if at < 0 {
		s.Marks = withMark(s.Marks, shown)
		return nil
	}
	from := s.Marks[at]
	alwaysOrdinaryTokens := int64(outlierTokens)
	if s.BusiestTokensPerSecond > 0 {
		alwaysOrdinaryTokens /= 10
	}
	if s.exceeds(shown.Totals.tokens()-from.Totals.tokens(), shown.ReadMs-from.ReadMs, alwaysOrdinaryTokens, ordinaryRateFactor) {
		s.Marks = withMark(s.Marks, shown)
		return nil
	}
	others := slices.Concat(s.Marks[:at], s.Marks[at+1:])
	s.Marks = withMark(others, shown)
	return &from
}

// ordinaryRateFactor is how many times the busiest rate one of several processes
// is believed to serve. It is far below an outlier's, so that the gap between two
// replicas does not pass for the work of one that has not answered for hours.
const ordinaryRateFactor = 2

// The least tokens of an outlier and of a huge restart, and how many times the busiest rate each exceeds.
const (
	outlierTokens     = 100_000
	outlierRateFactor = 10
	hugeTokens        = 10_000_000
	hugeRateFactor    = 100
)

func (s *source) isOutlier(tokens, lengthMs int64) bool {
	return s.exceeds(tokens, lengthMs, outlierTokens, outlierRateFactor)
}

func (s *source) isHuge(tokens, lengthMs int64) bool {
	return s.exceeds(tokens, lengthMs, hugeTokens, hugeRateFactor)
}

func (s *source) exceeds(tokens, lengthMs, leastTokens int64, rateFactor float64) bool {
	return tokens > leastTokens && tokensPerSecond(tokens, lengthMs) > rateFactor*s.BusiestTokensPerSecond
}

// tokensPerSecond is taken over a minute at least, so that two quick readings set no record.
func tokensPerSecond(tokens, lengthMs int64) float64 {
	return float64(tokens) / max(float64(lengthMs)/1000, 60)
}
