package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

const (
	keepLinesAdvice = "append the server's output to the log instead of using --log-file, and rotate it less often than ticks come"
	keepRowsAdvice  = "record more often, or set `store: {path: FILE}` in llama-swap's config"
)

// noteBreak deals with records that are gone. Where there are counters, the
// cross-check tells what was in them, and the counters what time is covered.
func (h *History) noteBreak(t *tick) {
	log := t.Logged
	account := &h.LogAccount
	if !log.Gap && !log.Restarted {
		return
	}
	account.UnbrokenFromMs = t.stampMs
	if log.HasCounters {
		return
	}
	// The probes whose cost no row has shown were among those records.
	h.subtractProbeUsage(h.Deferred)
	h.Unapplied = nil

	unseen := store.Event{Kind: store.Uncovered, FromMs: max(account.ReadUntilMs, h.FinalMs), UntilMs: t.stampMs}
	if log.Restarted {
		t.events = append(t.events, store.Event{
			Kind: store.Restart, FromMs: t.stampMs, UntilMs: t.stampMs, Model: account.Model, Detail: "its list of requests began again",
		})
		if len(t.parts) > 0 {
			t.parts[0].Add(store.Restarts, 1)
		}
	}
	if log.Gap {
		t.noteLostRecords(unseen.FromMs)
	} else {
		unseen.UntilMs = cmp.Or(account.Down.FromMs, t.stampMs) // nothing was served while it was down
	}
	if unseen.UntilMs > unseen.FromMs {
		t.events = append(t.events, unseen)
	}
}

func (t *tick) noteLostRecords(fromMs int64) {
	event := store.Event{
		Kind: store.Lost, FromMs: fromMs, UntilMs: t.stampMs,
		PromptTokens: store.Unknown, CachedTokens: store.Unknown, GenerationTokens: store.Unknown, Requests: store.Unknown,
		Detail: "the log was truncated, or rotated twice, so requests may be left out; " + keepLinesAdvice,
	}
	if count := t.Logged.LostRequests; count > 0 {
		event.Requests = count
		event.Detail = "llama-swap dropped the records of " + plain.Count(count, "request") + " before they were read; " + keepRowsAdvice
	}
	t.events = append(t.events, event)
	t.alertOfLoss(event.Detail)
}

func (t *tick) alertOfLoss(text string) {
	t.result.Alerts = append(t.result.Alerts, Alert{string(store.Lost), text})
}

// coverLoggedTime withdraws the uncovered time that the log vouches for. It
// does so if it is unbroken, was read to its end, and agrees with the counters.
func (h *History) coverLoggedTime(t *tick) {
	account := &h.LogAccount
	isInDoubt := account.Silent || t.Logged.Unusable != ""
	for _, check := range account.Checks {
		isInDoubt = isInDoubt || check.Suspected.Sum() > 0
	}
	if isInDoubt {
		account.UnbrokenFromMs = t.stampMs
	}
	t.isVouchedFor = t.isLogAtEnd() && !isInDoubt
	fromMs := max(account.UnbrokenFromMs, h.FinalMs)
	if !t.isVouchedFor || fromMs >= t.stampMs {
		return
	}
	for i := range t.events {
		if e := &t.events[i]; e.Kind == store.Uncovered {
			e.UntilMs = min(e.UntilMs, fromMs)
		}
	}
	t.events = slices.DeleteFunc(t.events, func(e store.Event) bool { return e.Kind == store.Uncovered && e.UntilMs <= e.FromMs })
	for _, s := range h.Sources {
		var kept []uncoveredRange
		for _, r := range s.Uncovered {
			r.UntilMs = min(r.UntilMs, fromMs)
			if r.UntilMs > r.FromMs {
				kept = append(kept, r)
			}
		}
		s.Uncovered = kept
	}
}

func (a *logAccount) hasSurplus() bool {
	for _, check := range a.Checks {
		if check.HasSurplus() {
			return true
		}
	}
	return false
}

// noteLogCaveat begins or ends the caveat of a log that gives no usage, and alerts a person to it.
func (h *History) noteLogCaveat(t *tick) {
	log := t.Logged
	account := &h.LogAccount
	var detail string
	switch {
	case log == nil:
	case log.Problem != "" && !t.hasReading:
		return // a server that is not running need have no log
	case log.Problem != "":
		detail = log.Problem
	case log.Unusable != "":
		detail = log.Unusable
	case account.Silent:
		detail = "tokens are served but " + log.Name + " shows no request, so cached prompts and requests are not counted; " +
			"append this server's output to it, with -lv 4"
	case account.hasSurplus():
		detail = log.Name + " shows requests that this server's counters do not, so its usage may be too high; " +
			"give each server a log of its own"
	case account.Untimed && log.HasCounters:
		detail = "the token counts in " + log.Name + " are not understood, so tokens come from the counters; upgrade tokrec"
	case hasUntimedRequests(log):
		detail = "the token counts in " + log.Name + " are not understood, so output is counted as prompt; upgrade tokrec"
	}
	if detail == "" {
		h.endCaveat(store.LogNotUnderstood, t.stampMs)
		return
	}
	t.result.Alerts = append(t.result.Alerts, Alert{string(store.LogNotUnderstood), detail})
	if mayPass := log.Problem != "" && t.isLogged && account.ReadUntilMs == h.AttemptMs; !mayPass {
		h.beginCaveat(store.LogNotUnderstood, detail, cmp.Or(h.AttemptMs, t.stampMs), t.stampMs)
	}
}
