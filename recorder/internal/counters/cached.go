package counters

import (
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// A vLLM with no counter of cached prompt tokens has its prefix cache's hits
// stand in for one. Those are counted when a prompt is looked up, which is before
// its prefill ends, and again at each retry while KV space is short. So they are
// used only while the lookups agree with the prompt counter.

const (
	// maxTokensInPrefill is how far the lookups may be from the prompt counter while
	// requests run. It allows for one long prompt; a few seconds of retries exceed it.
	maxTokensInPrefill = 256 << 10
	// lookupTolerancePercent of the prompt may stay unexplained, for requests that are cancelled in their prefill.
	lookupTolerancePercent = 1
)

// earlyHits is one model's cache hits that wait for their prompt tokens.
type earlyHits struct {
	Label  string `json:"label"`
	Tokens int64  `json:"tokens"`
	// ExcessLookups and PromptTokens are sums over the intervals since the two counters last agreed.
	ExcessLookups int64 `json:"excess_lookups,omitempty"`
	PromptTokens  int64 `json:"prompt_tokens,omitempty"`
}

// separateCached takes the cached tokens out of each prompt. It returns the hits that wait for the next interval.
func (b *Baseline) separateCached(r *observed.Reading, counters []observed.Counter, counted []store.Interval) (next []earlyHits) {
	for i := range counted {
		interval := &counted[i]
		early := earlyHits{Label: r.Models[i].Label}
		if at := slices.IndexFunc(b.EarlyHits, func(e earlyHits) bool { return e.Label == early.Label }); at >= 0 {
			early = b.EarlyHits[at]
		}
		isStandIn := slices.ContainsFunc(counters, func(c observed.Counter) bool {
			return c.RunsAhead && c.Model == early.Label && c.Rank == b.rankInUse(counters, &c)
		})
		if isStandIn {
			early.checkHits(interval)
		}
		if isStandIn && early != (earlyHits{Label: early.Label}) {
			next = append(next, early)
		}
		intervals.Forget(interval, store.Fields(store.ExcessLookups))
		values := &interval.Values
		values[store.CachedTokens] = min(values[store.CachedTokens], values[store.UncachedTokens])
		values[store.UncachedTokens] -= values[store.CachedTokens]
	}
	return next
}

// checkHits gives an interval the hits that are known to belong to counted prompts, and
// keeps the others for the next. It makes the cached tokens unknown if the counters disagree.
func (e *earlyHits) checkHits(interval *store.Interval) {
	prompt := interval.Values[store.UncachedTokens]
	newHits := interval.Values[store.CachedTokens]
	hits := e.Tokens + newHits
	e.ExcessLookups += interval.Values[store.ExcessLookups]
	e.PromptTokens += prompt
	disagreement := max(e.ExcessLookups, -e.ExcessLookups)
	mayBeInPrefill := interval.Values[store.Running] > 0 && disagreement <= maxTokensInPrefill
	switch {
	case !interval.Known.Has(store.ExcessLookups):
		// With no lookups to go by, hits beyond the prompt wait for one interval.
		*e = earlyHits{Label: e.Label, Tokens: min(newHits, max(hits-prompt, 0))}
	case disagreement > 0 && mayBeInPrefill:
		e.Tokens = min(hits, max(e.ExcessLookups, 0))
	case hits == 0 || 100*disagreement <= lookupTolerancePercent*e.PromptTokens:
		*e = earlyHits{Label: e.Label}
	default:
		*e = earlyHits{Label: e.Label}
		intervals.Forget(interval, store.Fields(store.CachedTokens))
		return
	}
	interval.Values[store.CachedTokens] = hits - e.Tokens
}
