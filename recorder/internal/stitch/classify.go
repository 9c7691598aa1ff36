package stitch

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/observed"
)

const (
	hourMs = int64(time.Hour / time.Millisecond)
	// clockSlackMs is how far a server's clock may be behind the recorder's.
	clockSlackMs = int64(10 * time.Minute / time.Millisecond)
)

// decision says how a reading is to be counted.
type decision struct {
	// verdict is NoReading for an answer that is refused.
	verdict Verdict
	reason  string
	// from is what the reading is counted against.
	from baseline
	// startMs is where the interval begins. From coveredFromMs on, nothing was missed.
	startMs, coveredFromMs int64
	// late says that the tokens may have been served before startMs.
	late  bool
	doubt doubtKind
	// unannounced is for a switch that needs no event, because a caveat already tells of it.
	unannounced bool
}

// classify decides which process gave the reading, and so what it is counted against.
func (st *stepper) classify() decision {
	r := st.in.Reading
	switch {
	case st.ReadMs == 0:
		return st.classifyFirst()
	case r.LacksCounters && r.Engine == st.Engine:
		return st.continued()
	case st.Moves > 0 && !st.knowsProcessAfterMove():
		st.releaseLastProcess()
		if st.Moves >= movedAndBack {
			return st.switched(countedElsewhereReason)
		}
		return st.switched("the address changed, and this may be another server")
	case r.Identity.Known() && (st.Identity.Known() || r.Identity.StartedMs > st.ReadClockMs || st.hasMarkOf(r.Identity)):
		return st.classifyByIdentity()
	}
	return st.classifyByCounters()
}

const countedElsewhereReason = "this process may have been counted under another address or name"

// knowsProcessAfterMove reports whether the first reading at a new address is
// of the process that was read last, or of one that no target can have counted.
func (st *stepper) knowsProcessAfterMove() bool {
	identity := st.in.Reading.Identity
	if !identity.Known() {
		return false
	}
	if st.Identity.Same(identity) {
		return st.Moves < movedAndBack // otherwise it may have been another target's in between
	}
	return identity.StartedMs > st.MovedClockMs || identity.StartedMs == 0 && st.GoneMs != 0
}

func (st *stepper) releaseLastProcess() {
	st.settleDoubt()
	last := st.mark()
	last.Released = true
	st.Marks = withMark(st.Marks, last)
}

func (s *source) hasMarkOf(identity observed.Identity) bool {
	return slices.ContainsFunc(s.Marks, func(m mark) bool { return m.Identity.Same(identity) })
}

// classifyFirst decides whether a source's first reading counts from zero.
func (st *stepper) classifyFirst() decision {
	r := st.in.Reading
	opening := decision{verdict: Opened, from: st.zero(), startMs: st.in.AtMs, coveredFromMs: st.in.AtMs}
	started := st.fromZero(Started, "")
	started.coveredFromMs = started.startMs
	if st.UnlistedMs != 0 {
		return st.classifyNewcomer(started)
	}
	imported := st.in.Imported
	switch readyMs := r.ReadyMs(); {
	case st.GoneMs == 0 || imported.ReadMs > st.GoneMs:
		return opening
	case readyMs != 0 && readyMs < st.FirstGoneMs-clockSlackMs:
		return opening
	case st.mayContinueImport():
		opening.verdict = Switched
		opening.reason = "the imported lines may already hold this process's tokens"
		return opening
	case readyMs == 0 && st.isHuge(totalsOf(r.Counters).tokens(), st.in.AtMs-started.startMs):
		return opening
	}
	return started
}

// mayContinueImport reports whether the process could be the one of the last imported line.
func (st *stepper) mayContinueImport() bool {
	r := st.in.Reading
	imported := st.in.Imported
	if r.Identity.StartedMs != 0 {
		return r.Identity.StartedMs <= imported.ReadMs
	}
	return imported.ReadMs != 0 && totalsOf(r.Counters).tokens() >= imported.Tokens
}

// classifyNewcomer is for the first reading of a source that earlier answers did not have.
func (st *stepper) classifyNewcomer(started decision) decision {
	startedMs := st.in.Reading.Identity.StartedMs
	switched := st.switched("this process was running before it was first read")
	switched.startMs = st.in.AtMs
	if st.Moves >= movedAndBack {
		switched.reason = countedElsewhereReason
	}
	switch {
	case startedMs == 0 && st.Moves > 0, startedMs != 0 && !st.startedLately(min(st.UnlistedMs, st.in.ClockMs)):
		return switched
	case st.in.FirstReadingMs == 0 && st.mayContinueImport():
		return switched
	case startedMs == 0:
		started.doubt = doubtIfHuge
	}
	return started
}

// startedLately reports whether the reading's process started so recently that
// none of its tokens can have been counted. lastClockMs is when the source was last looked at.
func (st *stepper) startedLately(lastClockMs int64) bool {
	startedMs := st.in.Reading.Identity.StartedMs
	// The slack is only for a process that is younger than the last one by the server's own clock.
	isYounger := startedMs > st.Identity.StartedMs
	// A replica is listed only once it has loaded, which can take long.
	wasUnlisted := st.UnlistedMs > st.ReadMs
	switch {
	case startedMs <= st.MovedClockMs:
		return false
	case startedMs > lastClockMs, isYounger && startedMs >= lastClockMs-clockSlackMs:
		return true
	}
	return wasUnlisted && st.in.FirstReadingMs != 0 && startedMs > st.in.FirstReadingMs && startedMs > st.in.ClockMs-hourMs
}

// zero returns the baseline of a process that has served nothing.
func (st *stepper) zero() baseline { return baseline{Revision: st.in.Reading.Revision} }

// continued counts the reading against the last one.
func (st *stepper) continued() decision {
	if st.hasTooManySeriesWith(st.in.Reading) {
		return decision{reason: "the server has shown over 100,000 series; " +
			"stop it from putting per-request values in labels, and restart it"}
	}
	startMs := max(st.ReadMs, st.AsleepMs)
	d := decision{verdict: Continued, from: st.baseline, startMs: startMs, coveredFromMs: startMs, late: startMs > st.ReadMs}
	// An imported step can hold several answers, which share its timestamp. The tokens between two begin at the earlier one.
	if st.ReadMs == st.in.AtMs && st.ReadClockMs != 0 {
		d.startMs = min(st.ReadClockMs, startMs)
	}
	return d
}

// fromZero counts the whole of the reading, since the latest time at which its process cannot yet have run.
func (st *stepper) fromZero(verdict Verdict, reason string) decision {
	d := decision{verdict: verdict, reason: reason, from: st.zero(), coveredFromMs: st.in.AtMs}
	lastSeenMs := max(st.ReadMs, st.AsleepMs)
	d.startMs = max(lastSeenMs, st.GoneMs)
	// A start time that is not in the past comes from a clock that is ahead.
	if startedMs := st.in.Reading.Identity.StartedMs; startedMs < st.in.AtMs {
		d.startMs = max(d.startMs, startedMs)
	}
	if d.startMs > lastSeenMs {
		d.coveredFromMs = d.startMs
	}
	return d
}

// switched counts nothing of the reading, which only becomes the baseline.
func (st *stepper) switched(reason string) decision {
	return decision{verdict: Switched, reason: reason, from: st.zero(), startMs: st.ReadMs, coveredFromMs: st.in.AtMs}
}

// recreated counts the recreated scopes from zero, and the others against the last reading.
func (st *stepper) recreated(scopes []observed.SeriesCreated) decision {
	d := st.fromZero(Restarted, "the engine's counters were created anew")
	d.from = st.without(scopes)
	if len(scopes) < len(st.in.Reading.Created) {
		d.startMs = st.ReadMs // the other engines served all along
	} else if createdMs := observed.EarliestCreatedMs(scopes); createdMs > d.startMs && createdMs < st.in.AtMs {
		d.startMs = createdMs
		d.coveredFromMs = createdMs
	}
	return d
}

// areCreatedSinceLastReading reports whether recreated scopes were created since the last reading.
func (st *stepper) areCreatedSinceLastReading(scopes []observed.SeriesCreated) bool {
	for i, scope := range scopes {
		if scope.AtMs < st.ReadClockMs-clockSlackMs || scope.AtMs < observed.Counterpart(st.Created, scopes, i).AtMs {
			return false
		}
	}
	return true
}
