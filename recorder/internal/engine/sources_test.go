package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

func mustRead(t testing.TB, body string) []observed.Source {
	t.Helper()
	sources, err := Read(strings.NewReader(body), false)
	if err != nil {
		t.Fatal(err)
	}
	return sources
}

// total adds up a reading's counters of one field, whatever their rank.
func total(r *observed.Reading, field store.Field) (sum int64) {
	for _, c := range r.Counters {
		if c.Field == field {
			sum += c.Value
		}
	}
	return sum
}

// summarise gives a source as "name | engine | first model | start in seconds | prompt tokens".
func summarise(s observed.Source) string {
	if s.Reading == nil {
		return fmt.Sprintf("%s | %s", s.Name, s.State)
	}
	r := s.Reading
	return fmt.Sprintf("%s | %s | %s | %d | %d", s.Name, r.Engine, r.Models[0].Label, r.Identity.StartedMs/1000, total(r, store.UncachedTokens))
}

func TestABodyIsSplitByProcess(t *testing.T) {
	for name, test := range map[string]struct {
		body string
		want []string
	}{
		"one server": {`process_start_time_seconds 100
vllm:prompt_tokens_total{engine="0",model_name="m"} 5
vllm:prompt_tokens_total{engine="1",model_name="m"} 6
`, []string{" | vllm | m | 100 | 11"}},

		"federated, with two engines and a stranger": {`process_start_time_seconds{instance="a",job="llm"} 100
process_start_time_seconds{instance="node"} 300
vllm:prompt_tokens_total{instance="a",job="llm",model_name="m"} 5
llamacpp:prompt_tokens_total{instance="b",job="llm"} 6
`, []string{`instance="a" | vllm | m | 100 | 5`, `instance="b" | llama.cpp |  | 0 | 6`}},

		"Prometheus adds a model label to all of a pod's series": {`process_start_time_seconds{model="big",pod="p"} 100
vllm:prompt_tokens_total{model="big",model_name="m",pod="p"} 5
`, []string{`pod="p" | vllm | m | 100 | 5`}},

		"an exporter's start time is its own": {`process_start_time_seconds 100
llamacpp:prompt_tokens_total{model="a",upstream="u"} 5
llamacpp:prompt_tokens_total{model="b",upstream="u"} 6
`, []string{`upstream="u",model="a" | llama.cpp | a | 0 | 5`, `upstream="u",model="b" | llama.cpp | b | 0 | 6`}},

		"a router's own gauges beside its workers": {`process_start_time_seconds 100
vllm:num_requests_running{server="w"} 1
vllm:prompt_tokens_total{model_name="m",worker_id="1"} 5
vllm:num_requests_running{worker_id="2"} 1
`, []string{`worker_id="1" | vllm | m | 0 | 5`, `worker_id="2" | no_metrics`}},

		"Ray Serve": {`ray_vllm_prompt_tokens_total{Component="c",ReplicaId="r",WorkerId="w",model_name="m"} 5
`, []string{`ReplicaId="r",WorkerId="w" | vllm | m | 0 | 5`}},

		"NIM": {`process_start_time_seconds 100
prompt_tokens_total{model_name="m"} 5
`, []string{" | vllm | m | 100 | 5"}},

		"NIM's names beside vLLM's": {`prompt_tokens_total{model_name="m"} 5
vllm:prompt_tokens_total{engine="0",model_name="m"} 5
`, []string{" | vllm | m | 0 | 5"}},

		"Triton": {`process_start_time_seconds 100
process_start_time_seconds{model="a"} 200
vllm:prompt_tokens_total{model="a",version="1"} 5
vllm:prompt_tokens_total{model="b",version="1"} 6
`, []string{`model="a" | vllm | a | 200 | 5`, `model="b" | vllm | b | 0 | 6`}},

		"SGLang's own labels": {`sglang:prompt_tokens_total{model_name="m",name="a"} 1
sglang:prompt_tokens_total{model_name="m",name="b"} 2
sglang:prompt_tokens_total{le="x",model="c",model_name="m"} 4
sglang:prompt_tokens_total{le="y",model="c",model_name="m"} 8
`, []string{" | sglang | m | 0 | 15"}},

		"prefill and decode workers": {`sglang_prompt_tokens_total{model_name="m",worker_addr="p"} 5
sglang_num_running_reqs{engine_type="prefill",model_name="m",worker_addr="p"} 1
sglang_prompt_tokens_total{engine_type="decode",model_name="m",worker_addr="d"} 5
`, []string{`worker_addr="d" | sglang | m | 0 | 5`}},

		"a prefill worker while its decode worker is away": {`sglang_prompt_tokens_total{engine_type="prefill",model_name="m",worker_addr="p"} 5
`, nil},

		"both stages under one name": {`sglang:prompt_tokens_total{engine_type="prefill",model_name="m"} 5
sglang:prompt_tokens_total{engine_type="decode",model_name="m"} 5
`, []string{" | sglang | m | 0 | 5"}},

		"a prefill server by itself": {`sglang:prompt_tokens_total{engine_type="prefill",model_name="m"} 5
`, []string{" | sglang | m | 0 | 5"}},

		"an SGLang that has served nothing": {`process_start_time_seconds 100
sglang:gen_throughput 0
`, []string{" | sglang |  | 100 | 0"}},
	} {
		var got []string
		for _, source := range mustRead(t, test.body) {
			got = append(got, summarise(source))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// A running process goes on from the counters that an earlier release stored under these keys.
func TestSeriesKeepTheirStoredKeys(t *testing.T) {
	r := mustRead(t, `vllm:prompt_tokens_total{z="1",engine="0",model_name="m",tp_rank="0",a="x\"y"} 5
vllm:generation_tokens_total{model_name="m",user="`+strings.Repeat("x", 64)+`"} 5
vllm:request_success_total{finished_reason="stop",model_name="m",name="team"} 5
vllm:spec_decode_num_draft_tokens_total{model_name="m"} 5
`)[0].Reading
	var got []string
	for _, c := range r.Counters {
		got = append(got, fmt.Sprintf("%s/%s/%s since %d", c.Model, c.Engine, c.Labels, c.Since))
	}
	want := []string{
		`m/0/a="x\"y",z="1" since 0`,
		"m//3e115f749351946dd447b7e2 since 0",
		`m//finished_reason="stop",name="team" since 2`, // revision 1 left `name` out
		"m// since 2",
	}
	if diff := cmp.Diff(want, got); diff != "" || r.Revision != 3 {
		t.Errorf("revision %d; counters (-want +got):\n%s", r.Revision, diff)
	}
}

func TestAnEngineWithNoTokenSeriesSaysWhetherItWorks(t *testing.T) {
	for body, want := range map[string]bool{
		`vllm:num_requests_running{model_name="m"} 0` + "\n":             false,
		`vllm:num_requests_running{model_name="m"} 1` + "\n":             true,
		`vllm:num_requests_running{model_name="m"} 1` + "\n" + plainBody: false,
		`sglang:num_running_reqs{model_name="m"} 2` + "\n":               true,
		"tgi_batch_current_size 1\n":                                     true,
	} {
		if got := mustRead(t, body)[0].Reading.Working; got != want {
			t.Errorf("%q: Working is %t", body, got)
		}
	}
}

// samplesOf parses a body as the importer gets it from Prometheus: names, labels and values.
func samplesOf(t testing.TB, body string) []Sample {
	selected, err := selectLines(strings.NewReader(body), true)
	if err != nil {
		t.Fatal(err)
	}
	samples, err := parseChunks(selected)
	if err != nil {
		t.Fatal(err)
	}
	return samples
}

func TestSamplesReadLikeText(t *testing.T) {
	series, err := NewSeries("vllm:prompt_tokens_total", []Label{{"__name__", "vllm:prompt_tokens_total"}, {"model_name", "m"}})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(mustRead(t, plainBody), Answer([]Sample{{series, 1200}}).Sources); diff != "" {
		t.Errorf("(-text +samples):\n%s", diff)
	}
	if got := Answer([]Sample{{series, -1}}); got.State != store.BadResponse {
		t.Errorf("a negative counter gave %+v", got)
	}
	if got := Answer(samplesOf(t, "vllm:num_requests_running 1\n")); got.State != store.NoMetrics || !got.NeedsPerson {
		t.Errorf("a router's gauge gave %+v", got)
	}
}

func TestMetricNamesAreThoseThatAreRead(t *testing.T) {
	names := MetricNames()
	for _, name := range names {
		if series, _ := NewSeries(name, []Label{{"model_name", "m"}, {"endpoint", "/metrics"}, {"phase", "tokenizer_e2e"}}); series == nil {
			t.Errorf("%s is listed but not read", name)
		}
	}
	for _, name := range []string{
		"vllm:prompt_tokens_total", "vllm_prompt_tokens_total", "ray_vllm_prompt_tokens_total", "prompt_tokens_total",
		"process_start_time_seconds", "sglang:e2e_request_latency_seconds_bucket", "tgi_request_success",
	} {
		if !slices.Contains(names, name) {
			t.Errorf("%s is not listed", name)
		}
	}
}

func TestOneInstanceUnderTwoJobsIsTwoSources(t *testing.T) {
	var got []string
	for _, source := range mustRead(t, `vllm:prompt_tokens_total{instance="a",job="pods",model_name="m"} 5
vllm:prompt_tokens_total{instance="a",job="services",model_name="m"} 5
vllm:prompt_tokens_total{instance="b",job="pods",model_name="m"} 5
process_start_time_seconds{instance="b",job="node"} 5
`) {
		got = append(got, source.Name)
	}
	if diff := cmp.Diff([]string{`instance="a",job="pods"`, `instance="a",job="services"`, `instance="b"`}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
