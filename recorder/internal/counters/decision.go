package counters

import (
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/processes"
)

// decision says how a reading is to be counted.
type decision struct {
	// verdict is NoReading for an answer that is refused.
	verdict Verdict
	reason  string
	// from is what the reading is counted against.
	from Baseline
	// startMs is where the interval begins. From coveredFromMs on, nothing was missed.
	startMs, coveredFromMs int64
	// isLate says that the tokens may have been served before startMs.
	isLate bool
	// resumes becomes [Result.Resumes].
	resumes    bool
	lacksProof unproved
}

// unproved is what a step takes for granted where no start time proves it.
type unproved int

const (
	ofRestart unproved = iota + 1
	ofRise
)

// zero returns the baseline of a process that has served nothing.
func (st *stepper) zero() Baseline { return Baseline{Revision: st.Reading.Revision} }

// continued counts the reading against the last one.
func (st *stepper) continued() decision {
	if st.hasTooManySeriesWith(st.Reading) {
		return decision{reason: "the server has shown over 100,000 series; " +
			"stop it from putting per-request values in labels, and restart it"}
	}
	startMs := max(st.Past.ReadMs, st.Past.AsleepMs)
	d := decision{verdict: Continued, from: st.Baseline, startMs: startMs, coveredFromMs: startMs, isLate: startMs > st.Past.ReadMs}
	// An imported step can hold several answers, which share its timestamp. The tokens between two begin at the earlier one.
	if st.Past.ReadMs == st.AtMs && st.Past.ReadClockMs != 0 {
		d.startMs = min(st.Past.ReadClockMs, startMs)
	}
	return d
}

// restarted counts the whole of the reading, since the latest time at which its process cannot yet have run.
func (st *stepper) restarted(reason string) decision {
	d := decision{verdict: Restarted, reason: reason, from: st.zero(), coveredFromMs: st.AtMs}
	lastSeenMs := max(st.Past.ReadMs, st.Past.AsleepMs)
	d.startMs = max(lastSeenMs, st.Past.GoneMs)
	// A start time that is not in the past comes from a clock that is ahead.
	if startedMs := st.Reading.Identity.StartedMs; startedMs < st.AtMs {
		d.startMs = max(d.startMs, startedMs)
	}
	if d.startMs > lastSeenMs {
		d.coveredFromMs = d.startMs
	}
	return d
}

// started is restarted for a source that has had no process before.
func (st *stepper) started() decision {
	d := st.restarted("")
	d.verdict = Started
	d.coveredFromMs = d.startMs
	return d
}

// recreated counts the recreated scopes from zero, and the others against the last reading.
func (st *stepper) recreated(scopes []observed.SeriesCreated) decision {
	d := st.restarted("the engine's counters were created anew")
	d.from = st.without(scopes)
	if len(scopes) < len(st.Reading.Created) {
		d.startMs = st.Past.ReadMs // the other engines served all along
	} else if createdMs := observed.EarliestCreatedMs(scopes); createdMs > d.startMs && createdMs < st.AtMs {
		d.startMs = createdMs
		d.coveredFromMs = createdMs
	}
	return d
}

// opened counts nothing of a first reading.
func (st *stepper) opened() decision {
	return decision{verdict: Opened, from: st.zero(), startMs: st.AtMs, coveredFromMs: st.AtMs}
}

// switched counts nothing of the reading, which only becomes the baseline.
func (st *stepper) switched(reason string) decision {
	d := decision{verdict: Switched, reason: reason, from: st.zero(), startMs: st.Past.ReadMs, coveredFromMs: st.AtMs}
	if st.Past.ReadMs == 0 {
		d.startMs = st.AtMs
	}
	return d
}

// resumed leaves it to the index to count the reading from its process's mark.
func (st *stepper) resumed() decision {
	startMs := max(st.Past.ReadMs, st.Past.UnlistedMs, st.Past.GoneMs)
	return decision{verdict: Continued, from: st.zero(), startMs: startMs, coveredFromMs: st.AtMs, isLate: true, resumes: true}
}

// resumedOrSwitched is for a process that is not new. reason is for one that the index does not know.
func (st *stepper) resumedOrSwitched(reason string) decision {
	switch st.Known {
	case processes.New:
		return st.switched(reason)
	case processes.Higher, processes.MayBeCounted:
		return st.switched("this process may have been counted under another address or name, or by an import")
	}
	return st.resumed()
}

// staleOrSwitched refuses counters that are lower than their process has shown, until
// so many answers in a row have been. The process may really have lost its counters.
func (st *stepper) staleOrSwitched(lowAnswers int, reason string) decision {
	st.StaleAnswers++
	if st.StaleAnswers >= lowAnswers {
		return st.switched(reason)
	}
	return decision{reason: "counters fell although the process seems the same, as from a cache; nothing is lost if a later answer is fresh"}
}
