package engine

import "github.com/tokrec/tokrec/store"

func vllm() engine {
	return engine{
		name: VLLM, prefix: "vllm_", promptIncludesCached: true,
		zeroIfAbsent: store.Fields(store.Requests, store.FinishedLength, store.Aborted),
		counters: []counter{
			{name: "prompt_tokens_total", field: store.UncachedTokens, witness: true},
			{name: "generation_tokens_total", field: store.GenerationTokens, witness: true},
			{name: "prompt_tokens_cached_total", field: store.CachedTokens, witness: true},
			{name: "prefix_cache_hits_total", field: store.CachedTokens, rank: 1},
			{name: "gpu_prefix_cache_hits_total", field: store.CachedTokens, rank: 2},
			{name: "request_success_total", field: store.Requests, witness: true},
			{name: "request_success_total", field: store.FinishedLength, reason: "length"},
			{name: "request_success_total", field: store.Aborted, reason: "abort"},
			{name: "request_success_total", field: store.Failed, reason: "error"},
			{name: "request_success_total", field: store.FinishedRepetition, reason: "repetition"},
			{name: "request_prefill_time_seconds_sum", field: store.PrefillMs, seconds: true},
			{name: "request_decode_time_seconds_sum", field: store.DecodeMs, seconds: true},
			{name: "num_preemptions_total", field: store.Preemptions},
			{name: "process_cpu_seconds_total", processWide: true, seconds: true, witness: true},
		},
		running:    []string{"num_requests_running"},
		waiting:    []string{"num_requests_waiting"},
		kvCache:    []string{"kv_cache_usage_perc", "gpu_cache_usage_perc"},
		sleepState: "engine_sleep_state",
		histograms: []histogram{
			{store.TimeToFirstToken, []string{"time_to_first_token_seconds"}},
			{store.InterToken, []string{"inter_token_latency_seconds", "time_per_output_token_seconds"}},
			{store.EndToEnd, []string{"e2e_request_latency_seconds"}},
			{store.Queue, []string{"request_queue_time_seconds", "time_in_queue_requests"}},
		},
	}
}
