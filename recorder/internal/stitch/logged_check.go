package stitch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// minQuietReads is how many reads in a row must show no request, while the
// counters move, before the log is taken to show none at all.
const minQuietReads = 2

// counterRises returns, by source name, how far the token counters rose.
func (t *tick) counterRises() map[string]requestlog.Tokens {
	rises := map[string]requestlog.Tokens{}
	for i := range t.parts {
		p := &t.parts[i]
		rise := requestlog.Tokens{Prompt: p.Values[store.UncachedTokens], Generation: p.Values[store.GenerationTokens]}
		rises[p.source.Name] = rises[p.source.Name].Plus(rise)
	}
	return rises
}

// logExceedsCounters reports whether the tick's requests hold more output than the counters rose by.
func (t *tick) logExceedsCounters() bool {
	var excess int64
	for _, usage := range t.Logged.Tally.Usages {
		excess += usage.Counted.Generation
	}
	for i := range t.parts {
		p := &t.parts[i]
		excess -= p.Values[store.GenerationTokens] + roundingStep(p.source).Generation
	}
	return excess > 0
}

// crossCheck compares the log with the counters of each process, and returns,
// by source name, the tokens that the log has now proved to lack.
func (h *History) crossCheck(t *tick, rises map[string]requestlog.Tokens) map[string]requestlog.Tokens {
	log := t.Logged
	account := &h.LogAccount
	names := slices.Concat(slices.Collect(maps.Keys(account.Checks)), slices.Collect(maps.Keys(rises)))
	for _, usage := range log.Tally.Usages {
		names = append(names, usage.Model)
	}
	slices.Sort(names)

	checks := map[string]requestlog.CrossCheck{}
	lost := map[string]requestlog.Tokens{}
	for _, name := range slices.Compact(names) {
		check, lostByOld := account.Checks[name].Log(&log.Tally, name)
		check, lostByCurrent := h.compare(t, name, check, rises[name])
		if check != (requestlog.CrossCheck{}) && name != requestlog.Several {
			checks[name] = check
		}
		if sum := lostByOld.Plus(lostByCurrent); sum.Sum() > 0 {
			lost[name] = sum
		}
	}
	account.Checks = checks

	account.QuietReads = min(account.QuietReads+1, minQuietReads)
	if log.HasRequestLines || log.Gap || log.Interrupted {
		account.QuietReads = 0
	}
	if account.QuietReads == minQuietReads && len(lost) > 0 && t.hasReading && len(log.Open) == 0 {
		account.Silent = true
	}
	hasTimedRequests := slices.ContainsFunc(log.Tally.Usages, func(u *requestlog.Usage) bool { return u.Counted.Sum() > 0 })
	account.Untimed = hasUntimedRequests(log) || account.Untimed && !hasTimedRequests
	if account.Silent || hasUntimedRequests(log) {
		for name, check := range checks {
			var suspected requestlog.Tokens
			checks[name], suspected = check.Confirm()
			if suspected.Sum() > 0 {
				lost[name] = lost[name].Plus(suspected)
			}
		}
	}
	return lost
}

func hasUntimedRequests(log *Logged) bool {
	return slices.ContainsFunc(log.Tally.Usages, func(u *requestlog.Usage) bool { return u.TokensUnknown > 0 })
}

// compare gives one source's reading, if it had one, to its cross-check.
func (h *History) compare(t *tick, name string, check requestlog.CrossCheck, rise requestlog.Tokens) (_ requestlog.CrossCheck, lost requestlog.Tokens) {
	at, found := h.findSource(h.Address, name)
	if !found {
		return check, lost
	}
	s := h.Sources[at]
	verdict := t.verdictOf(name)
	switch {
	case verdict == NoReading && isGone(s.State) && t.isLogAtEnd():
		return check.End()
	case verdict == NoReading:
		return check, lost
	case verdict == Opened || verdict == Switched:
		t.reduceLeftOut(s, check.Logged.Minus(check.Uncertain))
		return requestlog.CrossCheck{}, lost
	case s.isShared(t.stampMs):
		return requestlog.CrossCheck{}, lost // the log is that of only one of the processes
	}
	counters := requestlog.Counters{Rise: rise, Restarted: verdict != Continued, Step: roundingStep(s)}
	counters.OpenPromptTokens = t.openPromptTokens(s)
	return check.Compare(counters, t.isLogAtEnd())
}

func (t *tick) verdictOf(name string) Verdict {
	for _, result := range t.result.Sources {
		if result.Name == name {
			return result.Verdict
		}
	}
	return NoReading
}

// openPromptTokens returns the most that the requests which were running at a
// source's reading can have added to its prompt counter.
func (t *tick) openPromptTokens(s *source) int64 {
	running := int64(store.Unknown)
	if at := slices.IndexFunc(t.parts, func(p part) bool { return p.source == s }); at >= 0 {
		running = t.parts[at].Get(store.Running)
	}
	switch open := t.Logged.Open[s.Name]; {
	case running == 0:
		return 0
	case running > open.Requests: // their first lines are lost, but their last may yet come
		return requestlog.UnknownSize
	default:
		return open.PromptTokens
	}
}

func roundingStep(s *source) requestlog.Tokens {
	shown := totalsOf(s.Counters)
	return requestlog.Tokens{
		Prompt:     requestlog.RoundingStep(shown.field(store.UncachedTokens)),
		Generation: requestlog.RoundingStep(shown.field(store.GenerationTokens)),
	}
}

// isUnexplained reports whether a source's counters hold tokens that its log does not account for.
func (h *History) isUnexplained(t *tick, name string, rise requestlog.Tokens) bool {
	isUnread := t.Logged.Problem != "" && rise.Sum() > 0
	return isUnread || h.LogAccount.Checks[name].Suspected.Sum() > 0
}

// reduceLeftOut takes what the log has already booked out of this tick's opening
// or switched event, so that accepting the event cannot count it again.
func (t *tick) reduceLeftOut(s *source, booked requestlog.Tokens) {
	for i := range t.events {
		e := &t.events[i]
		if (e.Kind == store.Opening || e.Kind == store.Switched) && slices.Contains(s.Models, e.Model) {
			e.PromptTokens = max(e.PromptTokens-booked.Prompt, 0)
			e.CachedTokens = min(e.CachedTokens, e.PromptTokens)
			e.GenerationTokens = max(e.GenerationTokens-booked.Generation, 0)
		}
	}
	leavesTokensOut := func(e store.Event) bool { return e.Kind == store.Switched && e.PromptTokens+e.GenerationTokens > 0 }
	if !slices.ContainsFunc(t.events, leavesTokensOut) {
		t.result.Alerts = slices.DeleteFunc(t.result.Alerts, func(a Alert) bool { return a.Subject == string(store.Switched) })
	}
}

// bookShortfalls adds the tokens that only the counters showed to the rows, as estimated, and tells of them.
func (h *History) bookShortfalls(t *tick, lost map[string]requestlog.Tokens) {
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		missing := lost[name]
		p := h.partFor(t, name, cmp.Or(name, h.LogAccount.Model, h.DefaultModel))
		addEstimated(&p.Interval, missing)
		if hasUntimedRequests(t.Logged) {
			continue // no line is lost, and a caveat tells why the counters are used
		}
		t.events = append(t.events, store.Event{
			Kind: store.Lost, FromMs: t.stampMs, UntilMs: t.stampMs, Model: p.Model,
			PromptTokens: missing.Prompt, CachedTokens: store.Unknown, GenerationTokens: missing.Generation, Requests: store.Unknown,
			Detail: "the log lacks these tokens, so they are counted from the counters, without their cache hits and requests",
		})
		if !h.LogAccount.Silent {
			t.alertOfLoss(plain.Count(missing.Sum(), "token") + " that the counters showed are missing from " + t.Logged.Name +
				", and are counted as estimated; " + keepLinesAdvice)
		}
	}
}

func addEstimated(interval *store.Interval, added requestlog.Tokens) {
	interval.Add(store.UncachedTokens, added.Prompt)
	interval.Add(store.GenerationTokens, added.Generation)
	interval.Add(store.EstimatedTokens, added.Sum())
}

// closeCrossChecks is for a tick whose usage comes from the counters again. It
// adds what they showed earlier and the log never did, and takes out what the
// log has booked and they show only now.
func (h *History) closeCrossChecks(t *tick) {
	checks := h.LogAccount.Checks
	for i := range t.parts {
		p := &t.parts[i]
		check, found := checks[p.source.Name]
		verdict := t.verdictOf(p.source.Name)
		if !found || verdict == NoReading {
			continue
		}
		delete(checks, p.source.Name)
		unbooked := check.Unbooked()
		addEstimated(&p.Interval, requestlog.Tokens{Prompt: max(unbooked.Prompt, 0), Generation: max(unbooked.Generation, 0)})
		if verdict == Continued || check.Restarted {
			p.Values[store.UncachedTokens] = max(p.Values[store.UncachedTokens]+min(unbooked.Prompt, 0), 0)
			p.Values[store.GenerationTokens] = max(p.Values[store.GenerationTokens]+min(unbooked.Generation, 0), 0)
		}
	}
	if len(checks) == 0 {
		h.LogAccount.Checks = nil
	}
}
