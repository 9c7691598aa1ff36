package sim

// Engine is the kind of server that is simulated.
type Engine string

// The engines. Each comment ends with what identifies a process.
const (
	VLLM             Engine = "vllm"               // V1; start time and _created
	VLLMV0           Engine = "vllm-v0"            // old names and bounds; start time
	VLLMDataParallel Engine = "vllm-data-parallel" // two engine labels; nothing
	VLLMOpenMetrics  Engine = "vllm-openmetrics"   // vllm_ names and "# EOF"; nothing
	LlamaCpp         Engine = "llama.cpp"          // counts cached tokens; a header
	LlamaCppOld      Engine = "llama.cpp-old"      // counts only computed tokens; a header
	SGLang           Engine = "sglang"             // series appear on first use; nothing
	TGI              Engine = "tgi"                // series appear on first use; nothing
)

// Engines lists every engine.
func Engines() []Engine {
	return []Engine{VLLM, VLLMV0, VLLMDataParallel, VLLMOpenMetrics, LlamaCpp, LlamaCppOld, SGLang, TGI}
}

// HasIdentity says whether /metrics tells one process from the next. Without
// an identity, a restart that overtakes every old counter cannot be seen.
func (e Engine) HasIdentity() bool { return e == VLLM || e == VLLMV0 || e.isLlama() }

func (e Engine) isLlama() bool { return e == LlamaCpp || e == LlamaCppOld }

func (e Engine) isVLLM() bool { return !e.isLlama() && e != SGLang && e != TGI }

// Families names the metric families behind Counters, as Server.OmitNext takes
// them. A name is empty where the engine has no such family.
type Families struct{ Prompt, Cached, Generation, Requests string }

// Families returns the families that hold e's counts.
func (e Engine) Families() Families {
	switch e {
	case LlamaCpp:
		return Families{"llamacpp:prompt_tokens_total", "llamacpp:prompt_tokens_cached_total", "llamacpp:tokens_predicted_total", ""}
	case LlamaCppOld:
		return Families{"llamacpp:prompt_tokens_total", "", "llamacpp:tokens_predicted_total", ""}
	case SGLang:
		return Families{"sglang:prompt_tokens_total", "sglang:cached_tokens_total", "sglang:generation_tokens_total", "sglang:num_requests_total"}
	case TGI:
		return Families{"tgi_request_input_length", "", "tgi_request_generated_tokens", "tgi_request_success"}
	case VLLMV0:
		return Families{"vllm:prompt_tokens_total", "", "vllm:generation_tokens_total", "vllm:request_success_total"}
	default:
		return Families{"vllm:prompt_tokens_total", "vllm:prompt_tokens_cached_total", "vllm:generation_tokens_total", "vllm:request_success_total"}
	}
}

// latencyBounds returns e's bucket bounds in seconds. Those for e2e also serve
// the queue, prefill and decode histograms.
func (e Engine) latencyBounds() (ttft, itl, e2e []float64) {
	switch e {
	case SGLang:
		e2e = []float64{.1, .2, .4, .6, .8, 1, 2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400, 600, 1200, 1800, 2400}
		itl = []float64{.002, .004, .006, .008, .01, .015, .02, .025, .03, .035, .04, .06, .08, .1, .2, .4, .6, .8, 1, 2, 4, 6, 8}
		return e2e[:18], itl, e2e
	case TGI:
		for bound := 0.0001; len(e2e) < 35; {
			bound *= 1.5
			e2e = append(e2e, bound)
		}
		return nil, nil, e2e
	}
	ttft = []float64{.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
	itl = []float64{.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	if e == VLLMV0 {
		return ttft[:16], itl[:13], []float64{1, 2.5, 5, 10, 15, 20, 30, 40, 50, 60}
	}
	return ttft, itl, []float64{.3, .5, .8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
}
