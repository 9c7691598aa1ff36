package stitch

import (
	"math"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// Logged is what one read of a server's request records found. They come from
// its log or, for llama-swap, from its activity API; both are called the log here.
type Logged struct {
	// Name is the log as messages call it.
	Name string
	// Problem says why the log could not be read, and what to do. The read then found nothing.
	Problem string
	// Unusable says why a log that could be read does not show all the server's requests.
	Unusable string
	From     LogPosition
	Tally    requestlog.Tally
	// Interrupted says that the read stopped before the log's end.
	Interrupted bool
	// Gap says that records since the last read may be gone, and LostRequests how many, if that is known.
	Gap          bool
	LostRequests int64
	// Restarted says that the server has restarted and forgotten its records.
	Restarted bool

	// HasCounters says that the server also has counters, with which the log is checked.
	HasCounters bool
	// HasRequestLines says that some line was about a request, even one that has not ended.
	HasRequestLines bool
	// Open has the open requests by source name.
	Open map[string]requestlog.Open
	// ModelFile is the file that a single server's latest process has loaded, if the log shows it.
	ModelFile string
}

// LogPosition is where a read of a log began.
type LogPosition int

// The positions.
const (
	// AtCursor is where the last read stopped.
	AtCursor LogPosition = iota
	// AtEnd is for a first read, which skips what the log holds.
	AtEnd
	// AtCreation is the start of a log that did not exist at the last tick.
	AtCreation
	// AtFormat1Cursor is where a release that took only the number of requests
	// from the log had stopped, together with its last reading.
	AtFormat1Cursor
)

// logAccount says whether usage comes from a log or from the counters. At each
// tick it comes from one of them, never from both.
type logAccount struct {
	// InStep says that what the log shows next has not been booked from the counters.
	InStep bool `json:"in_step,omitempty"`
	// ReadUntilMs is the last tick at which the log was read to its end.
	ReadUntilMs int64 `json:"read_until_ms,omitempty"`
	// UnbrokenFromMs is the time from which no record is known to be missing.
	UnbrokenFromMs int64 `json:"unbroken_from_ms,omitempty"`
	// Down is from the first to the last attempt since ReadUntilMs that found no server.
	Down TimeRange `json:"down,omitzero"`
	// Failed says that the last read had a problem.
	Failed bool `json:"failed,omitempty"`
	// QuietReads counts the latest reads with no line about a request, up to minQuietReads.
	QuietReads int `json:"quiet_reads,omitempty"`
	// Silent says that tokens were served while the log showed no request, and that it has shown none since.
	Silent bool `json:"silent,omitempty"`
	// Unusable says that the last tick used the counters, because the log is of no use.
	Unusable bool `json:"unusable,omitempty"`
	// Untimed says that the latest requests were logged without token counts.
	Untimed bool `json:"untimed,omitempty"`
	// Checks are by source name.
	Checks map[string]requestlog.CrossCheck `json:"checks,omitempty"`
	// Model is the first model of the last reading that had one, and ModelFile the file that the log gave for it.
	Model     string `json:"model,omitempty"`
	ModelFile string `json:"model_file,omitempty"`
	// Unknown are the fields that the latest requests of each model did not show, where there are any.
	Unknown map[string]store.FieldSet `json:"unknown,omitempty"`
}

// UsageIsLogged reports whether usage is being taken from a log, which counts a probe whole.
func (h *History) UsageIsLogged() bool {
	return h.LogAccount.InStep && !h.LogAccount.Silent && !h.LogAccount.Unusable
}

// chooseUsageSource decides whether this tick's usage comes from its log.
func (h *History) chooseUsageSource(t *tick) {
	log := t.Logged
	account := &h.LogAccount
	if log == nil {
		return
	}
	if log.Problem == "" && (log.From == AtFormat1Cursor || log.From == AtCreation) {
		*account = logAccount{InStep: true, ReadUntilMs: h.AttemptMs, UnbrokenFromMs: h.AttemptMs, Checks: account.Checks}
	}
	switch {
	case !account.InStep || log.From == AtEnd || log.Unusable != "" && log.HasCounters:
	case log.Problem != "":
		// One failure may pass. After two, the counters take over if there are any.
		t.isLogged = !log.HasCounters || !account.Failed && !account.Silent
	default:
		t.isLogged = !account.Silent || log.HasRequestLines
	}
}

// logOutlivesProcess reports whether the log shows all that was served by a process that has gone.
func (t *tick) logOutlivesProcess() bool { return t.isLogged && !t.Logged.Gap }

// isLogAtEnd reports whether the log has been read up to this tick.
func (t *tick) isLogAtEnd() bool {
	return t.Logged != nil && t.Logged.Problem == "" && !t.Logged.Interrupted
}

// logCompleteUntilMs returns the time after which the log may still add to the rows.
func (h *History) logCompleteUntilMs(t *tick) int64 {
	if !t.isLogged {
		return math.MaxInt64
	}
	return h.LogAccount.ReadUntilMs
}

// applyLog puts the log's usage in place of the counters' in the tick's parts,
// or else hands over from one to the other.
func (h *History) applyLog(t *tick) {
	account := &h.LogAccount
	if t.Logged == nil && !account.InStep && account.Checks == nil && !t.lacksCounters {
		return
	}
	if t.lacksCounters && !t.HasReplicas {
		h.nameIdleParts(t)
	}
	continues := t.hasVerdict(Continued)
	if t.isLogged && t.Logged.From == AtCreation && (continues || !t.hasReading && !isGone(t.result.State)) {
		t.isLogged = false // the file may have been moved here, with lines from before the last tick
	}
	if t.isLogged && t.Logged.From == AtFormat1Cursor && continues && t.logExceedsCounters() {
		t.isLogged = false // a last run with no log has counted those lines from the counters
	}

	if t.isLogged {
		h.takeUsageFromLog(t)
	} else {
		h.takeUsageFromCounters(t)
	}
	if t.lacksCounters {
		h.describeWithoutCounters(t)
	}
	account.Failed = t.Logged != nil && t.Logged.Problem != ""
	if t.isLogAtEnd() {
		account.ReadUntilMs = t.stampMs
		account.Down = TimeRange{}
	} else if account.InStep && isGone(t.result.State) {
		account.Down.UntilMs = t.stampMs
		if account.Down.FromMs == 0 {
			account.Down.FromMs = t.stampMs
		}
	}
	if len(t.parts) > 0 && t.hasReading {
		account.Model = t.parts[0].Model
		if t.isLogAtEnd() {
			account.ModelFile = t.Logged.ModelFile
		}
	}
	t.result.IsLogged = t.isLogged
}

func (t *tick) hasVerdict(verdict Verdict) bool {
	return slices.ContainsFunc(t.result.Sources, func(r SourceResult) bool { return r.Verdict == verdict })
}

// nameIdleParts is for a server that loads models on request and has none
// loaded. Its reading goes under the last model that it had, or into no row.
func (h *History) nameIdleParts(t *tick) {
	if t.Answers[0].Sources[0].Reading.Models[0].Label != "" {
		return
	}
	idle := &t.parts[0]
	idle.source.Models = nil
	t.result.Sources[0].Models = nil
	idle.Model = h.LogAccount.Model
	if idle.Model == "" {
		t.parts = nil
	}
}

// describeWithoutCounters corrects what the tick says of a server that has no
// counters: it has no opening balance, and without its log its usage is not zero.
func (h *History) describeWithoutCounters(t *tick) {
	t.events = slices.DeleteFunc(t.events, func(e store.Event) bool { return e.Kind == store.Opening })
	var detail string
	switch {
	case t.isLogged && t.Logged.Problem == "":
	case !t.isLogged && h.LogAccount.InStep:
		detail = "counting from now on"
	default:
		detail = "usage is unknown"
	}
	for i := range t.result.Sources {
		if result := &t.result.Sources[i]; result.Verdict != NoReading && (result.Verdict == Opened || detail != "") {
			result.Event = ""
			result.Detail = detail
		}
	}
	if !t.isLogged {
		h.Unapplied = nil // no row will ever show those probes
	}
}

// takeUsageFromCounters leaves the parts as the counters made them, but for what
// a log has left open. If a log is in step after this tick, it takes over at the next.
func (h *History) takeUsageFromCounters(t *tick) {
	account := &h.LogAccount
	h.closeCrossChecks(t)
	// The counters hold nothing unread if they were just read, are gone, or will give an opening balance.
	hasUnreadCounters := !t.hasReading && !isGone(t.result.State) && t.result.State != store.NoMetrics && h.FirstReadingMs != 0
	account.InStep = t.isLogAtEnd() && (!hasUnreadCounters || account.Silent)
	account.Unusable = t.Logged != nil && t.Logged.Unusable != ""
	account.Silent = account.Silent && account.InStep && t.Logged.From == AtCursor
	account.UnbrokenFromMs = t.stampMs
	account.Untimed = false
	for i := range t.parts {
		p := &t.parts[i]
		switch {
		case account.Silent:
			markEstimated(&p.Interval)
		case h.UsageIsLogged() && p.StartMs == p.EndMs:
			h.clearUsage(p, t.Logged) // a first reading already has the fields of the rows to come
		}
	}
}

// takeUsageFromLog replaces the counters' usage in the tick's parts.
func (h *History) takeUsageFromLog(t *tick) {
	log := t.Logged
	account := &h.LogAccount
	account.Silent = false
	account.Unusable = false
	var rises, lost map[string]requestlog.Tokens
	if log.HasCounters {
		rises = t.counterRises()
		lost = h.crossCheck(t, rises)
	}
	h.noteBreak(t)
	h.addIdleParts(t)
	h.noteUnknownFields(t)
	for i := range t.parts {
		h.clearUsage(&t.parts[i], log)
	}
	for _, usage := range log.Tally.Usages {
		p := h.partFor(t, usage.Model, h.modelOf(t, usage))
		usage.AddTo(&p.Interval)
		p.StartMs = min(p.StartMs, max(account.ReadUntilMs, account.Down.UntilMs))
	}
	h.bookShortfalls(t, lost)
	for i := range t.parts {
		p := &t.parts[i]
		if p.source == nil || log.HasRequestLines {
			continue
		}
		if name := p.source.Name; lost[name].Sum() > 0 || h.isUnexplained(t, name, rises[name]) {
			forget(&p.Interval, store.Fields(store.Requests, store.Aborted, store.Failed))
		}
	}
	h.coverLoggedTime(t)
	t.reportLoggedTokens()
}

// clearUsage gives a part the fields and histograms of request records, all at
// zero. Its gauges, restarts, progress and draft counters stay.
func (h *History) clearUsage(p *part, log *Logged) {
	forget(&p.Interval, requestlog.Fields())
	p.Known |= requestlog.Fields() | probeFields() | store.Fields(store.Restarts)
	if !log.HasCounters {
		p.Known &^= h.LogAccount.Unknown[p.Model]
	}
	p.Histograms = nil
	new(requestlog.Usage).AddTo(&p.Interval)
}

// noteUnknownFields remembers which fields each model's requests do not show, as
// behind llama-swap some engines' do not, so that its idle rows do not claim them.
func (h *History) noteUnknownFields(t *tick) {
	if t.Logged.HasCounters {
		return
	}
	account := &h.LogAccount
	for _, usage := range t.Logged.Tally.Usages {
		var shown store.Interval
		usage.AddTo(&shown)
		switch unknown := requestlog.Fields() &^ shown.Known; {
		case tokens(&shown) == 0:
		case unknown == 0:
			delete(account.Unknown, usage.Model)
		case account.Unknown == nil:
			account.Unknown = map[string]store.FieldSet{usage.Model: unknown}
		default:
			account.Unknown[usage.Model] = unknown
		}
	}
}

// addIdleParts gives a row to a server that runs but gave no reading, since its log says what it served.
func (h *History) addIdleParts(t *tick) {
	if t.hasReading || len(t.parts) > 0 || isGone(t.result.State) || !t.isLogAtEnd() {
		return
	}
	for _, s := range h.Sources {
		for _, model := range s.Models {
			if !s.Unlisted && s.GoneMs == 0 {
				t.parts = append(t.parts, part{Interval: store.Interval{Model: model, StartMs: h.AttemptMs, EndMs: t.stampMs}, source: s})
			}
		}
	}
}

// modelOf returns the name under which logged usage is stored. The log of a
// single server names only the model's file, and the process that loaded it may
// have gone by the time of the tick.
func (h *History) modelOf(t *tick, usage *requestlog.Usage) string {
	account := &h.LogAccount
	var current string
	if t.hasReading && len(t.parts) > 0 && !t.Answers[0].Router {
		current = t.parts[0].Model
	}
	switch {
	case usage.Model != "":
		return usage.Model
	case current != "" && !usage.Superseded && t.isLogAtEnd():
		return current
	case account.Model != "" && (usage.ModelFile == account.ModelFile || usage.ModelFile == ""):
		return account.Model
	case current != "" && (usage.ModelFile == t.Logged.ModelFile || usage.ModelFile == ""):
		return current
	case usage.ModelFile != "":
		return usage.ModelFile
	}
	return h.DefaultModel
}

// partFor returns the tick's part for a model, which it adds if no reading has.
func (h *History) partFor(t *tick, sourceName, model string) *part {
	for i := range t.parts {
		if t.parts[i].Model == model {
			return &t.parts[i]
		}
	}
	added := part{Interval: store.Interval{Model: model, StartMs: h.AttemptMs, EndMs: t.stampMs}}
	if at, found := h.findSource(h.Address, sourceName); found && slices.Contains(h.Sources[at].Models, model) {
		added.source = h.Sources[at]
	}
	h.clearUsage(&added, t.Logged)
	t.parts = append(t.parts, added)
	return &t.parts[len(t.parts)-1]
}

// reportLoggedTokens makes the tick's result give the log's tokens in place of the counters'.
func (t *tick) reportLoggedTokens() {
	for i := range t.result.Sources {
		result := &t.result.Sources[i]
		if !t.lacksCounters && (result.Verdict == Opened || result.Verdict == Switched) {
			continue
		}
		result.PromptTokens = 0
		result.GenerationTokens = 0
		for j := range t.parts {
			if p := &t.parts[j]; result.Name == "" || result.Name == p.Model {
				result.PromptTokens += promptTokens(&p.Interval)
				result.GenerationTokens += p.Values[store.GenerationTokens]
			}
		}
	}
}
