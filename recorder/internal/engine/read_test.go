package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// served returns what a body counts for its first model, as a process that was seen to start.
func served(t *testing.T, body string) store.Interval {
	t.Helper()
	r := mustRead(t, body)[0].Reading
	atMs := max(r.Identity.StartedMs, 1000)
	h, _ := stitch.Load(nil, &store.Target{Name: "target"})
	h.Record(stitch.Observation{AtMs: atMs, Answers: []observed.Answer{{Status: observed.Status{State: store.Down}}}})
	h.Record(stitch.Observation{AtMs: atMs + 1, Answers: []observed.Answer{observed.AnswerOf(r)}})
	return h.Batch.Intervals[0]
}

type figures map[store.Field]int64

func expect(t *testing.T, got store.Interval, model string, want figures, histograms ...store.Histogram) {
	t.Helper()
	if got.Model != model {
		t.Errorf("the model is %q, want %q", got.Model, model)
	}
	for field, value := range want {
		if got.Get(field) != value {
			t.Errorf("field %d is %d, want %d", field, got.Get(field), value)
		}
	}
	if diff := cmp.Diff(histograms, got.Histograms); diff != "" {
		t.Errorf("histograms (-want +got):\n%s", diff)
	}
}

const plainBody = "vllm:prompt_tokens_total{model_name=\"m\"} 1200\n"

func TestDialectsReadAlike(t *testing.T) {
	for name, body := range map[string]string{
		"OpenMetrics":          "# TYPE vllm_prompt_tokens counter\n# TYPE build info\nvllm_prompt_tokens_total{model_name=\"m\"} 1200.0\n# EOF",
		"an exemplar":          "vllm:prompt_tokens_total{model_name=\"m\"} 1200 # {trace=\"a}\"} 1\n",
		"a timestamp":          "vllm:prompt_tokens_total{model_name=\"m\"} 1.2e+03 1798100000.5\n",
		"repeated TYPE lines":  strings.Repeat("# TYPE vllm:prompt_tokens_total counter\n"+plainBody, 2),
		"spaces and CRLF":      "\uFEFF\r\n vllm:prompt_tokens_total {model_name=\"m\",}\t1200 \r\n",
		"other series of junk": "a -nan\nb +Inf\nvllm:num_requests_running{model_name=\"m\"} NaN\n" + plainBody,
		"a JSON string":        fmt.Sprintf("%q", plainBody),
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, served(t, body), "m", figures{store.UncachedTokens: 1200, store.Running: store.Unknown})
		})
	}
}

func TestWhatIsNoReading(t *testing.T) {
	withValue := func(value string) string { return "vllm:prompt_tokens_total " + value + "\n" }
	numbered := func(count int, format string) string {
		var lines strings.Builder
		for i := range count {
			fmt.Fprintf(&lines, format+"\n", i)
		}
		return lines.String()
	}
	for _, test := range []struct{ body, cause string }{
		{"", "is empty"},
		{"\n \n", "is empty"},
		{"<html>\n", "a web page"},
		{`{"status":"ok"}` + "\n", "not a metric"},
		{plainBody + "vllm:generation_tokens_total 12", "cut short"},
		{`"llamacpp:prompt_tokens_total 1\n`, "cut short"},
		{withValue("NaN"), "no count of tokens"},
		{withValue("+Inf"), "no count of tokens"},
		{withValue("-1"), "no count of tokens"},
		{withValue("1e16"), "no count of tokens"},
		{withValue("5") + withValue("NaN"), "no count of tokens"},
		{"vllm:prompt_tokens_total{model_name=m} 1\n", "malformed"},
		{"node_load1 1\n", "no series of vLLM"},
		{strings.Repeat("a 1\n", maxSeries+1), "100,000 series"},
		{plainBody + strings.Repeat("#"+strings.Repeat(" ", 1022)+"\n", maxBodyBytes/1024), "over 32 MiB"},
		{strings.Repeat("a", maxLineBytes+1), "over 1 MiB"},
		{numbered(maxModels+1, `vllm:prompt_tokens_total{model_name="%d"} 1`), "over 1,000 models"},
		{numbered(maxSources+1, `vllm:prompt_tokens_total{pod="%d"} 1`), "over 1,000 processes"},
		{numbered(1029, `vllm:prompt_tokens_total{user="%d"} 9007199254740992`), "over 2^53"},
		{numbered(2, `vllm:prompt_tokens_total{pod="%d"} 9007199254740992`), "over 2^53"},
		{plainBody + numbered(1029, `vllm:request_success_total{user="%d"} 9007199254740992`), "over 2^53"},
		{plainBody + numbered(1029, `vllm:e2e_request_latency_seconds_count{user="%[1]d"} 9007199254740992
vllm:e2e_request_latency_seconds_sum{user="%[1]d"} 1`), "over 2^53"},
		{`prompt_tokens_total{model="m"} 1` + "\n", "no series of vLLM"},
		{"llamacpp:requests_processing 1\n", "no token counters"},
	} {
		if _, err := Read(strings.NewReader(test.body), false); err == nil || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%.50q: %v; want %q", test.body, err, test.cause)
		}
	}
}

// FuzzRead checks that whatever is read can be stitched, and adds nothing when it is read again.
func FuzzRead(f *testing.F) {
	for _, body := range []string{plainBody, fmt.Sprintf("%q", llamaBody), vllmBody, sglangBody, tgiBody, `vllm:prompt_tokens_total{model="m",pod="p"} 1` + "\n"} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		sources, err := Read(strings.NewReader(body), false)
		if err != nil || len(sources) == 0 || sources[0].Reading == nil {
			return
		}
		r := sources[0].Reading
		first := served(t, body)
		if slices.Min(first.Values[:]) < 0 {
			t.Fatalf("a negative figure in %+v", first)
		}
		for _, h := range r.Histograms {
			if len(h.Counts) != len(h.BoundsNs)+1 || slices.Min(h.Counts) < 0 || !slices.IsSorted(h.BoundsNs) {
				t.Fatalf("a malformed histogram %+v", h)
			}
		}
		h, _ := stitch.Load(nil, &store.Target{Name: "target"})
		h.Record(stitch.Observation{AtMs: 1000, Answers: []observed.Answer{observed.AnswerOf(r)}})
		again := h.Record(stitch.Observation{AtMs: 2000, Answers: []observed.Answer{observed.AnswerOf(r)}}).Sources[0]
		if again.Verdict != counters.Continued || again.PromptTokens != 0 || again.GenerationTokens != 0 {
			t.Fatalf("the same body a second time gave %+v", again)
		}
	})
}

func TestLongLabelsStillTellSeriesApart(t *testing.T) {
	line := func(user string) string {
		return `vllm:prompt_tokens_total{model_name="m",user="` + strings.Repeat("x", 500) + user + `"} 10` + "\n"
	}
	expect(t, served(t, line("a")+line("b")+line("a")), "m", figures{store.UncachedTokens: 20})
}
