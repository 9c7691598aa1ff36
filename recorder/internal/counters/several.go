package counters

import (
	"cmp"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// aloneMs is how long only one process must have answered for an address to be trusted again.
const aloneMs = hourMs

// HasSeveral reports whether several processes are taken to answer at this source.
func (s *State) HasSeveral() bool { return s.SeveralSinceMs != 0 }

func (st *stepper) noteSeveral() {
	st.SeveralSinceMs = cmp.Or(st.SeveralSinceMs, st.Past.ReadMs, st.AtMs)
	st.AloneSinceMs = 0
	st.hasFoundSeveral = true
}

// followOpaqueRestart flags the last restart once an earlier process answers again. Its tokens
// may be from long before it was first read, behind a load balancer that had kept to another replica.
func (st *stepper) followOpaqueRestart(d decision) {
	restart := st.UnprovedRestart
	if d.resumes && st.hasFoundSeveral && restart.Ms() > 0 {
		st.result.Events = append(st.result.Events, store.Event{
			Kind: store.Unusual, FromMs: restart.FromMs, UntilMs: restart.UntilMs, Source: st.Label.Source,
			Detail: "a new process was counted from zero, and then an earlier one answered again",
		})
	}
	if d.resumes || st.result.Verdict != Continued {
		st.UnprovedRestart = timerange.Range{}
	}
	if st.result.Verdict == Restarted && st.Reading.Identity.Token != "" && !st.IsLogged && intervals.TokensIn(st.result.Intervals) > 0 {
		st.UnprovedRestart = timerange.Range{FromMs: max(d.startMs, st.FinalMs), UntilMs: st.AtMs}
	}
}

// endSeveralIfDue takes effect at the next reading, which is so counted against one of the process that is left.
func (st *stepper) endSeveralIfDue() {
	if !st.HasSeveral() || st.hasFoundSeveral {
		return
	}
	st.AloneSinceMs = cmp.Or(st.AloneSinceMs, st.AtMs)
	if st.AtMs-st.AloneSinceMs >= aloneMs {
		st.SeveralSinceMs = 0
		st.AloneSinceMs = 0
	}
}

// IsSurprisedBy reports whether a reading, so long after the last one, is worth asking
// the address again: a load balancer could explain it, and no start time rules that out.
func (s *State) IsSurprisedBy(r *observed.Reading, afterMs int64) bool {
	switch {
	case r.Identity.StartedMs != 0 || r.LacksCounters:
		return false
	case !s.wasRead() || s.Moved || s.HasSeveral() || r.Identity != s.Identity || s.signOfRestart(r) != "":
		return true
	}
	rise := allTokensOf(r.Counters) - allTokensOf(s.Counters)
	return !r.Identity.Known() && tokensPerSecond(rise, afterMs) > s.BusiestTokensPerSecond
}

// ProvesSeveral reports whether two answers, one right after the other, cannot be of one process.
func ProvesSeveral(earlier, later *observed.Reading) bool {
	first := baselineOf(earlier)
	return !earlier.Identity.Same(later.Identity) || first.signOfRestart(later) != ""
}
