package stitch

import "slices"

// classifyByIdentity is for a reading that says which process gave it.
func (st *stepper) classifyByIdentity() decision {
	r := st.in.Reading
	isOwn := func(m *mark) bool { return !m.Released && m.isOf(r) }
	hasOwnMark := slices.ContainsFunc(st.Marks, func(m mark) bool { return isOwn(&m) })
	isLast := st.Identity.Same(r.Identity) && st.Engine == r.Engine

	if scopes := st.recreatedIn(r); isLast && len(scopes) > 0 {
		if !hasOwnMark && !st.Summed && st.areCreatedSinceLastReading(scopes) {
			if len(scopes) == len(r.Created) {
				st.keepMark()
			}
			return st.recreated(scopes)
		}
		isLast = false
	}
	if hasOwnMark {
		if at := highestAtOrBelow(st.Marks, totalsOf(r.Counters), isOwn); at >= 0 {
			return st.resume(at, isLast)
		}
	}
	st.settleDoubtIfDue()
	switch {
	case isLast && !st.fell(r):
		d := st.continued()
		if hasOwnMark && st.Doubt.isOpen() {
			d.doubt = doubtBelowMark
		}
		return d
	case isLast || hasOwnMark:
		return st.belowOwnMark()
	}
	return st.newProcess()
}

// keepMark remembers the process that was read last, since another has answered.
func (st *stepper) keepMark() {
	if st.Identity.Known() {
		st.Marks = withMark(st.Marks, st.mark())
	}
}

// resume goes on from a mark of the reading's own process. isLast says that the
// last reading was of that process too, and so was one of several stale answers.
func (st *stepper) resume(at int, isLast bool) decision {
	r := st.in.Reading
	from := st.Marks[at]
	shown := totalsOf(r.Counters)
	st.Marks = slices.DeleteFunc(slices.Clone(st.Marks), func(m mark) bool {
		return !m.Released && m.isOf(r) && shown.atOrAbove(m.Totals)
	})
	d := decision{verdict: Continued, from: from.baseline(), startMs: st.ReadMs, coveredFromMs: st.in.AtMs, late: true}

	if slices.ContainsFunc(st.Marks, func(m mark) bool { return !m.Released && m.isOf(r) }) {
		d.doubt = doubtBelowMark
	} else {
		st.withdrawStaleRises(r.Identity)
	}
	if !isLast {
		st.keepMark()
		st.noteSeveralProcesses(from.ReadMs)
		st.withdrawRestarts()
	}
	st.settleDoubtIfDue()
	return d
}

// belowOwnMark is for counters that are lower than their process has shown
// before. One such answer is refused. After two in a row counting goes on from
// there, in doubt, since the process may really have lost its counters.
func (st *stepper) belowOwnMark() decision {
	if !st.Stale {
		st.Stale = true
		return decision{reason: "counters fell although the process is the same, as from a cache; " +
			"nothing is lost if the next answer is fresh"}
	}
	st.keepMark()
	d := st.switched("counters stayed below the last reading in the same process")
	d.doubt = doubtBelowMark
	return d
}

// newProcess is for an identity that has no mark to go on from.
func (st *stepper) newProcess() decision {
	r := st.in.Reading
	wasSeen := st.hasMarkOf(r.Identity) || st.Identity.Same(r.Identity) && st.Engine == r.Engine
	hasStartTime := r.Identity.StartedMs != 0
	isNew := !hasStartTime || st.startedLately(st.ReadClockMs)
	st.keepMark()
	switch {
	case wasSeen:
		return st.switched("an earlier process answers again")
	case !isNew:
		return st.switched("this process was running before the last reading")
	case !hasStartTime && (st.isShared(st.in.AtMs) || st.balancerIsBack()):
		st.noteSeveralProcesses(st.ReadMs)
		return st.switched("another of several processes answers")
	}
	d := st.fromZero(Restarted, "the process changed")
	if r.Engine != st.Engine {
		d.reason = "another engine answers"
	}
	switch {
	case hasStartTime:
	case st.UnlistedMs > st.ReadMs:
		d.doubt = doubtIfHuge // the answers in between showed that the last process had gone
	default:
		d.doubt = doubtRestart
	}
	return d
}
