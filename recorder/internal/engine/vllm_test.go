package engine

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/store"
)

const vllmBody = `process_start_time_seconds 1.7981e+09
vllm:prompt_tokens_total{engine="0",model_name="m"} 700.0
vllm:prompt_tokens_total{engine="1",model_name="m"} 300.0
vllm:prompt_tokens_created{engine="0",model_name="m"} 1.79810006e+09
vllm:prompt_tokens_cached_total{engine="0",model_name="m"} 400.0
vllm:prefix_cache_hits_total{engine="0",model_name="m"} 450.0
vllm:generation_tokens_total{engine="0",model_name="m"} 90.0
vllm:request_success_total{engine="0",finished_reason="stop",model_name="m"} 5.0
vllm:request_success_total{engine="0",finished_reason="length",model_name="m"} 3.0
vllm:request_success_total{engine="1",finished_reason="abort",model_name="m"} 2.0
vllm:request_success_total{engine="1",finished_reason="error",model_name="m"} 1.0
vllm:request_prefill_time_seconds_sum{engine="0",model_name="m"} 0.25
vllm:request_decode_time_seconds_sum{engine="0",model_name="m"} 4.5
vllm:num_preemptions_total{engine="0",model_name="m"} 6.0
vllm:num_requests_running{engine="0",model_name="m"} 2.0
vllm:num_requests_running{engine="1",model_name="m"} 1.0
vllm:num_requests_waiting{engine="0",model_name="m"} 4.0
vllm:num_requests_waiting_by_reason{engine="0",model_name="m",reason="capacity"} 4.0
vllm:kv_cache_usage_perc{engine="0",model_name="m"} 0.5
vllm:kv_cache_usage_perc{engine="1",model_name="m"} 0.75
vllm:gpu_cache_usage_perc{engine="0",model_name="m"} 0.9
vllm:inter_token_latency_seconds_sum{engine="0",model_name="m"} 1.5
vllm:inter_token_latency_seconds_bucket{engine="0",le="0.01",model_name="m"} 10.0
vllm:inter_token_latency_seconds_bucket{engine="0",le="1.0",model_name="m"} 70.0
vllm:inter_token_latency_seconds_bucket{engine="0",le="+Inf",model_name="m"} 71.0
vllm:inter_token_latency_seconds_count{engine="0",model_name="m"} 71.0
vllm:time_per_output_token_seconds_sum{engine="0",model_name="m"} 1.5
vllm:time_per_output_token_seconds_bucket{engine="0",le="+Inf",model_name="m"} 71.0
vllm:time_per_output_token_seconds_count{engine="0",model_name="m"} 71.0
`

func TestVLLMAddsEnginesButNotOldNames(t *testing.T) {
	expect(t, served(t, vllmBody), "m", figures{
		store.UncachedTokens: 600, store.CachedTokens: 400, store.GenerationTokens: 90,
		store.Requests: 11, store.FinishedLength: 3, store.Aborted: 2, store.Failed: 1,
		store.PrefillMs: 250, store.DecodeMs: 4500, store.Preemptions: 6,
		store.Running: 3, store.Waiting: 4, store.KVCacheBasisPoints: 7500,
	}, store.Histogram{Metric: store.InterToken, BoundsNs: []int64{1e7, 1e9}, Counts: []int64{10, 60, 1}, SumMs: 1500})
}

func TestVLLMV0ReportsNoCache(t *testing.T) {
	expect(t, served(t, plainBody+`vllm:gpu_cache_usage_perc{model_name="m"} 0.1`+"\n"), "m", figures{
		store.UncachedTokens: 1200, store.CachedTokens: store.Unknown, store.Requests: 0,
		store.DecodeMs: store.Unknown, store.KVCacheBasisPoints: 1000,
	})
}

func TestVLLMCountsDraftsAndMarksHitsThatRunAhead(t *testing.T) {
	r := mustRead(t, vllmBody+`vllm:spec_decode_num_draft_tokens_total{engine="0",model_name="m"} 50
vllm:spec_decode_num_accepted_tokens_total{engine="0",model_name="m"} 30
vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="0",model_name="m",position="0"} 30
`)[0].Reading
	if drafts, accepted := total(r, store.DraftTokens), total(r, store.AcceptedDraftTokens); drafts != 50 || accepted != 30 {
		t.Errorf("%d of %d drafts were accepted, want 30 of 50", accepted, drafts)
	}
	for _, c := range r.Counters {
		if isPrefixHits := c.Value == 450; c.RunsAhead != isPrefixHits {
			t.Errorf("RunsAhead is wrong in %+v", c)
		}
	}
}

func TestTritonCountsRequestsByItsHistogram(t *testing.T) {
	expect(t, served(t, `vllm:prompt_tokens_total{model="m",version="1"} 100
vllm:e2e_request_latency_seconds_count{model="m",version="1"} 7
`), "m", figures{store.Requests: 7, store.FinishedLength: store.Unknown, store.Aborted: store.Unknown})
}

func TestAHistogramWithABadSumKeepsItsBuckets(t *testing.T) {
	for _, sum := range []string{"-86400.5", "NaN"} {
		r := mustRead(t, plainBody+`vllm:request_queue_time_seconds_bucket{le="1",model_name="m"} 3
vllm:request_queue_time_seconds_bucket{le="+Inf",model_name="m"} 4
vllm:request_queue_time_seconds_count{model_name="m"} 4
vllm:request_queue_time_seconds_sum{model_name="m"} `+sum+"\n")[0].Reading
		want := store.Histogram{Metric: store.Queue, BoundsNs: []int64{1e9}, Counts: []int64{3, 1}, SumMs: store.Unknown}
		if len(r.Histograms) != 1 || !cmp.Equal(r.Histograms[0].Histogram, want) {
			t.Errorf("a sum of %s gave %+v", sum, r.Histograms)
		}
	}
}

func TestVLLMIsDormantWhateverItsOtherLabels(t *testing.T) {
	for awake, want := range map[string]bool{"0": true, "1": false} {
		body := plainBody + `vllm:engine_sleep_state{model_name="m",sleep_state="awake",team="a"} ` + awake + "\n"
		if got := mustRead(t, body)[0].Reading.Dormant; got != want {
			t.Errorf("with awake at %s, Dormant is %t", awake, got)
		}
	}
}
