package incident

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tokrec/tokrec/store"
)

const tickMs = tickSeconds * 1000

// steady is two days of a server whose every tick is alike, but for the 12 ticks from faultTick.
type steady struct {
	intervals []store.Interval
	probes    []store.Probe
}

const faultTick, faultTicks = 400, 12

// tickLoad is what one tick of a steady server shows. Zero counts and times are not reported.
type tickLoad struct {
	requests, failed, uncached, cached, generated, waiting int64
	prefillMs                                              int64
	ttftMs, queueMs, tokenMs                               int64
	probeTTFTMs, probeTokenMs                              int64
	probeError                                             string
}

func newSteady(usual, fault tickLoad) (s steady) {
	for tick := range int64(576) {
		load := usual
		if tick >= faultTick && tick < faultTick+faultTicks {
			load = fault
		}
		interval := store.Interval{Model: "m", StartMs: weekStartMs + tick*tickMs, EndMs: weekStartMs + (tick+1)*tickMs}
		interval.Add(store.UncachedTokens, load.uncached)
		interval.Add(store.GenerationTokens, load.generated)
		interval.Add(store.DecodeMs, load.generated*load.tokenMs)
		interval.Add(store.PrefillMs, load.prefillMs)
		if usual.cached > 0 {
			interval.Add(store.CachedTokens, load.cached)
		}
		interval.Add(store.Waiting, load.waiting)
		if usual.requests > 0 {
			interval.Add(store.Requests, load.requests)
			interval.Add(store.Failed, load.failed)
			interval.Histograms = []store.Histogram{
				{Metric: store.TimeToFirstToken, Counts: []int64{load.requests}, SumMs: load.requests * load.ttftMs},
				{Metric: store.Queue, Counts: []int64{load.requests}, SumMs: load.requests * load.queueMs},
			}
		}
		s.intervals = append(s.intervals, interval)
		if usual.probeTTFTMs > 0 {
			s.probes = append(s.probes, store.Probe{
				AtMs: interval.StartMs + 5, Source: store.FromTick, Model: "m", Error: load.probeError,
				TTFTUs: 1000 * load.probeTTFTMs, TPOTUs: 1000 * load.probeTokenMs,
			})
		}
	}
	return s
}

func summarise(incidents []Incident) (lines []string) {
	for _, i := range incidents {
		var times string
		if i.ValueMs != nil {
			times = fmt.Sprintf(" %.0f/%.0f", *i.ValueMs, *i.UsualMs)
		}
		from := (i.FromMs-weekStartMs)/tickMs - faultTick
		until := (i.UntilMs-weekStartMs)/tickMs - faultTick
		lines = append(lines, fmt.Sprintf("%d-%d %s %s %s%s %s: %s", from, until, i.Kind, i.Source, i.Metric, times, i.Cause, i.FullDetail()))
	}
	return lines
}

func TestEachKindAndCause(t *testing.T) {
	busy := tickLoad{requests: 50, uncached: 10_000, cached: 40_000, generated: 10_000, ttftMs: 200, tokenMs: 20}
	countersOnly := tickLoad{uncached: 10_000, generated: 10_000, tokenMs: 20, probeTTFTMs: 50, probeTokenMs: 20}
	noLog := tickLoad{uncached: 10_000, cached: 40_000, generated: 10_000, prefillMs: 5000, tokenMs: 20}
	idle := tickLoad{probeTTFTMs: 50, probeTokenMs: 20}
	for name, c := range map[string]struct {
		usual  tickLoad
		change func(*tickLoad)
		want   []string
	}{
		"twice the usual is no incident": {busy, func(l *tickLoad) { l.ttftMs = 500 }, nil},
		"more traffic": {busy, func(l *tickLoad) {
			*l = tickLoad{requests: 200, uncached: 40_000, cached: 160_000, generated: 40_000, ttftMs: 5000, queueMs: 4000, tokenMs: 30}
		}, []string{"0-12 slow server ttft 5000/200 more_traffic: 2,400 requests an hour (usual 600); 80% of the wait was queue"}},
		"longer prompts": {busy, func(l *tickLoad) { l.uncached, l.cached, l.ttftMs = 50_000, 200_000, 900 },
			[]string{"0-12 slow server ttft 900/200 longer_prompts: 5,000 prompt tokens a request (usual 1,000); 600 requests an hour (usual 600)"}},
		"cache misses": {busy, func(l *tickLoad) { l.uncached, l.cached, l.ttftMs = 50_000, 0, 900 },
			[]string{"0-12 slow server ttft 900/200 cache_misses: 0% of prompt tokens cached (usual 80%); 600 requests an hour (usual 600)"}},
		"a slower server": {busy, func(l *tickLoad) { l.tokenMs = 80 },
			[]string{"0-12 slow server tpot 80/20 slower_server: 80.0 ms a token (usual 20.0); 600 requests an hour (usual 600)"}},
		"nothing else changed": {busy, func(l *tickLoad) { l.ttftMs = 900 },
			[]string{"0-12 slow server ttft 900/200 unknown: 1,000 prompt tokens a request (usual 1,000); 600 requests an hour (usual 600)"}},
		"failed requests": {busy, func(l *tickLoad) { l.failed = 25 },
			[]string{"0-12 failing server  unknown: 300 requests failed (usual 0%); 1,000 prompt tokens a request (usual 1,000); 600 requests an hour (usual 600)"}},
		"a queue that is not timed": {countersOnly, func(l *tickLoad) { l.waiting, l.uncached, l.generated = 9, 30_000, 30_000 },
			[]string{"0-12 slow server queue more_traffic: 360,000 generated tokens an hour (usual 120,000); 9 waiting (usual 0)"}},
		"only computed tokens are counted": {countersOnly, func(l *tickLoad) { l.uncached, l.probeTTFTMs = 80_000, 2000 },
			[]string{"0-12 slow tick ttft 2000/50 unknown: 8.00 prompt tokens for each generated one (usual 1.00); " +
				"a `log` would tell longer prompts from cache misses; 120,000 generated tokens an hour (usual 120,000)"}},
		"longer prompts with no log": {noLog, func(l *tickLoad) { l.uncached, l.cached, l.prefillMs = 50_000, 200_000, 25_000 },
			[]string{"0-12 slow server prefill longer_prompts: 25.0 prompt tokens for each generated one (usual 5.00); " +
				"2.50 ms of prefill for each generated token (usual 0.50); " +
				"a `log` would tell longer prompts from shorter replies; 120,000 generated tokens an hour (usual 120,000)"}},
		"cache misses with no log": {noLog, func(l *tickLoad) { l.uncached, l.cached, l.prefillMs = 50_000, 0, 25_000 },
			[]string{"0-12 slow server prefill cache_misses: 0% of prompt tokens cached (usual 80%); " +
				"2.50 ms of prefill for each generated token (usual 0.50); 120,000 generated tokens an hour (usual 120,000)"}},
		"slow probes on an idle server": {idle, func(l *tickLoad) { l.probeTokenMs = 90 },
			[]string{"0-12 slow tick tpot 90/20 slower_server: 90.0 ms a token (usual 20.0); no other traffic"}},
		"failed probes": {idle, func(l *tickLoad) { l.probeError = "HTTP 500" },
			[]string{"0-12 failing tick  unknown: 12 probes failed; no other traffic; HTTP 500"}},
		"a hang takes in its failed probes and its queue": {countersOnly, func(l *tickLoad) { *l = tickLoad{waiting: 31, probeError: "timeout"} },
			[]string{"1-12 hung   unknown: 0 running and 31 waiting, with no progress for 55 minutes; 12 probes failed"}},
	} {
		fault := c.usual
		c.change(&fault)
		s := newSteady(c.usual, fault)
		if got := summarise(detect(s.intervals, s.probes)); !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestProbesAloneGiveNoCause(t *testing.T) {
	s := newSteady(tickLoad{probeTTFTMs: 50, probeTokenMs: 20}, tickLoad{probeTTFTMs: 50, probeTokenMs: 90})
	want := []string{"0-11 slow tick tpot 90/20 unknown: the server's counters were not read, so its load is not known"}
	if got := summarise(detect(nil, s.probes)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestImportedHistoryMayComeAfterTheLive(t *testing.T) {
	usual := tickLoad{uncached: 10_000, generated: 10_000, tokenMs: 20}
	s := newSteady(usual, tickLoad{uncached: 10_000, generated: 10_000, tokenMs: 90})
	want := summarise(detect(s.intervals, nil))
	got := summarise(detect(slices.Concat(s.intervals[500:], s.intervals[:500]), nil))
	if len(want) != 1 || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheStartIsThatOfTheCause(t *testing.T) {
	usual := tickLoad{requests: 50, uncached: 10_000, cached: 40_000, generated: 10_000, ttftMs: 200, tokenMs: 20}
	misses := tickLoad{requests: 50, uncached: 50_000, generated: 10_000, ttftMs: 900, tokenMs: 20}
	for name, c := range map[string]struct {
		// The first token takes ttftMs from one tick until another, counted from the fault's start.
		from, until, ttftMs, wantStart int64
	}{
		"the first token is slow only later":   {0, 4, 300, 0},
		"a slow tick comes just before":        {-1, 0, 900, 0},
		"it was an incident before this cause": {-5, 0, 900, -4},
	} {
		s := newSteady(usual, misses)
		for tick := c.from; tick < c.until; tick++ {
			s.intervals[faultTick+tick].Histograms[0].SumMs = usual.requests * c.ttftMs
		}
		got := detect(s.intervals, nil)
		if len(got) != 1 || got[0].Cause != CacheMisses || got[0].FromMs != s.intervals[faultTick+c.wantStart].StartMs {
			t.Errorf("%s: got %q, want cache misses from tick %d", name, summarise(got), c.wantStart)
		}
	}
}

func TestAnEmptyQueueHidesNoSlowTokens(t *testing.T) {
	usual := tickLoad{requests: 5, uncached: 1000, generated: 1000, tokenMs: 20}
	s := newSteady(usual, tickLoad{requests: 5, uncached: 1000, generated: 1000, tokenMs: 90})
	for i := range s.intervals {
		// Like TGI, this server times only the queue and the whole request.
		interval := &s.intervals[i]
		interval.Histograms[0] = store.Histogram{Metric: store.EndToEnd, Counts: []int64{usual.requests}, SumMs: interval.Values[store.DecodeMs]}
		interval.Add(store.DecodeMs, -interval.Values[store.DecodeMs])
	}
	want := []string{"0-12 slow server tpot 90/20 slower_server: 90.0 ms a token (usual 20.0); 60 requests an hour (usual 60)"}
	if got := summarise(detect(s.intervals, nil)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCancelledRequestsExplainNothing(t *testing.T) {
	usual := tickLoad{requests: 50, uncached: 10_000, cached: 40_000, generated: 10_000, ttftMs: 200, tokenMs: 20}
	slow := usual
	slow.ttftMs = 900
	s := newSteady(usual, slow)
	for i := faultTick; i < faultTick+faultTicks; i++ {
		for field, tokens := range map[store.Field]int64{store.UncachedTokens: 20_000, store.CachedTokens: 80_000} {
			s.intervals[i].Add(field, tokens)
			s.intervals[i].Add(store.UntimedUncachedTokens, tokens)
		}
	}
	want := []string{"0-12 slow server ttft 900/200 unknown: 1,000 prompt tokens a request (usual 1,000); 600 requests an hour (usual 600)"}
	if got := summarise(detect(s.intervals, nil)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCancelledOutputHidesNoSlowTokens(t *testing.T) {
	usual := tickLoad{uncached: 10_000, generated: 10_000, tokenMs: 20}
	s := newSteady(usual, tickLoad{uncached: 10_000, generated: 2000, tokenMs: 90})
	for i := faultTick; i < faultTick+faultTicks; i++ {
		s.intervals[i].Add(store.GenerationTokens, 8000)
		s.intervals[i].Add(store.UntimedGenerationTokens, 8000)
	}
	if got := detect(s.intervals, nil); len(got) != 1 || *got[0].ValueMs != 90 {
		t.Errorf("got %q, want 90 ms a token", summarise(got))
	}
}

func TestUnknownCachedTokensAreNoCacheMisses(t *testing.T) {
	usual := tickLoad{requests: 50, uncached: 10_000, cached: 40_000, generated: 10_000, ttftMs: 200, tokenMs: 20}
	s := newSteady(usual, tickLoad{requests: 50, uncached: 50_000, generated: 10_000, ttftMs: 900, tokenMs: 20})
	for i := faultTick; i < faultTick+faultTicks; i++ {
		s.intervals[i].Known &^= store.Fields(store.CachedTokens)
	}
	if got := detect(s.intervals, nil); len(got) != 1 || got[0].Cause != Unknown {
		t.Errorf("got %q, want an unknown cause", summarise(got))
	}
}

func TestAFewFirstRequestsAreNotTheUsual(t *testing.T) {
	usual := tickLoad{requests: 2, uncached: 2000, generated: 400, ttftMs: 900, tokenMs: 20}
	intervals := newSteady(usual, usual).intervals
	// Each of the first two half-hours has two short prompts, and nothing else.
	for i := range 12 {
		intervals[i].Histograms[0].SumMs = usual.requests * 135
		if i%6 > 0 {
			intervals[i] = store.Interval{Model: "m", StartMs: intervals[i].StartMs, EndMs: intervals[i].EndMs}
		}
	}
	if got := detect(intervals, nil); len(got) > 0 {
		t.Errorf("got %q", summarise(got))
	}
}
