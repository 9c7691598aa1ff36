package engine

import "github.com/tokrec/tokrec/store"

// vllm is also Triton's vLLM backend, which labels with `model` and counts no successes.
func vllm() engine {
	return engine{
		name: "vllm",
		Quirks: Quirks{
			Name:            []Lookup{firstListedModel},
			Version:         []Lookup{{"/version", "version"}},
			ModelFile:       []Lookup{{"/v1/models", "data.0.root"}},
			HasRunningUsage: true,
			CountedPath:     firstListedModel.Path,
			Sleeping:        Lookup{"/is_sleeping", "is_sleeping"},
			OutlivesEngine:  true,
		},
		prefix:               "vllm:",
		promptIncludesCached: true,
		processPerModel:      true,
		readsProcessCPU:      true,
		zeroIfAbsent:         store.Fields(store.Requests, store.FinishedLength, store.Aborted),
		counters: []counter{
			{name: "prompt_tokens_total", field: store.UncachedTokens, detectsReset: true},
			{name: "generation_tokens_total", field: store.GenerationTokens, detectsReset: true},
			{name: "prompt_tokens_cached_total", field: store.CachedTokens, detectsReset: true},
			{name: "prefix_cache_hits_total", field: store.CachedTokens, rank: 1, runsAhead: true},
			{name: "gpu_prefix_cache_hits_total", field: store.CachedTokens, rank: 2, runsAhead: true},
			{name: "prefix_cache_queries_total", less: "prompt_tokens_total", field: store.ExcessLookups, since: 3},
			{name: "gpu_prefix_cache_queries_total", less: "prompt_tokens_total", field: store.ExcessLookups, rank: 1, since: 3},
			{name: "request_success_total", field: store.Requests, detectsReset: true},
			{name: "request_success_total", field: store.FinishedLength, reason: "length"},
			{name: "request_success_total", field: store.Aborted, reason: "abort"},
			{name: "request_success_total", field: store.Failed, reason: "error"},
			{name: "request_success_total", field: store.FinishedRepetition, reason: "repetition"},
			{
				name: "e2e_request_latency_seconds_count", field: store.Requests, rank: 1,
				replaces: "request_success_total", detectsReset: true, since: 2,
			},
			{name: "request_prefill_time_seconds_sum", field: store.PrefillMs, seconds: true},
			{name: "request_decode_time_seconds_sum", field: store.DecodeMs, seconds: true},
			// Those times and these two sums move when a request finishes, so they lack running and cancelled ones.
			{name: "prompt_tokens_total", less: "request_prompt_tokens_sum", field: store.UntimedUncachedTokens, since: 3},
			{name: "generation_tokens_total", less: "request_generation_tokens_sum", field: store.UntimedGenerationTokens, since: 3},
			{name: "num_preemptions_total", field: store.Preemptions},
			{name: "spec_decode_num_draft_tokens_total", field: store.DraftTokens, since: 2},
			{name: "spec_decode_num_accepted_tokens_total", field: store.AcceptedDraftTokens, since: 2},
			{name: cpuTimeMetric, seconds: true, detectsReset: true},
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

// vllmOmni passes each request through several stages. Their `vllm:` counters
// either stay at 0 or count it once each, so only the pipeline's are read.
func vllmOmni() engine {
	e := vllm()
	return engine{
		name:                 e.name,
		Quirks:               e.Quirks,
		prefix:               "vllm_omni:",
		promptIncludesCached: true,
		lazySeries:           true,
		zeroIfAbsent:         store.Fields(store.Requests, store.FinishedLength),
		counters: []counter{
			{name: "prompt_tokens_total", field: store.UncachedTokens, detectsReset: true, since: 3},
			{name: "generation_tokens_total", field: store.GenerationTokens, detectsReset: true, since: 3},
			{name: "requests_success_total", field: store.Requests, detectsReset: true, since: 3},
			{name: "requests_success_total", field: store.FinishedLength, reason: "length", since: 3},
		},
	}
}

// rayServe is vLLM under Ray Serve, which puts a prefix of its own first.
func rayServe() engine {
	e := vllm()
	e.prefix = "ray_vllm:"
	return e
}

// nim is vLLM in NVIDIA NIM 1.x, which drops the prefix. Any exporter might use
// such plain names, so only series with a `model_name` are taken.
func nim() engine {
	e := vllm()
	e.prefix = ""
	return e
}
