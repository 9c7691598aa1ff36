package engine

import "github.com/tokrec/tokrec/store"

func sglang() engine {
	return engine{
		name: SGLang, prefix: "sglang_", promptIncludesCached: true, lazySeries: true,
		zeroIfAbsent: store.Fields(store.Requests),
		counters: []counter{
			{name: "prompt_tokens_total", field: store.UncachedTokens, witness: true},
			{name: "generation_tokens_total", field: store.GenerationTokens, witness: true},
			{name: "cached_tokens_total", field: store.CachedTokens, witness: true},
			{name: "num_requests_total", field: store.Requests, witness: true},
			{name: "e2e_request_latency_seconds_count", field: store.Requests, rank: 1, witness: true},
			{name: "num_aborted_requests_total", field: store.Aborted, witness: true},
			{name: "process_cpu_seconds_total", seconds: true, witness: true},
		},
		running: []string{"num_running_reqs"},
		waiting: []string{"num_queue_reqs"},
		kvCache: []string{"token_usage"},
		histograms: []histogram{
			{store.TimeToFirstToken, []string{"time_to_first_token_seconds"}},
			{store.InterToken, []string{"inter_token_latency_seconds", "time_per_output_token_seconds"}},
			{store.EndToEnd, []string{"e2e_request_latency_seconds"}},
			{store.Queue, []string{"queue_time_seconds"}},
		},
	}
}
