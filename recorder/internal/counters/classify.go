package counters

import (
	"time"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
)

const (
	hourMs = int64(time.Hour / time.Millisecond)
	// clockSlackMs is how far a server's clock may be behind the recorder's.
	clockSlackMs = int64(10 * time.Minute / time.Millisecond)
)

// How many low answers in a row are believed. Under one identity only a
// cache explains them well; with none, a restart explains them too.
const (
	lowAnswersWithIdentity    = 3
	lowAnswersWithoutIdentity = 2
)

// classify decides which process gave the reading, and so what it is counted against.
func (st *stepper) classify() decision {
	r := st.Reading
	switch {
	case st.HasSeveral() && !r.Identity.Known():
		return st.classifyAmongSeveral()
	case st.Past.ReadMs == 0 && st.Past.UnlistedMs == 0:
		return st.classifyFirst()
	case st.Past.ReadMs == 0:
		return st.classifyNewcomer()
	case r.LacksCounters && r.Engine == st.Engine:
		return st.continued()
	case r.Identity.Known() && (st.Identity.Known() || st.Moved || r.Identity.StartedMs > st.lastClockMs() || st.Known != processes.New):
		return st.classifyByIdentity()
	case st.Moved || st.Known == processes.MayBeCounted:
		return st.resumedOrSwitched(movedReason)
	case st.Known == processes.Successor, st.Known == processes.Elsewhere && st.signOfRestart(r) != "":
		return st.resumed() // the new process has been read under another job meanwhile
	}
	return st.classifyByCounters()
}

const (
	movedReason   = "the address changed, and this may be another server"
	severalReason = "several processes answer at this address"
)

// classifyAmongSeveral counts nothing, since there is no telling which of them gave the reading.
func (st *stepper) classifyAmongSeveral() decision {
	if st.wasRead() && st.signOfRestart(st.Reading) != "" {
		st.noteSeveral()
	}
	return st.switched(severalReason)
}

// classifyFirst decides whether the first reading of a target's first sources counts from zero.
func (st *stepper) classifyFirst() decision {
	started := st.started()
	readyMs := st.Reading.ReadyMs()
	wasSeenToStart := st.Past.GoneMs != 0 && st.Past.GoneMs >= st.ImportedUntilMs && (readyMs == 0 || readyMs >= st.Past.FirstGoneMs-clockSlackMs)
	switch {
	case !wasSeenToStart:
		return st.opened()
	case st.mayBeCounted():
		return st.resumedOrSwitched("")
	case readyMs == 0 && (st.HasSeveral() || st.isExtraordinary(allTokensOf(st.Reading.Counters), st.AtMs-started.startMs)):
		return st.opened()
	}
	return started
}

// classifyNewcomer is for the first reading of a source that earlier answers did not have.
func (st *stepper) classifyNewcomer() decision {
	const reason = "this process was running before it was first read"
	hasStartTime := st.Reading.Identity.StartedMs != 0
	switch {
	case st.mayBeCounted(), hasStartTime && !st.startedLately(min(st.Past.UnlistedMs, st.ClockMs)):
		return st.resumedOrSwitched(reason)
	case hasStartTime:
		return st.started()
	case st.IsListedByHand && st.Past.FirstGoneMs == 0:
		return st.opened()
	case st.Moved || st.HasSeveral():
		return st.switched(reason)
	}
	d := st.started()
	d.lacksProof = ofRestart
	return d
}

// mayBeCounted reports whether the index keeps the reading from counting from zero. A
// start time outweighs another place's mark, whose ranges are taken out later anyway.
func (st *stepper) mayBeCounted() bool {
	return st.Known != processes.New && (st.Known != processes.Elsewhere || st.Reading.Identity.StartedMs == 0)
}

// classifyByIdentity is for a reading that says which process gave it.
func (st *stepper) classifyByIdentity() decision {
	r := st.Reading
	isLast := st.Identity.Same(r.Identity) && st.Engine == r.Engine
	if scopes := st.recreatedIn(r); isLast && len(scopes) > 0 {
		hasOwnMark := st.Known == processes.Earlier || st.Known == processes.Higher
		if !hasOwnMark && !st.Summed && st.areCreatedSinceLastReading(scopes) {
			return st.recreated(scopes)
		}
		isLast = false
	}
	switch {
	case st.Known == processes.Earlier:
		if !isLast && !st.Moved {
			st.noteSeveral()
		}
		return st.resumed()
	case isLast && !st.fell(r):
		return st.continued()
	case isLast || st.Known == processes.Higher:
		return st.staleOrSwitched(lowAnswersWithIdentity, "counters stayed below the last reading in the same process")
	}
	return st.classifyNewIdentity()
}

// classifyNewIdentity is for a process that has not been read at this source.
func (st *stepper) classifyNewIdentity() decision {
	r := st.Reading
	hasStartTime := r.Identity.StartedMs != 0
	restarted := st.restarted("the process changed")
	if r.Engine != st.Engine {
		restarted.reason = "another engine answers"
	}
	switch {
	case hasStartTime && (st.Identity.Same(r.Identity) || !st.startedLately(st.lastClockMs())):
		return st.resumedOrSwitched("this process was running before the last reading")
	case st.mayBeCounted():
		return st.resumedOrSwitched("")
	case hasStartTime:
		return restarted
	case st.HasSeveral():
		st.noteSeveral()
		return st.switched(severalReason)
	case st.Moved && st.Past.GoneMs == 0:
		return st.switched(movedReason)
	case r.CountersMayOutliveIdentity && st.signOfRestart(r) == "":
		restarted.from = st.Baseline
		restarted.startMs = st.Past.ReadMs
		restarted.coveredFromMs = st.AtMs
		restarted.lacksProof = ofRise
		return restarted
	}
	restarted.lacksProof = ofRestart
	return restarted
}

// classifyByCounters is for a reading with no identity: a fall is a restart, and any other step a difference.
func (st *stepper) classifyByCounters() decision {
	r := st.Reading
	scopes := st.recreatedIn(r)
	last := st.without(scopes)
	sign := last.signOfRestart(r)
	switch {
	case sign == countersFell && st.Past.GoneMs == 0 && len(scopes) == 0 && last.fellOnlySlightly(r):
		return st.staleOrSwitched(lowAnswersWithoutIdentity, "counters stayed just below the last reading, as after a restart or from a cache")
	case sign != "":
		d := st.restarted(sign)
		d.lacksProof = ofRestart
		return d
	case len(scopes) > 0 && st.areCreatedSinceLastReading(scopes):
		return st.recreated(scopes)
	case len(scopes) > 0:
		return st.switched("these counters existed before the last reading")
	}
	d := st.continued()
	d.lacksProof = ofRise
	return d
}

// lastClockMs returns the clock's time at the last reading, or 0 if the clock has been set back since.
func (st *stepper) lastClockMs() int64 {
	if st.Past.ReadClockMs > st.ClockMs+clockSlackMs {
		return 0
	}
	return st.Past.ReadClockMs
}

// startedLately reports whether the reading's process started after the source was last looked at.
func (st *stepper) startedLately(lastClockMs int64) bool {
	startedMs := st.Reading.Identity.StartedMs
	// Allow for a server's clock that is behind, but only if this process started after the previous one.
	if startedMs > lastClockMs || startedMs > st.Identity.StartedMs && startedMs >= lastClockMs-clockSlackMs {
		return true
	}
	// A replica is listed only once it has loaded, which can take long.
	wasUnlisted := st.Past.UnlistedMs > st.Past.ReadMs
	return wasUnlisted && st.FirstReadingMs != 0 && startedMs > st.FirstReadingMs && startedMs > st.ClockMs-hourMs
}

// areCreatedSinceLastReading reports whether recreated scopes were created since the last reading.
func (st *stepper) areCreatedSinceLastReading(scopes []observed.SeriesCreated) bool {
	for i, scope := range scopes {
		if scope.AtMs < st.lastClockMs()-clockSlackMs || scope.AtMs < observed.Counterpart(st.Created, scopes, i).AtMs {
			return false
		}
	}
	return true
}
