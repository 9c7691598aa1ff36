package stitch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

const (
	severalProcessesAdvice = "several processes answer at its address, as behind a load balancer, so some tokens are left out; " +
		"list the replicas with `urls`, `dns+` or `file_sd` in the config"
	severalImportedAdvice = "its lines come from several processes, so some tokens are left out; " +
		"import each host's lines with its own --prefix"
	countersOmit      = "its counters omit cached prompt tokens, embeddings and cancelled output; "
	needsOwnLogAdvice = countersOmit + "to count them, make each server a target of its own, with a `log`"
	needsLogAdvice    = countersOmit + "to count them, start llama-server with `-lv 4 >>llama.log 2>&1`, and give the target that file as its `log`"
)

// noteCaveats begins and ends the target's caveats, and alerts a person to those that need one.
func (h *History) noteCaveats(t *tick) {
	isShared := slices.ContainsFunc(h.Sources, func(s *source) bool { return !s.Unlisted && s.isShared(t.stampMs) })
	advice := severalProcessesAdvice
	if h.Batch.Imported {
		advice = severalImportedAdvice
	}
	if isShared {
		h.beginCaveat(store.SeveralProcesses, advice, cmp.Or(t.sharedFromMs, t.stampMs), t.stampMs)
		t.result.Alerts = append(t.result.Alerts, Alert{string(store.SeveralProcesses), advice})
	}
	if h.Batch.Imported {
		return
	}
	if !isShared {
		h.endCaveat(store.SeveralProcesses, t.stampMs)
	}

	h.noteRepeatedProcess(t)
	if t.WhyListIsStale != "" {
		h.beginCaveat(store.StaleList, "its replicas cannot be listed, so new ones are not read: "+t.WhyListIsStale, t.stampMs, t.stampMs)
	} else {
		h.endCaveat(store.StaleList, t.stampMs)
	}

	at := slices.IndexFunc(t.result.Sources, func(r SourceResult) bool { return r.State == store.NoMetrics })
	switch {
	case t.WhyUncounted != "" && t.Manual:
	case t.WhyUncounted != "":
		h.beginCaveat(store.NoTokenCounters, t.WhyUncounted, t.stampMs, t.stampMs)
		t.result.Alerts = append(t.result.Alerts, Alert{string(store.NoTokenCounters), t.WhyUncounted})
	case at >= 0 && !h.UsageIsLogged():
		h.beginCaveat(store.NoTokenCounters, t.result.Sources[at].Detail, t.stampMs, t.stampMs)
	case at >= 0 || t.hasReading:
		h.endCaveat(store.NoTokenCounters, t.stampMs)
	}

	h.noteLogCaveat(t)
	if t.needsLog && t.Logged == nil {
		advice = needsLogAdvice
		if t.HasReplicas || t.Answers[0].IsMerged() {
			advice = needsOwnLogAdvice
		}
		// It holds for the time before too, unless that was another engine's or is in a closed month.
		fromMs := max(h.span().FirstAttemptMs, h.LogAccount.ReadUntilMs(), h.closedUntilMs)
		if t.hasNewEngine {
			fromMs = max(fromMs, h.AttemptMs)
		}
		h.beginCaveat(store.NeedsLog, advice, fromMs, t.stampMs)
	} else if t.hasReading {
		h.endCaveat(store.NeedsLog, t.stampMs)
	}
}

// beginCaveat makes a caveat hold from fromMs on, unless it already holds. One
// of an imported history ends at once, at stampMs, since no tick would end it.
func (h *History) beginCaveat(kind store.CaveatKind, detail string, fromMs, stampMs int64) {
	const keptOfEachKind = 8
	added := store.Caveat{Kind: kind, Detail: detail, FromMs: fromMs}
	if h.Batch.Imported {
		added.UntilMs = stampMs
	}
	caveats := slices.Clone(h.Target.Caveats)
	var ofKind []int
	for i, c := range caveats {
		if c.Kind == kind && (c.Detail == detail || !h.Batch.Imported) {
			ofKind = append(ofKind, i)
		}
	}
	if len(ofKind) > 0 {
		last := &caveats[ofKind[len(ofKind)-1]]
		if last.UntilMs == 0 || last.UntilMs >= h.AttemptMs || len(ofKind) >= keptOfEachKind {
			last.Detail = detail
			last.UntilMs = added.UntilMs
			h.Target.Caveats = caveats
			return
		}
		added.FromMs = max(added.FromMs, last.UntilMs)
	}
	caveats = append(caveats, added)
	h.Target.Caveats = caveats
}

// endCaveat ends the caveat of a kind, if one holds.
func (h *History) endCaveat(kind store.CaveatKind, atMs int64) {
	at := slices.IndexFunc(h.Target.Caveats, func(c store.Caveat) bool { return c.Kind == kind && c.UntilMs == 0 })
	if at >= 0 {
		h.Target.Caveats = slices.Clone(h.Target.Caveats)
		h.Target.Caveats[at].UntilMs = atMs
	}
}

// endCaveats returns the caveats with all that still hold ended.
func endCaveats(caveats []store.Caveat, atMs int64) []store.Caveat {
	caveats = slices.Clone(caveats)
	for i := range caveats {
		caveats[i].UntilMs = cmp.Or(caveats[i].UntilMs, atMs)
	}
	return caveats
}

// alertOfSwitch tells a person of the tokens that a switch has left out.
func (t *tick) alertOfSwitch(l eventLabel, out stepResult) {
	count := out.PromptTokens + out.GenerationTokens
	if count == 0 {
		return
	}
	text := fmt.Sprintf("%s are left out: %s; "+
		"if they are this target's, count them with the `tokrec db accept` command that `tokrec status` gives",
		plain.Count(count, "token"), out.Reason)
	if l.Source != "" {
		text = l.Source + ": " + text
	}
	t.result.Alerts = append(t.result.Alerts, Alert{joinWords(string(store.Switched), l.Source), text})
}
