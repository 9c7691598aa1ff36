package incident

import (
	"math"
	"slices"
	"time"

	"github.com/tokrec/tokrec/store"
)

const hourMs = float64(time.Hour / time.Millisecond)

// comparison is a figure in an incident and before it. One that is not known is
// NaN, which fails every comparison, so that no cause rests on it.
type comparison struct {
	now float64
	// usual is the median of the half-hours before, and busy their 90th percentile.
	usual, busy float64
	// figure works it out for a sample.
	figure func(*sample) float64
}

func (c comparison) isKnown() bool { return !math.IsNaN(c.now) && !math.IsNaN(c.usual) }

// factor is how many times the usual the figure is.
func (c comparison) factor() float64 { return c.now / c.usual }

func (c comparison) isAboveBusy() bool {
	const margin = 1.2
	return c.now > margin*c.busy
}

// evidence compares an incident's traffic with that of the days before.
type evidence struct {
	during *sample
	// countsRequests is false for a server on which generated tokens must stand in for requests.
	countsRequests bool
	// traffic is requests an hour. Its usual is that of the same time of day, where there is one.
	traffic comparison
	// generatedPerHour and computedPerHour are the two kinds of work that fill a server.
	generatedPerHour, computedPerHour comparison
	// promptSize and computedSize are the tokens for each request: all, and those that the cache did not hold.
	promptSize, computedSize comparison
	cachedShare              comparison
	// perTokenMs is the time for each generated token, of real traffic or else of probes.
	perTokenMs comparison
	waiting    comparison
	// prefillMs is the prefill time for each generated token, where requests are not counted.
	prefillMs comparison
}

func newEvidence(during *sample, before []slot, e episode) *evidence {
	compare := func(figure func(*sample) float64) comparison { return compareWith(during, before, figure) }
	countsRequests := during.known.Has(store.Requests)
	requests := func(s *sample) float64 {
		if countsRequests {
			return s.requests
		}
		return s.generatedTokens
	}
	requestsPerHour := func(s *sample) float64 { return requests(s) * hourMs / s.lengthMs }
	promptSize := func(s *sample) float64 {
		if countsRequests {
			return (s.promptTokens() - s.untimedPromptTokens) / (s.requests - s.untimedRequests)
		}
		return s.promptTokens() / s.generatedTokens
	}
	found := &evidence{
		during: during, countsRequests: countsRequests,
		traffic:          compare(requestsPerHour),
		generatedPerHour: compare(func(s *sample) float64 { return s.generatedTokens * hourMs / s.lengthMs }),
		computedPerHour:  compare(func(s *sample) float64 { return s.uncachedTokens * hourMs / s.lengthMs }),
		promptSize:       compare(promptSize),
		computedSize:     compare(func(s *sample) float64 { return promptSize(s) * s.uncachedTokens / s.promptTokens() }),
		cachedShare:      compare(func(s *sample) float64 { return s.cachedTokens / s.promptTokens() }),
		perTokenMs:       compare(func(s *sample) float64 { return s.perToken().value() }),
		prefillMs:        compare(func(s *sample) float64 { return s.prefillPerGeneratedToken().value() }),
		waiting:          compare(func(s *sample) float64 { return s.waiting.value() }),
	}
	if atThisHour := compareWith(during, atSameTimeOfDay(before, e), requestsPerHour); atThisHour.isKnown() {
		found.traffic.usual = atThisHour.usual
	}
	if !found.perTokenMs.isKnown() {
		found.perTokenMs = compare(func(s *sample) float64 { return s.probeTPOT.value() })
	}
	return found
}

func compareWith(during *sample, before []slot, figure func(*sample) float64) comparison {
	isFinite := func(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }
	c := comparison{now: math.NaN(), usual: math.NaN(), busy: math.NaN(), figure: figure}
	now := figure(during)
	if !isFinite(now) {
		return c
	}
	c.now = now
	values := make(sortedValues, 0, len(before))
	for i := range before {
		if value := figure(&before[i].sample); isFinite(value) {
			values = append(values, value)
		}
	}
	if len(values) > 0 {
		slices.Sort(values)
		c.usual = values.percentile(50)
		c.busy = values.percentile(90)
	}
	return c
}

// atSameTimeOfDay returns the slots that lie whole days before a part of the episode.
func atSameTimeOfDay(slots []slot, e episode) (same []slot) {
	first := e.fromMs / slotMs
	for i := range slots {
		slotsAfterFirst := ((slots[i].index-first)%slotsInADay + slotsInADay) % slotsInADay
		if first+slotsAfterFirst <= e.untilMs/slotMs {
			same = append(same, slots[i])
		}
	}
	return same
}

// cause names the one change that best explains the incident.
func (e *evidence) cause() Cause {
	// clearFactor is the least change that counts as an explanation.
	const clearFactor = 2
	// More requests explain nothing while the server does no more work than on an ordinary busy day.
	isOverworked := e.generatedPerHour.isAboveBusy() || e.computedPerHour.isAboveBusy()
	promptsGrew := e.computedSize.factor() >= clearFactor
	tokensSlowed := e.perTokenMs.factor() >= clearFactor
	switch {
	case isOverworked && promptsGrew && e.traffic.factor() > e.computedSize.factor():
		return MoreTraffic
	case tokensSlowed && !isOverworked && e.perTokenMs.factor() > e.computedSize.factor():
		return SlowerServer
	case promptsGrew:
		return e.causeOfMorePromptWork()
	case e.traffic.isAboveBusy() || e.generatedPerHour.isAboveBusy():
		return MoreTraffic
	case tokensSlowed && e.generatedPerHour.isKnown():
		return SlowerServer
	}
	return Unknown
}

// causeOfMorePromptWork says why each request had more prompt tokens to compute.
func (e *evidence) causeOfMorePromptWork() Cause {
	if e.countsOnlyComputedTokens() {
		return Unknown
	}
	missedFactor := e.computedSize.factor() / e.promptSize.factor()
	if missedFactor > e.promptSize.factor() {
		return CacheMisses
	}
	return LongerPrompts
}

// countsOnlyComputedTokens is true of an older llama.cpp with no log, on which
// a longer prompt and a cache miss look the same.
func (e *evidence) countsOnlyComputedTokens() bool {
	return !e.countsRequests && !e.during.known.Has(store.CachedTokens)
}
