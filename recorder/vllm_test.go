package recorder_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// The files of testdata/vllm are scrapes of vLLM 0.10.2, with its forward pass stubbed.

func vllmScrape(t *testing.T, name string) []byte {
	scrape, err := os.ReadFile("testdata/vllm/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return scrape
}

// recordScrapes returns a ledger that has recorded some scrapes as the target t.
func recordScrapes(t *testing.T, scrapes ...[]byte) *testLedger {
	ledger := newTestLedger(t, t.TempDir(), nil)
	for _, scrape := range scrapes {
		ledger.tick(recorder.Target{Name: "t", Saved: scrape})
	}
	ledger.clock.Advance(time.Minute)
	return ledger
}

// cachedByInterval returns the cached tokens of each of t's intervals after its first reading.
func (ledger *testLedger) cachedByInterval() (cached []int64) {
	ledger.must(ledger.DB.View(context.Background(), func(tx *store.Tx) error {
		target, err := tx.Target("t")
		if err != nil {
			return err
		}
		scan := store.Scan{CutsMs: []int64{0, math.MaxInt64}, Fields: store.Fields(store.CachedTokens), Singly: true}
		return tx.Scan(target, scan, func(i *store.Interval) { cached = append(cached, i.Get(store.CachedTokens)) })
	}))
	return cached[1:]
}

func TestCancelledStreamsAreInNoSpeedOrMeanOfVLLM(t *testing.T) {
	// Eight replies of 100 tokens had 868 prompt tokens. Two more were cancelled after 400.
	ledger := recordScrapes(t, vllmScrape(t, "cancel-before"), vllmScrape(t, "cancel-after"))
	request := query.Request{Now: ledger.clock.Now()}
	speeds, err := query.Throughput(context.Background(), ledger.DB, request)
	ledger.must(err)
	means, err := query.Requests(context.Background(), ledger.DB, request)
	ledger.must(err)
	got := fmt.Sprintf("%.1f %.0f %.1f %.1f", *speeds.Total.DecodeTokensPerSecond, *speeds.Total.PrefillTokensPerSecond,
		*means.Total.MeanPromptTokens, *means.Total.MeanGenerationTokens)
	if want := "47.7 2809 108.5 100.0"; got != want {
		t.Errorf("decode and prefill speed, and mean prompt and reply, are %s; want %s", got, want)
	}
}

func TestAReplyThatSpansATickHasItsWholeSpeed(t *testing.T) {
	scrape := func(generated, finished, decodeSeconds int) []byte {
		return fmt.Appendf(nil, `vllm:generation_tokens_total{model_name="m"} %d
vllm:request_generation_tokens_sum{model_name="m"} %d
vllm:request_decode_time_seconds_sum{model_name="m"} %d
`, generated, finished, decodeSeconds)
	}
	ledger := recordScrapes(t, scrape(0, 0, 0), scrape(9000, 0, 0), scrape(10_000, 10_000, 250))
	// The last window cuts the interval in which the reply ended.
	for _, since := range []time.Duration{time.Hour, 6 * time.Minute, 3 * time.Minute} {
		now := ledger.clock.Now()
		report, err := query.Throughput(context.Background(), ledger.DB, query.Request{Now: now, Since: now.Add(-since)})
		ledger.must(err)
		if got := *report.Total.DecodeTokensPerSecond; math.Abs(got-40) > 0.01 {
			t.Errorf("over the last %s the decode speed is %v, want 40", since, got)
		}
	}
}

func TestCacheHitsOfAVLLMThatIsShortOfKVSpaceAreUnknown(t *testing.T) {
	ledger := recordScrapes(t, vllmScrape(t, "preempted"), vllmScrape(t, "queued-shared-prefix"))
	if got := ledger.cachedByInterval(); !slices.Equal(got, []int64{store.Unknown}) {
		t.Errorf("the cached tokens are %v", got)
	}
}

func TestCacheHitsStandInOnlyWhileTheLookupsAgree(t *testing.T) {
	const unknown = store.Unknown
	// Each reading is the totals of prompt tokens, lookups and hits, and the requests that run.
	type reading [4]int64
	for name, c := range map[string]struct {
		readings []reading
		want     []int64
	}{
		"healthy":                         {[]reading{{1000, 1000, 600, 3}, {3000, 3000, 700, 0}}, []int64{600, 100}},
		"a long prefill spans two ticks":  {[]reading{{0, 90_000, 500, 1}, {0, 90_000, 500, 1}, {90_000, 90_000, 500, 0}}, []int64{0, 0, 500}},
		"always one prompt in prefill":    {[]reading{{9000, 10_000, 5000, 9}, {19_000, 20_000, 9000, 9}, {20_000, 20_000, 9000, 0}}, []int64{4000, 4000, 1000}},
		"retries, and then none":          {[]reading{{1000, 900_000, 500_000, 4}, {2000, 901_000, 500_300, 0}}, []int64{unknown, 300}},
		"retries that pass for a prefill": {[]reading{{1000, 9000, 7000, 4}, {1000, 9000, 7000, 0}, {2000, 10_000, 7300, 0}}, []int64{0, unknown, 300}},
		"retries that hit nothing":        {[]reading{{1000, 900_000, 0, 0}}, []int64{0}},
		"a prefill is cancelled":          {[]reading{{200_000, 201_000, 90_000, 0}}, []int64{90_000}},
		"lookups count blocks":            {[]reading{{16_000, 1000, 500, 0}}, []int64{unknown}},
		"the cache is off":                {[]reading{{500_000, 0, 0, 2}, {501_000, 0, 0, 0}}, []int64{0, 0}},
	} {
		var scrapes [][]byte
		for _, r := range slices.Insert(c.readings, 0, reading{}) {
			scrapes = append(scrapes, fmt.Appendf(nil, `vllm:prompt_tokens_total{model_name="m"} %d
vllm:prefix_cache_queries_total{model_name="m"} %d
vllm:prefix_cache_hits_total{model_name="m"} %d
vllm:num_requests_running{model_name="m"} %d
`, r[0], r[1], r[2], r[3]))
		}
		if got := recordScrapes(t, scrapes...).cachedByInterval(); !slices.Equal(got, c.want) {
			t.Errorf("%s: the cached tokens are %v, want %v", name, got, c.want)
		}
	}
}

func TestABriefShortageOfKVSpaceStopsNoBill(t *testing.T) {
	scrape := func(prompt, lookups, hits int) []byte {
		return fmt.Appendf(nil, `vllm:prompt_tokens_total{model_name="m"} %[1]d
vllm:request_prompt_tokens_sum{model_name="m"} %[1]d
vllm:request_prefill_time_seconds_sum{model_name="m"} %[4]v
vllm:prefix_cache_queries_total{model_name="m"} %[2]d
vllm:prefix_cache_hits_total{model_name="m"} %[3]d
`, prompt, lookups, hits, float64(prompt)/10_000)
	}
	for during, wantStop := range map[int]bool{5000: false, 50_000: true} {
		ledger := recordScrapes(t, scrape(0, 0, 0), scrape(1e6, 1e6, 900_000), scrape(1e6+during, 9e6, 8e6))
		price := query.Price{Prompt: new(decimal.NewFromInt(10)), Cached: new(decimal.NewFromInt(1))}
		request := query.Request{Now: ledger.clock.Now(), Prices: []query.Price{price}}
		verdict, err := query.CheckBill(context.Background(), ledger.DB, request, query.Strictness{})
		ledger.must(err)
		if stops := slices.ContainsFunc(verdict.Stopping, func(p problem.Problem) bool { return p.Kind == problem.CachedUnknown }); stops != wantStop {
			t.Errorf("with %d prompt tokens in the shortage, the bill's problems are %v", during, verdict.Stopping)
		}
		speeds, err := query.Throughput(context.Background(), ledger.DB, request)
		ledger.must(err)
		if got := *speeds.Total.PrefillTokensPerSecond; got != 1000 {
			t.Errorf("the prefill speed is %v, want that of the computed tokens, 1000", got)
		}
	}
}

func TestAGaugeThatIsLeftAboveZeroIsNoHangAndNoLoad(t *testing.T) {
	idle := vllmScrape(t, "multi-idle-gauge-stuck")
	ledger := recordScrapes(t, idle, idle, idle)
	outcome := ledger.tick(recorder.Target{Name: "t", Saved: idle})
	if len(outcome.Problems) != 1 || outcome.Problems[0].Kind != problem.MayBeHung || len(outcome.Announced) > 0 {
		t.Errorf("the problems are %v, and announced are %v", outcome.Problems, outcome.Announced)
	}
	now := ledger.clock.Now()
	load, err := query.Load(context.Background(), ledger.DB, query.Request{Now: now, Since: now.Add(-12 * time.Minute)})
	ledger.must(err)
	if running := load.Total.RunningMean; running != nil {
		t.Errorf("%v requests were running", *running)
	}
}
