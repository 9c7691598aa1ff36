package engine

import "github.com/tokrec/tokrec/store"

func tgi() engine {
	return engine{
		name: TGI, prefix: "tgi_", promptIncludesCached: true, lazySeries: true,
		zeroIfAbsent: store.Fields(store.Requests, store.Failed),
		counters: []counter{
			{name: "request_input_length_sum", field: store.UncachedTokens, witness: true},
			{name: "request_generated_tokens_sum", field: store.GenerationTokens, witness: true},
			{name: "request_success", field: store.Requests, witness: true},
			{name: "request_failure", field: store.Failed, witness: true},
		},
		running: []string{"batch_current_size"},
		waiting: []string{"queue_size"},
		histograms: []histogram{
			{store.EndToEnd, []string{"request_duration"}},
			{store.Queue, []string{"request_queue_duration"}},
		},
	}
}
