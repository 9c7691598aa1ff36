package engine

import (
	"testing"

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
