package stitch

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

// Rule 7's signs of another server.
const (
	olderServerMs   = int64(10 * time.Minute / time.Millisecond)
	floodTokens     = 10_000_000
	floodRateFactor = 100
)

// maxSeries bounds what a process's readings may add up to over time.
const maxSeries = 100_000

type judgement struct {
	verdict Verdict
	reason  string
	// startMs is where the interval begins. From coveredFromMs on, nothing was missed.
	startMs, coveredFromMs int64
	// reborn lists the scopes that restarted, when the process itself did not.
	reborn []SeriesCreated
}

// judge applies rules 4 to 8.
func (p *Process) judge(atMs int64, r *Reading) judgement {
	if p.ReadMs == 0 {
		return p.judgeFirst(atMs, r)
	}
	identified := p.Identity.known() && r.Identity.known()
	switch {
	case r.Engine != p.Engine:
		return p.judgeNewProcess(atMs, r, "another engine answers")
	case identified && !p.Identity.same(r.Identity):
		return p.judgeNewProcess(atMs, r, "the process changed")
	case !identified && r.Identity.StartedMs > p.ReadMs:
		return p.judgeNewProcess(atMs, r, "the process started after the last reading")
	}

	reborn := p.rebornIn(r)
	base := p.without(reborn)
	if !identified {
		if reason := base.signOfRestart(r); reason != "" {
			return p.judgeNewProcess(atMs, r, reason)
		}
		if p.Mixed && p.isFlood(tokensIn(r.Counters)-tokensIn(base.Counters), atMs-p.ReadMs) {
			return p.switched(atMs, "far more tokens than this target could have served since the last reading")
		}
	}
	switch fell := identified && base.witnessFell(r); {
	case fell && p.Stale:
		return p.switched(atMs, "counters stayed below the last reading in the same process")
	case fell:
		return judgement{verdict: stale, reason: "counters fell although the process is the same, as from a cache; " +
			"nothing is lost if the next answer is fresh"}
	case base.seriesWith(r) > maxSeries:
		return judgement{verdict: stale, reason: "the server has shown over 100,000 series; " +
			"stop it from putting per-request values in labels, and restart it"}
	case len(reborn) > 0:
		return p.judgeRebirth(atMs, r, reborn)
	}
	return judgement{verdict: Continued, startMs: p.ReadMs, coveredFromMs: p.ReadMs}
}

func (p *Process) judgeFirst(atMs int64, r *Reading) judgement {
	opening := judgement{verdict: Opened, startMs: atMs, coveredFromMs: atMs}
	if p.GoneMs == 0 {
		return opening
	}
	// A server refuses connections while it loads, however long that takes, and
	// creates its counters afterwards.
	readyMs := r.Identity.StartedMs
	for _, birth := range r.Created {
		readyMs = max(readyMs, birth.AtMs)
	}
	startMs := p.startAfterRestart(atMs, r.Identity.StartedMs)
	if readyMs != 0 && readyMs < p.FirstGoneMs-olderServerMs || readyMs == 0 && p.isFlood(tokensIn(r.Counters), atMs-startMs) {
		return opening
	}
	return judgement{verdict: Started, startMs: startMs, coveredFromMs: startMs}
}

func (p *Process) judgeNewProcess(atMs int64, r *Reading, reason string) judgement {
	startedMs := r.Identity.StartedMs
	j := p.restarted(atMs, startedMs, reason)
	switch {
	case startedMs != 0 && startedMs < p.ReadClockMs-olderServerMs:
		return p.switched(atMs, "this process was running before the last reading")
	case r.Identity.known() && slices.ContainsFunc(p.Recent, r.Identity.same):
		return p.switched(atMs, "an earlier process answers again")
	case startedMs == 0 && p.isFlood(tokensIn(r.Counters), atMs-j.startMs):
		return p.switched(atMs, "far more tokens than this target could have served since a restart")
	}
	return j
}

func (p *Process) judgeRebirth(atMs int64, r *Reading, reborn []SeriesCreated) judgement {
	earliestMs := atMs
	for _, birth := range reborn {
		earliestMs = min(earliestMs, birth.AtMs)
	}
	if earliestMs < p.ReadClockMs-olderServerMs {
		return p.switched(atMs, "these counters existed before the last reading")
	}
	j := p.restarted(atMs, earliestMs, "the engine's counters were created anew")
	if j.reborn = reborn; len(reborn) < len(r.Created) {
		j.startMs = p.ReadMs // the other engines served all along
	}
	return j
}

func (p *Process) restarted(atMs, startedMs int64, reason string) judgement {
	j := judgement{verdict: Restarted, reason: reason, startMs: p.startAfterRestart(atMs, startedMs), coveredFromMs: atMs}
	if j.startMs > p.ReadMs {
		j.coveredFromMs = j.startMs
	}
	return j
}

func (p *Process) switched(atMs int64, reason string) judgement {
	return judgement{verdict: Switched, reason: reason, startMs: p.ReadMs, coveredFromMs: atMs}
}

func (p *Process) startAfterRestart(atMs, startedMs int64) int64 {
	if startedMs >= atMs {
		startedMs = 0 // the server's clock is ahead
	}
	return max(p.ReadMs, p.GoneMs, startedMs)
}

func tokensIn(counters []Counter) (tokens int64) {
	for _, c := range counters {
		if isToken(c) {
			tokens += c.Value
		}
	}
	return tokens
}

func (p *Process) isFlood(tokens, lengthMs int64) bool {
	return tokens > floodTokens && tokensPerSecond(tokens, lengthMs) > floodRateFactor*p.BusiestTokensPerSecond
}

// tokensPerSecond is taken over a minute at least, so that two quick readings set no record.
func tokensPerSecond(tokens, lengthMs int64) float64 {
	return float64(tokens) / max(float64(lengthMs)/1000, 60)
}

func (s *Seen) rebornIn(r *Reading) (reborn []SeriesCreated) {
	for i, birth := range r.Created {
		if old := counterpart(s.Created, r.Created, i); old != nil && old.AtMs != birth.AtMs {
			reborn = append(reborn, birth)
		}
	}
	return reborn
}

// without forgets the series of reborn scopes.
func (s Seen) without(reborn []SeriesCreated) Seen {
	if len(reborn) == 0 {
		return s
	}
	gone := func(scope Scope) bool { return counterpart(reborn, []SeriesCreated{{Scope: scope}}, 0) != nil }
	s.Counters = slices.DeleteFunc(slices.Clone(s.Counters), func(c Counter) bool { return gone(c.Scope) })
	s.Histograms = slices.DeleteFunc(slices.Clone(s.Histograms), func(h Histogram) bool { return gone(h.Scope) })
	return s
}

// signOfRestart is rule 5.
func (s *Seen) signOfRestart(r *Reading) string {
	stillThere := func(m Model) bool { return slices.Contains(s.Labels, m.Label) }
	switch {
	case s.witnessFell(r):
		return "counters fell"
	case len(s.Labels) > 0 && !slices.ContainsFunc(r.Models, stillThere),
		len(s.Labels) == 0 && s.Name != "" && r.Name != "" && s.Name != r.Name:
		return "the model changed"
	case r.LazySeries && slices.ContainsFunc(s.Counters, isToken) && !slices.ContainsFunc(r.Counters, isToken):
		return "the token counters vanished"
	}
	return ""
}

func (s *Seen) witnessFell(r *Reading) bool {
	for i := range r.Counters {
		c := &r.Counters[i]
		if old := counterpart(s.Counters, r.Counters, i); c.DetectsReset && old != nil && old.Missed < longAbsence && c.Value < old.Value {
			return true
		}
	}
	for i, h := range r.Histograms {
		if old := counterpart(s.Histograms, r.Histograms, i); old != nil && old.Missed < longAbsence && h.Count() < old.Count() {
			return true
		}
	}
	return false
}

func (s *Seen) seriesWith(r *Reading) int {
	if total := len(s.Counters) + len(s.Histograms) + len(r.Counters) + len(r.Histograms); total <= maxSeries {
		return total
	}
	return len(overlay(s.Counters, r.Counters)) + len(overlay(s.Histograms, r.Histograms))
}

func isGone(state store.State) bool { return state == store.Down || state == store.Loading }
