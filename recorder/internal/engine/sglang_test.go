package engine

import (
	"testing"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

const sglangBody = `sglang:prompt_tokens_total{is_streaming="true",model_name="m"} 800.0
sglang:prompt_tokens_total{is_streaming="false",model_name="m"} 200.0
sglang:cached_tokens_total{cache_source="device",model_name="m"} 300.0
sglang:cached_tokens_total{cache_source="host",model_name="m"} 50.0
sglang:generation_tokens_total{model_name="m"} 90.0
sglang:realtime_tokens_total{mode="decode",model_name="m",tp_rank="0"} 95.0
sglang:num_requests_total{model_name="m"} 7.0
sglang:num_running_reqs{dp_rank="0",model_name="m",tp_rank="0"} 2.0
sglang:num_running_reqs{dp_rank="0",model_name="m",tp_rank="1"} 2.0
sglang:num_running_reqs{dp_rank="1",model_name="m",tp_rank="2"} 1.0
sglang:num_queue_reqs{model_name="m",priority=""} 5.0
sglang:num_queue_reqs{model_name="m",priority="1"} 3.0
sglang:num_queue_reqs{model_name="m",priority="2"} 2.0
`

func TestSGLangAddsPartsButNotRepeatingRanks(t *testing.T) {
	expect(t, served(t, sglangBody), "m", figures{
		store.UncachedTokens: 650, store.CachedTokens: 350, store.GenerationTokens: 90, store.Requests: 7,
		store.Running: 3, store.Waiting: 5,
	})
}

func TestOldSGLangCountsRequestsByItsHistogram(t *testing.T) {
	expect(t, served(t, `sglang:prompt_tokens_total{name="m"} 800.0
sglang:e2e_request_latency_seconds_sum{name="m"} 30.0
sglang:e2e_request_latency_seconds_bucket{le="0.5",name="m"} 1.0
sglang:e2e_request_latency_seconds_bucket{le="+Inf",name="m"} 9.0
sglang:e2e_request_latency_seconds_count{name="m"} 9.0
`), "m", figures{store.UncachedTokens: 800, store.CachedTokens: store.Unknown, store.Requests: 9},
		store.Histogram{Metric: store.EndToEnd, BoundsNs: []int64{5e8}, Counts: []int64{1, 8}, SumMs: 30000})
}

func TestSGLangCountsProgressAndRetractionsOnce(t *testing.T) {
	r := mustRead(t, sglangBody+`sglang:realtime_tokens_total{mode="decode",model_name="m",tp_rank="1"} 95.0
sglang:realtime_tokens_total{mode="prefill_compute",model_name="m",tp_rank="0"} 5.0
sglang:num_retracted_requests_total{model_name="m",tp_rank="0"} 3.0
sglang:num_retracted_requests_total{model_name="m",tp_rank="1"} 3.0
`)[0].Reading
	if steps, preemptions := total(r, store.ProgressSteps), total(r, store.Preemptions); steps != 100 || preemptions != 3 {
		t.Errorf("%d steps and %d preemptions, want 100 and 3", steps, preemptions)
	}
}

func TestSGLangShowsItsRestartsWithoutAStartTime(t *testing.T) {
	read := func(startup string) *observed.Reading {
		return mustRead(t, `sglang:prompt_tokens_total{model_name="m"} 5
sglang:startup_time_seconds{model_name="m",phase="load_weight"} 12
sglang:startup_time_seconds{model_name="m",phase="tokenizer_e2e"} `+startup+`
sglang:http_requests_total{endpoint="/generate",method="POST"} 900
sglang:http_requests_total{endpoint="/metrics",method="GET"} 7
`)[0].Reading
	}
	r := read("170.29093225797988")
	if r.Identity.Token != "170.2909323" || !r.CountersMayOutliveIdentity || r.OwnRequests != 7 {
		t.Errorf("got %+v", r)
	}
	if got := read("170.290932258").Identity; got != r.Identity {
		t.Errorf("with fewer digits the identity is %v", got)
	}
	if got := read("0").Identity; got != (observed.Identity{}) {
		t.Errorf("a startup time of 0 gives the identity %v", got)
	}
}

func TestAGaugesPartsByPriorityAreNotAddedToItsTotal(t *testing.T) {
	for _, total := range []string{`,priority=""`, ""} {
		r := mustRead(t, `sglang:num_running_reqs{model_name="m"`+total+`} 2
sglang:num_running_reqs{model_name="m",priority="0"} 1
sglang:num_running_reqs{model_name="m",priority="5"} 1
`)[0].Reading
		if got := r.Models[0].Running; got != 2 {
			t.Errorf("with the total under %q, %d are running, want 2", total, got)
		}
	}
}

func TestAPrefillServerByItselfSaysSo(t *testing.T) {
	for stage, want := range map[string]bool{"prefill": true, "decode": false, "unified": false} {
		if got := mustRead(t, `sglang:prompt_tokens_total{model_name="m",engine_type="`+stage+`"} 2`+"\n")[0].Reading.IsPrefill; got != want {
			t.Errorf("IsPrefill is %t for the stage %s", got, stage)
		}
	}
}
