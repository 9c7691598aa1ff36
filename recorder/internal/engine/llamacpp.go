package engine

import "github.com/tokrec/tokrec/store"

// llamaCpp is llama-server. It tells its name, version and model file in
// /props, which is read at every tick anyway.
func llamaCpp() engine {
	return engine{
		name: "llama.cpp",
		Quirks: Quirks{
			HasLog:            true,
			MaySleep:          true,
			Name:              []Lookup{firstListedModel},
			ContextTokens:     Lookup{"/props", "default_generation_settings.n_ctx"},
			Slots:             Lookup{"/props", "total_slots"},
			HasTimings:        true,
			ClosesAfterStream: true,
		},
		prefix:          "llamacpp:",
		processPerModel: true,
		roundedFrom:     1_000_000,
		needsLogWithout: "prompt_tokens_cached_total",
		counters: []counter{
			{name: "prompt_tokens_total", field: store.UncachedTokens, detectsReset: true},
			{name: "prompt_tokens_cached_total", field: store.CachedTokens, detectsReset: true},
			{name: "tokens_predicted_total", field: store.GenerationTokens, detectsReset: true},
			{name: "prompt_seconds_total", field: store.PrefillMs, seconds: true},
			{name: "tokens_predicted_seconds_total", field: store.DecodeMs, seconds: true},
			// Printed to six digits, this still moves at least 100,000 times in a process's
			// life: every five minutes after a year of steady work. Its rounding makes no token inexact.
			{name: "n_decode_total", field: store.ProgressSteps, since: 2},
			{name: "spec_decode_num_draft_tokens_total", field: store.DraftTokens, since: 2},
			{name: "spec_decode_num_accepted_tokens_total", field: store.AcceptedDraftTokens, since: 2},
		},
		running: []string{"requests_processing"},
		waiting: []string{"requests_deferred"},
		kvCache: []string{"kv_cache_usage_ratio"},
	}
}
