package stitch

import (
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/book"
	"github.com/tokrec/tokrec/recorder/internal/checkpoint"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// UsageIsLogged reports whether usage is being taken from a log, which counts a probe whole.
func (h *History) UsageIsLogged() bool { return h.LogAccount.IsInUse() }

// chooseUsage has the package logged choose between the counters' parts and the
// log's requests, and makes its rows the parts that are booked.
func (h *History) chooseUsage(t *tick) {
	t.usage.CompleteUntilMs = math.MaxInt64
	if t.Logged == nil && h.LogAccount.IsSettled() && !t.lacksCounters {
		return
	}
	hasNoModel := t.lacksCounters && !t.HasReplicas && !t.Answers[0].Router && t.Answers[0].Sources[0].Reading.Models[0].Label == ""
	sources := make([]logged.Source, len(h.Sources))
	for i, s := range h.Sources {
		sources[i] = t.asLoggedSource(s)
	}
	t.usage = h.LogAccount.Reconcile(logged.Tick{
		Read: t.Logged, AtMs: t.stampMs, LastMs: h.AttemptMs, FinalMs: h.Booking.FinalMs, State: t.result.State,
		WasEverRead: h.FirstReadingMs != 0, NoModelLoaded: hasNoModel, DefaultModel: h.DefaultModel, Sources: sources,
		IsCountedElsewhere: h.LeavesAProcessToAnother(),
	})
	if hasNoModel {
		t.parts[0].Source.(*checkpoint.Source).Models = nil
		t.result.Sources[0].Models = nil
	}

	t.parts = t.parts[:0]
	for _, row := range t.usage.Rows {
		p := book.Part{Interval: row.Interval}
		if row.Source != logged.NoSource {
			p.Source = h.Sources[row.Source]
			p.IsNewProcess = sources[row.Source].Step >= logged.FromZero && !sources[row.Source].Shared
		}
		t.parts = append(t.parts, p)
	}
	t.events = append(t.events, t.usage.Events...)
	for _, loss := range t.usage.Losses {
		t.result.Problems.Raise(problem.Lost, loss)
	}
	for _, s := range h.Sources {
		if booked, found := t.usage.AlreadyBooked[s.Name]; found {
			t.reduceLeftOut(s, booked)
		}
	}
	if t.usage.ProbesLost {
		h.Book().DropProbeUsage(func(book.ProbeTarget) bool { return true })
	}
	if t.usage.Vouched && t.usage.VouchedFromMs < t.stampMs {
		h.coverFrom(t, t.usage.VouchedFromMs)
	}
	if t.usage.FromLog {
		t.reportLoggedTokens()
	}
	if t.lacksCounters {
		h.describeWithoutCounters(t)
	}
	t.result.IsLogged = t.usage.FromLog
}

func (t *tick) asLoggedSource(s *checkpoint.Source) logged.Source {
	prompt, generation := counters.TokensOf(s.Counters.Counters)
	described := logged.Source{
		Name: s.Name, Models: s.Models, Gone: s.Timeline.Unlisted || s.Timeline.GoneMs != 0, Shared: s.Counters.HasSeveral(),
		Totals: requestlog.Tokens{Prompt: prompt, Generation: generation},
	}
	for _, result := range t.result.Sources {
		if result.Address != s.Address || result.Name != s.Name {
			continue
		}
		switch result.Verdict {
		case counters.Continued:
			described.Step = logged.Continued
		case counters.Started, counters.Restarted:
			described.Step = logged.FromZero
		case counters.Opened, counters.Switched:
			described.Step = logged.LeftOut
		}
	}
	for i := range t.parts {
		if t.parts[i].Source == s {
			described.Intervals = append(described.Intervals, t.parts[i].Interval)
		}
	}
	return described
}

// reduceLeftOut takes what the log has already booked out of this tick's opening
// or switched event, so that accepting the event cannot count it again.
func (t *tick) reduceLeftOut(s *checkpoint.Source, booked requestlog.Tokens) {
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
		t.result.Problems.Raised = slices.DeleteFunc(t.result.Problems.Raised, func(p problem.Problem) bool { return p.Kind == problem.Switched })
	}
}

// coverFrom ends all uncovered time at fromMs, since the log vouches for the rest.
func (h *History) coverFrom(t *tick, fromMs int64) {
	for i := range t.events {
		if e := &t.events[i]; e.Kind == store.Uncovered {
			e.UntilMs = min(e.UntilMs, fromMs)
		}
	}
	t.events = slices.DeleteFunc(t.events, func(e store.Event) bool { return e.Kind == store.Uncovered && e.UntilMs <= e.FromMs })
	for _, s := range h.Sources {
		s.Timeline.CoverFrom(fromMs)
	}
}

// reportLoggedTokens makes the tick's result give the log's tokens in place of the counters'.
func (t *tick) reportLoggedTokens() {
	for i := range t.result.Sources {
		result := &t.result.Sources[i]
		if !t.lacksCounters && (result.Verdict == counters.Opened || result.Verdict == counters.Switched) {
			continue
		}
		result.PromptTokens = 0
		result.GenerationTokens = 0
		for j := range t.parts {
			if p := &t.parts[j]; result.Name == "" || result.Name == p.Model {
				result.PromptTokens += intervals.PromptTokens(&p.Interval)
				result.GenerationTokens += p.Values[store.GenerationTokens]
			}
		}
	}
}

// describeWithoutCounters corrects what the tick says of a server that has no
// counters: it has no opening balance, and without its log its usage is not zero.
func (h *History) describeWithoutCounters(t *tick) {
	t.events = slices.DeleteFunc(t.events, func(e store.Event) bool { return e.Kind == store.Opening })
	var detail string
	switch {
	case t.usage.FromLog && t.Logged.Problem == "", h.LeavesAProcessToAnother():
	case !t.usage.FromLog && !h.LogAccount.IsSettled():
		detail = "counting from now on"
	default:
		detail = "usage is unknown"
	}
	for i := range t.result.Sources {
		if result := &t.result.Sources[i]; result.Verdict != counters.NoReading && (result.Verdict == counters.Opened || detail != "") {
			result.Event = ""
			result.Detail = detail
		}
	}
	if !t.usage.FromLog {
		h.Booking.Unapplied = nil // no row will ever show those probes
	}
}
