package sim

import (
	"strconv"
	"strings"
)

// vllmPage follows each counter and histogram with its _created family, where
// the engine has those.
type vllmPage struct {
	*page
	createdSeconds float64
}

func (p vllmPage) created(name string) {
	if p.engine == VLLM {
		p.each(strings.TrimSuffix(name, "_total")+"_created", "gauge", "When the series began, in seconds since 1970.",
			func(*tally) float64 { return p.createdSeconds })
	}
}

func (p vllmPage) counter(name, help string, value func(*tally) float64) {
	p.each(name, "counter", help, value)
	p.created(name)
}

func (p vllmPage) distribution(name, help string, of func(*tally) *histogram) {
	p.histograms(name, help, of)
	p.created(name)
}

// shared spreads a count of requests over the engines.
func (p vllmPage) shared(name, help string, total int) {
	p.family(name, "gauge", help)
	for i, t := range p.tallies {
		p.sample("", t.labels, float64((total+i)/len(p.tallies)))
	}
}

func (s *Server) writeVLLM(body *page) {
	p := s.process
	engine := s.config.Engine
	names := engine.Families()
	out := vllmPage{body, float64(p.started.UnixMilli()+p.serial%1000) / 1000}
	if engine.HasIdentity() {
		out.single("process_start_time_seconds", "gauge", "When the process began, in seconds since 1970.", "", float64(p.started.UnixMilli())/1000)
	}
	kvCacheName := "vllm:kv_cache_usage_perc"
	itlName := "vllm:inter_token_latency_seconds"
	if engine == VLLMV0 {
		kvCacheName = "vllm:gpu_cache_usage_perc"
		itlName = "vllm:time_per_output_token_seconds"
	}
	out.shared("vllm:num_requests_running", "Requests in the running batch.", p.running+p.chats)
	out.shared("vllm:num_requests_waiting", "Requests in the queue.", p.waiting)
	out.each(kvCacheName, "gauge", "Share of the KV cache in use, from 0 to 1.", func(*tally) float64 { return p.kvCache })
	out.counter("vllm:num_preemptions_total", "Requests taken out of the batch.", func(t *tally) float64 { return float64(t.preemptions) })
	out.counter(names.Prompt, "Prompt tokens, cached ones included.", promptOf)
	out.counter(names.Generation, "Tokens generated.", generationOf)
	out.family(names.Requests, "counter", "Finished requests.")
	for _, t := range p.tallies {
		for reason, count := range t.finished {
			if count > 0 || engine != VLLMV0 {
				out.sample("", `finished_reason="`+Finish(reason).String()+`",`+t.labels, float64(count))
			}
		}
	}
	out.distribution("vllm:time_to_first_token_seconds", "Time from arrival to the first token.", ttftOf)
	out.distribution(itlName, "Time between one token and the next.", itlOf)
	out.distribution("vllm:e2e_request_latency_seconds", "Time from arrival to the last token.", e2eOf)
	if engine == VLLMV0 {
		return
	}
	out.counter(names.Cached, "Prompt tokens taken from the cache.", cachedOf)
	out.counter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache.", promptOf)
	out.counter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache.", cachedOf)
	out.distribution("vllm:request_queue_time_seconds", "Time that a request spent in the queue.", queueOf)
	out.distribution("vllm:request_prefill_time_seconds", "Time that a request spent in prefill.", prefillOf)
	out.distribution("vllm:request_decode_time_seconds", "Time that a request spent in generation.", decodeOf)
	s.writeDrafts(body, "vllm:")
	if s.config.FullSize && engine == VLLM {
		out.pad()
	}
}

// pad adds the families of a real body that a ledger has no use for. They have
// the real names and shapes, and borrow their values.
func (p vllmPage) pad() {
	const help = "Gives the body its real size; the values are borrowed from other families."
	for _, name := range []string{"objects_collected", "objects_uncollectable", "collections"} {
		p.family("python_gc_"+name+"_total", "counter", help)
		for generation := range 3 {
			p.sample("", `generation="`+strconv.Itoa(generation)+`"`, float64(p.tallies[0].Requests))
		}
	}
	for _, name := range []string{"virtual_memory_bytes", "resident_memory_bytes", "open_fds", "max_fds"} {
		p.single("process_"+name, "gauge", help, "", 1<<20)
	}
	for _, name := range []string{
		"estimated_flops_per_gpu", "estimated_read_bytes_per_gpu", "estimated_write_bytes_per_gpu",
		"external_prefix_cache_queries", "external_prefix_cache_hits", "mm_cache_queries", "mm_cache_hits",
	} {
		p.counter("vllm:"+name+"_total", help, func(*tally) float64 { return 0 })
	}
	for _, name := range []string{"request_prompt_tokens", "request_prefill_kv_computed_tokens", "iteration_tokens_total"} {
		p.distribution("vllm:"+name, help, promptSizeOf)
	}
	for _, name := range []string{"generation_tokens", "max_num_generation_tokens", "params_max_tokens", "params_n"} {
		p.distribution("vllm:request_"+name, help, generationSizeOf)
	}
	p.distribution("vllm:request_time_per_output_token_seconds", help, itlOf)
	p.distribution("vllm:request_inference_time_seconds", help, e2eOf)
	for _, name := range []string{"http_request_duration_seconds", "http_request_duration_highr_seconds"} {
		p.family(name, "histogram", help)
		for _, handler := range []string{"chat/completions", "completions", "models"} {
			p.histogram(`handler="/v1/`+handler+`",method="POST"`, &p.tallies[0].e2e)
		}
	}
}
