package engine

import "github.com/tokrec/tokrec/store"

func sglang() engine {
	return engine{
		name: "sglang",
		Quirks: Quirks{
			Name:      []Lookup{firstListedModel},
			Version:   []Lookup{{"/server_info", "version"}, {"/get_server_info", "version"}},
			ModelFile: []Lookup{{"/server_info", "model_path"}, {"/get_server_info", "model_path"}},
		},
		prefix:               "sglang:",
		promptIncludesCached: true,
		lazySeries:           true,
		zeroIfAbsent:         store.Fields(store.Requests),
		counters: []counter{
			{name: "prompt_tokens_total", field: store.UncachedTokens, detectsReset: true},
			{name: "generation_tokens_total", field: store.GenerationTokens, detectsReset: true},
			{name: "cached_tokens_total", field: store.CachedTokens, detectsReset: true},
			{name: "num_requests_total", field: store.Requests, detectsReset: true},
			{name: "e2e_request_latency_seconds_count", field: store.Requests, rank: 1, detectsReset: true},
			{name: "num_aborted_requests_total", field: store.Aborted, detectsReset: true},
			{name: "num_retracted_requests_total", field: store.Preemptions, since: 2},
			{name: "realtime_tokens_total", field: store.ProgressSteps, since: 2},
			{name: "process_cpu_seconds_total", seconds: true, detectsReset: true},
		},
		running: []string{"num_running_reqs"},
		waiting: []string{"num_queue_reqs"},
		kvCache: []string{"token_usage"},
		// Since v0.5.17. The older engine_startup_time is always 0.
		startupTime:       labelled{"startup_time_seconds", Label{"phase", "tokenizer_e2e"}},
		countsOwnRequests: true,
		histograms: []histogram{
			{store.TimeToFirstToken, []string{"time_to_first_token_seconds"}},
			{store.InterToken, []string{"inter_token_latency_seconds", "time_per_output_token_seconds"}},
			{store.EndToEnd, []string{"e2e_request_latency_seconds"}},
			{store.Queue, []string{"queue_time_seconds"}},
		},
	}
}
