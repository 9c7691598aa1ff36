package engine

import "github.com/tokrec/tokrec/store"

func llamaCpp() engine {
	return engine{
		name: LlamaCpp, prefix: "llamacpp_", roundedFrom: 1_000_000,
		counters: []counter{
			{name: "prompt_tokens_total", field: store.UncachedTokens, witness: true},
			{name: "prompt_tokens_cached_total", field: store.CachedTokens, witness: true},
			{name: "tokens_predicted_total", field: store.GenerationTokens, witness: true},
			{name: "prompt_seconds_total", field: store.PrefillMs, seconds: true},
			{name: "tokens_predicted_seconds_total", field: store.DecodeMs, seconds: true},
		},
		running: []string{"requests_processing"},
		waiting: []string{"requests_deferred"},
		kvCache: []string{"kv_cache_usage_ratio"},
	}
}
