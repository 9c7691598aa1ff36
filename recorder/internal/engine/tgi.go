package engine

import "github.com/tokrec/tokrec/store"

func tgi() engine {
	return engine{
		name: "tgi",
		Quirks: Quirks{
			Name:           []Lookup{{"/info", "model_id"}, firstListedModel},
			Version:        []Lookup{{"/info", "version"}},
			ModelFile:      []Lookup{{"/info", "model_id"}},
			ContextTokens:  Lookup{"/info", "max_total_tokens"},
			LacksIgnoreEOS: true,
		},
		prefix:               "tgi_",
		promptIncludesCached: true,
		lazySeries:           true,
		zeroIfAbsent:         store.Fields(store.Requests, store.Failed),
		counters: []counter{
			{name: "request_input_length_sum", field: store.UncachedTokens, detectsReset: true},
			{name: "request_generated_tokens_sum", field: store.GenerationTokens, detectsReset: true},
			{name: "request_success", field: store.Requests, detectsReset: true},
			{name: "request_failure", field: store.Failed, detectsReset: true},
		},
		running: []string{"batch_current_size"},
		waiting: []string{"queue_size"},
		histograms: []histogram{
			{store.EndToEnd, []string{"request_duration"}},
			{store.Queue, []string{"request_queue_duration"}},
		},
	}
}
