package sim

import (
	"slices"
	"strconv"
)

func (s *Server) writeLlama(out *page) {
	p := s.process
	t := p.tallies[0]
	names := s.config.Engine.Families()
	out.single(names.Prompt, "counter", "Prompt tokens computed.", "", float64(t.Prompt-t.Cached))
	if names.Cached != "" {
		out.each(names.Cached, "counter", "Prompt tokens taken from the cache.", cachedOf)
		s.writeDrafts(out, "llamacpp:")
	}
	out.single("llamacpp:prompt_seconds_total", "counter", "Time in prefill.", "", t.prefill.sum)
	out.each(names.Generation, "counter", "Tokens generated.", generationOf)
	out.single("llamacpp:tokens_predicted_seconds_total", "counter", "Time in generation.", "", t.decode.sum)
	out.single("llamacpp:n_decode_total", "counter", "Batches evaluated.", "", float64(t.steps))
	out.single("llamacpp:requests_processing", "gauge", "Busy slots.", "", float64(p.running+p.chats))
	out.single("llamacpp:requests_deferred", "gauge", "Queued requests.", "", float64(p.waiting))
	// An average that can fall, which many builds type as a counter.
	out.single("llamacpp:n_busy_slots_per_decode", "counter", "Busy slots per batch.", "", 1+float64(p.running)/4)
}

func (s *Server) writeSGLang(out *page) {
	p := s.process
	names := SGLang.Families()
	p.cpuSeconds = max(p.cpuSeconds, s.config.Now().Sub(p.started).Seconds()/50)
	out.single("sglang:process_cpu_seconds_total", "counter", "CPU time.", `component="tokenizer"`, p.cpuSeconds)
	onBothRanks := func(name, help string, value float64) {
		out.family(name, "gauge", help)
		for rank := range 2 {
			out.sample("", s.modelLabel()+`,pp_rank="0",tp_rank="`+strconv.Itoa(rank)+`"`, value)
		}
	}
	onBothRanks("sglang:num_running_reqs", "Running requests.", float64(p.running+p.chats))
	onBothRanks("sglang:num_queue_reqs", "Queued requests.", float64(p.waiting))
	onBothRanks("sglang:token_usage", "Share of the KV cache in use.", p.kvCache)
	if steps := p.tallies[0].steps + p.tallies[1].steps; steps > 0 {
		out.family("sglang:realtime_tokens_total", "counter", "Tokens so far, of running requests too.")
		for rank := range 2 {
			out.sample("", `mode="decode",`+s.modelLabel()+`,tp_rank="`+strconv.Itoa(rank)+`"`, float64(steps))
		}
	}

	out.tallies = slices.DeleteFunc(slices.Clone(p.tallies), func(t *tally) bool { return t.Requests == 0 && out.notANumber == "" })
	if len(out.tallies) == 0 {
		return
	}
	out.each(names.Prompt, "counter", "Prompt tokens.", promptOf)
	out.each(names.Generation, "counter", "Tokens generated.", generationOf)
	out.each(names.Requests, "counter", "Finished requests.", func(t *tally) float64 { return float64(t.Requests) })
	if cached := p.counters().Cached; cached > 0 {
		out.single(names.Cached, "counter", "Prompt tokens taken from the cache.", `cache_source="device",`+s.modelLabel(), float64(cached))
	}
	if aborted := p.tallies[0].finished[FinishAbort] + p.tallies[1].finished[FinishAbort]; aborted > 0 {
		out.single("sglang:num_aborted_requests_total", "counter", "Aborted requests.", s.modelLabel(), float64(aborted))
	}
	out.histograms("sglang:time_to_first_token_seconds", "Time to the first token.", ttftOf)
	out.histograms("sglang:inter_token_latency_seconds", "Time between tokens.", itlOf)
	out.histograms("sglang:e2e_request_latency_seconds", "Time to the last token.", e2eOf)
}

func (s *Server) writeTGI(out *page) {
	p := s.process
	t := p.tallies[0]
	names := TGI.Families()
	out.single("tgi_queue_size", "gauge", "", "", float64(p.waiting))
	out.single("tgi_batch_current_size", "gauge", "", "", float64(p.running+p.chats))
	if t.promptSize.count > 0 || out.notANumber != "" {
		// TGI counts an OpenAI-style request twice here.
		out.single("tgi_request_count", "counter", "", "", 2*float64(t.promptSize.count))
		out.histograms(names.Prompt, "", promptSizeOf)
	}
	if dropped := t.finished[FinishAbort]; dropped > 0 {
		out.single("tgi_request_failure", "counter", "", `err="dropped"`, float64(dropped))
	}
	if t.Requests > 0 {
		out.single(names.Requests, "counter", "", "", float64(t.Requests))
		out.histograms(names.Generation, "", generationSizeOf)
		out.histograms("tgi_request_duration", "", e2eOf)
		out.histograms("tgi_request_queue_duration", "", queueOf)
	}
}
