package engine

import (
	"testing"

	"github.com/tokrec/tokrec/store"
)

const sglangBody = `sglang:prompt_tokens_total{is_streaming="true",model_name="m"} 800.0
sglang:prompt_tokens_total{is_streaming="false",model_name="m"} 200.0
sglang:cached_tokens_total{cache_source="device",model_name="m"} 300.0
sglang:cached_tokens_total{cache_source="host",model_name="m"} 50.0
sglang:generation_tokens_total{model_name="m"} 90.0
sglang:realtime_tokens_total{mode="decode",model_name="m",tp_rank="0"} 95.0
sglang:num_requests_total{model_name="m"} 7.0
sglang:num_running_reqs{dp_rank="0",model_name="m",tp_rank="0"} 2.0
sglang:num_running_reqs{dp_rank="0",model_name="m",tp_rank="1"} 2.0
sglang:num_running_reqs{dp_rank="1",model_name="m",tp_rank="2"} 1.0
sglang:num_queue_reqs{model_name="m",priority=""} 5.0
sglang:num_queue_reqs{model_name="m",priority="1"} 3.0
sglang:num_queue_reqs{model_name="m",priority="2"} 2.0
`

func TestSGLangAddsPartsButNotRepeatingRanks(t *testing.T) {
	expect(t, served(t, sglangBody), "m", figures{
		store.UncachedTokens: 650, store.CachedTokens: 350, store.GenerationTokens: 90, store.Requests: 7,
		store.Running: 3, store.Waiting: 5,
	})
}

func TestOldSGLangCountsRequestsByItsHistogram(t *testing.T) {
	expect(t, served(t, `sglang:prompt_tokens_total{name="m"} 800.0
sglang:e2e_request_latency_seconds_sum{name="m"} 30.0
sglang:e2e_request_latency_seconds_bucket{le="0.5",name="m"} 1.0
sglang:e2e_request_latency_seconds_bucket{le="+Inf",name="m"} 9.0
sglang:e2e_request_latency_seconds_count{name="m"} 9.0
`), "m", figures{store.UncachedTokens: 800, store.CachedTokens: store.Unknown, store.Requests: 9},
		store.Histogram{Metric: store.EndToEnd, BoundsNs: []int64{5e8}, Counts: []int64{1, 8}, SumMs: 30000})
}

func TestSGLangCountsProgressAndRetractionsOnce(t *testing.T) {
	r := mustRead(t, sglangBody+`sglang:realtime_tokens_total{mode="decode",model_name="m",tp_rank="1"} 95.0
sglang:realtime_tokens_total{mode="prefill_compute",model_name="m",tp_rank="0"} 5.0
sglang:num_retracted_requests_total{model_name="m",tp_rank="0"} 3.0
sglang:num_retracted_requests_total{model_name="m",tp_rank="1"} 3.0
`)[0].Reading
	if steps, preemptions := total(r, store.ProgressSteps), total(r, store.Preemptions); steps != 100 || preemptions != 3 {
		t.Errorf("%d steps and %d preemptions, want 100 and 3", steps, preemptions)
	}
}
