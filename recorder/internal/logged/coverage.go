package logged

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// noteBreak deals with records that are gone. Where there are counters, the
// cross-check tells what was in them, and the counters what time is covered.
func (r *reconciler) noteBreak() {
	if r.read.Gap == "" && !r.read.Restarted {
		return
	}
	r.UnbrokenFromMs = r.tick.AtMs
	if r.read.HasCounters {
		return
	}
	r.usage.ProbesLost = true
	unseen := store.Event{Kind: store.Uncovered, FromMs: max(r.ReadUntilMs, r.tick.FinalMs), UntilMs: r.tick.AtMs}
	if r.read.Gap == "" {
		unseen.UntilMs = cmp.Or(r.Down.FromMs, r.tick.AtMs) // nothing was served while it was down
	} else {
		r.usage.Losses = append(r.usage.Losses, r.read.Gap)
		lost := requestlog.LostEvent(unseen.FromMs, r.tick.AtMs, r.read.Gap)
		lost.Requests = cmp.Or(r.read.LostRequests, store.Unknown)
		r.usage.Events = append(r.usage.Events, lost)
	}
	if unseen.UntilMs > unseen.FromMs {
		r.usage.Events = append(r.usage.Events, unseen)
	}
}

// noteRestart books a restart that only the log can show, since the server has no counters.
func (r *reconciler) noteRestart() {
	isRestart := r.read.Restarted || slices.Contains(r.read.Tally.Started, "") && r.Model != "" && !r.hasStep(FromZero)
	if r.read.HasCounters || !isRestart {
		return
	}
	r.usage.Events = append(r.usage.Events, store.Event{
		Kind: store.Restart, FromMs: r.tick.AtMs, UntilMs: r.tick.AtMs, Model: r.Model, Detail: "its requests began again",
	})
	if len(r.usage.Rows) > 0 {
		r.usage.Rows[0].Add(store.Restarts, 1)
	}
}

// vouch says from when the log shows all that was served. It does so if it is
// unbroken, was read to its end, and agrees with the counters.
func (r *reconciler) vouch() {
	isInDoubt := r.Silent || r.read.Unusable != ""
	for _, check := range r.Checks {
		isInDoubt = isInDoubt || check.Suspected.Sum() > 0
	}
	if isInDoubt {
		r.UnbrokenFromMs = r.tick.AtMs
	}
	r.usage.Vouched = r.read.isAtEnd() && !isInDoubt
	r.usage.VouchedFromMs = max(r.UnbrokenFromMs, r.tick.FinalMs)
}

// problem says why the log does not give the whole usage, and what to do, or returns "".
func (r *reconciler) problem() string {
	var hasSurplus bool
	for _, check := range r.Checks {
		hasSurplus = hasSurplus || check.HasSurplus()
	}
	switch name := r.read.Name; {
	case r.read.Problem != "":
		return r.read.Problem
	case r.read.Unusable != "":
		return r.read.Unusable
	case r.Silent:
		return "tokens are served but " + name + " shows no request, so cached prompts and requests are not counted; " + r.read.Advice
	case r.hasOldLines:
		return name + " shows old requests or another server's, so cached prompts and requests are not counted; " +
			"give each server a log of its own, and add no old lines to it"
	case r.read.Tally.Rewound && !r.read.HasCounters:
		return name + " repeats the numbers of earlier tasks, so those are taken for old requests and not counted; " +
			"give each server a log of its own, with all of its output, and add no old lines to it"
	case hasSurplus:
		return name + " shows requests that this server's counters do not, so its usage may be too high; give each server a log of its own"
	case r.NotUnderstood && r.read.HasCounters:
		return "the token counts in " + name + " are not understood, so tokens come from the counters; upgrade tokrec"
	case r.hasUnknownWording():
		return "the token counts in " + name + " are not understood, so output is counted as prompt; upgrade tokrec"
	}
	return ""
}
