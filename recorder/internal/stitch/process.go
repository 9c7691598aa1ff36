package stitch

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// Process is the stitching state of a server, or of one model behind a router.
// It is a value: [Process.Step] returns a new one and leaves the old as it was.
type Process struct {
	// Routed is the model's name behind a router, and otherwise empty.
	Routed string `json:"routed,omitempty"`
	// Generation changes whenever another process is found in this one's place.
	Generation int `json:"generation,omitempty"`

	Seen
	// Recent are the identities that this one replaced.
	Recent []Identity `json:"recent,omitempty"`
	// Stale is set after an answer that fell under an unchanged identity.
	Stale bool `json:"stale,omitempty"`
	// Mixed is set once another server has answered for this one, or its address has changed.
	Mixed                  bool    `json:"mixed,omitempty"`
	BusiestTokensPerSecond float64 `json:"busiest_tokens_per_second,omitempty"`

	Timeline
	Probing
}

// Seen is what the readings of the present process have shown.
type Seen struct {
	Engine               string   `json:"engine,omitempty"`
	Identity             Identity `json:"identity,omitzero"`
	Revision             int      `json:"revision,omitempty"`
	PromptIncludesCached bool     `json:"prompt_includes_cached,omitempty"`
	Name                 string   `json:"name,omitempty"`
	// Labels are the last reading's model labels, and Models the names it was stored under.
	Labels []string `json:"labels,omitempty"`
	Models []string `json:"models,omitempty"`

	Counters   []Counter       `json:"counters,omitempty"`
	Histograms []Histogram     `json:"histograms,omitempty"`
	Created    []SeriesCreated `json:"births,omitempty"`
	// Carried are cache hits that exceeded the last interval's prompt.
	Carried []Carry `json:"carried,omitempty"`
}

// Carry is one model's cache hits that wait for their prompt tokens.
type Carry struct {
	Label  string `json:"label"`
	Tokens int64  `json:"tokens"`
}

// legacyScrape is one try at reading a process.
type legacyScrape struct {
	// AtMs is the stamp, which by rule 9 may be ahead of ClockMs, the clock's own time.
	AtMs, ClockMs int64
	State         store.State
	Detail        string
	// NeedsPerson marks a trouble that will not pass by itself.
	NeedsPerson bool
	// Reading is set when State is Up.
	Reading *Reading
	// Logged is what the server's log adds to a reading; nil without a usable log.
	Logged *Logged
}

// Logged is the requests that a log has shown since the last reading.
type Logged struct {
	Requests int64
	// Whole says that this is the first look, so the log may begin before the last reading.
	Whole bool
	// Silent says that the log has not grown. If tokens were generated, it is not this server's.
	Silent bool
}

// Verdict says how a reading relates to the one before.
type Verdict int

// The verdicts.
const (
	NoReading Verdict = iota
	Opened
	Continued
	// Started is a first reading of a server that was seen to start.
	Started
	Restarted
	Switched
	stale
)

// Result is what an attempt came to.
type Result struct {
	// The first three are the attempt's, unless its answer was stale.
	NeedsPerson bool
	State       store.State
	Detail      string
	Verdict     Verdict
	// Counted is the prompt and generation tokens of this reading: new usage, or
	// for Opened and Switched what was left out.
	Counted struct{ PromptTokens, GenerationTokens int64 }
	// Intervals may hold earlier ones that waited for a probe, and may lack this reading's.
	Intervals []store.Interval
	Events    []store.Event
}

// Step stitches one attempt. Series with no model label go under defaultModel,
// unless the server has named its model.
func (p Process) Step(defaultModel string, a legacyScrape) (Process, Result) {
	result := Result{State: a.State, Detail: a.Detail, NeedsPerson: a.NeedsPerson}
	var j judgement
	if a.State == store.Up {
		if p.ReadClockMs > a.ClockMs+olderServerMs {
			p.ReadClockMs = 0 // that clock was wrong
		}
		j = p.judge(a.AtMs, a.Reading)
		if j.verdict != stale && j.verdict != Continued {
			result.Intervals = p.endProbing()
		}
	}
	switch {
	case j.verdict == stale:
		p.Stale, result.State, result.Detail = true, store.BadResponse, j.reason
	case a.State == store.Up:
		p.read(defaultModel, a, j, &result)
	}
	p.pass(a.AtMs, result.State, result.Detail, &result)
	if len(p.Leases) == 0 {
		result.Intervals = append(result.Intervals, p.release()...)
	}
	return p, result
}

func (p *Process) read(defaultModel string, a legacyScrape, j judgement, result *Result) {
	r := a.Reading
	base := p.without(j.reborn)
	if j.verdict != Continued && j.reborn == nil {
		p.remember(r.Identity)
		base = Seen{Revision: r.Revision}
	}
	next, intervals := base.count(r, a.Logged, j.verdict != Continued)
	next.Name, next.Models = cmp.Or(r.Name, base.Name), make([]string, len(intervals))
	for i := range intervals {
		interval := &intervals[i]
		interval.Model = cmp.Or(p.Routed, r.Models[i].Label, next.Name, defaultModel)
		interval.StartMs, interval.EndMs, next.Models[i] = j.startMs, a.AtMs, interval.Model
		result.Counted.PromptTokens += promptTokens(interval)
		result.Counted.GenerationTokens += interval.Values[store.GenerationTokens]
	}

	switch j.verdict {
	case Opened, Switched:
		for i := range intervals {
			result.Events = append(result.Events, leaveOut(&intervals[i], j))
		}
	case Restarted:
		intervals[0].Values[store.Restarts] = 1
		result.Events = append(result.Events, store.Event{
			Kind: store.Restart, FromMs: a.AtMs, UntilMs: a.AtMs, Model: intervals[0].Model, Detail: j.reason,
		})
		fallthrough
	default:
		tokens := result.Counted.PromptTokens + result.Counted.GenerationTokens
		p.BusiestTokensPerSecond = max(p.BusiestTokensPerSecond, tokensPerSecond(tokens, a.AtMs-j.startMs))
	}
	result.Verdict, p.Mixed = j.verdict, p.Mixed || j.verdict == Switched
	result.Events = append(result.Events, p.closeHoles(a.AtMs, j.coveredFromMs)...)
	p.Seen, p.Stale = next, false
	p.ReadMs, p.ReadClockMs, p.FirstGoneMs, p.GoneMs = a.AtMs, a.ClockMs, 0, 0
	if len(p.Held) > 0 {
		intervals = slices.Concat(p.Held, intervals)
	}
	p.Held = intervals
}

// remember notes the identity that is being replaced.
func (p *Process) remember(next Identity) {
	const kept = 8
	if p.Identity.known() && !p.Identity.same(next) {
		p.Recent = slices.Concat(p.Recent[max(0, len(p.Recent)-kept+1):], []Identity{p.Identity})
	}
}

// leaveOut moves an interval's counts into the event that shows them apart.
func leaveOut(interval *store.Interval, j judgement) store.Event {
	event := store.Event{
		Kind: store.Opening, FromMs: interval.EndMs, UntilMs: interval.EndMs, Model: interval.Model, Detail: j.reason,
		PromptTokens: promptTokens(interval), GenerationTokens: interval.Values[store.GenerationTokens],
		CachedTokens: interval.Get(store.CachedTokens), Requests: interval.Get(store.Requests),
	}
	if j.verdict == Switched {
		event.Kind = store.Switched
	}
	clear(interval.Values[:store.Restarts])
	for i := range interval.Histograms {
		clear(interval.Histograms[i].Counts)
		interval.Histograms[i].SumMs = 0
	}
	return event
}

func promptTokens(interval *store.Interval) int64 {
	return interval.Values[store.UncachedTokens] + interval.Values[store.CachedTokens]
}
