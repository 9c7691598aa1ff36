package sim

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func monday() time.Time { return time.Date(2026, time.November, 2, 0, 0, 0, 0, time.UTC) }

func clientOf(s *Server) *http.Client { return &http.Client{Transport: Network{"sim:1": s}} }

func get(t testing.TB, s *Server, path string) (status int, header http.Header, body string) {
	t.Helper()
	response, err := clientOf(s).Get("http://sim:1" + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, response.Header, string(data)
}

type parsed map[string]*dto.MetricFamily

func read(t *testing.T, s *Server) parsed {
	t.Helper()
	_, _, body := get(t, s, "/metrics")
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewBufferString(strings.ReplaceAll(body, "vllm_", "vllm:")))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, body)
	}
	return families
}

func (p parsed) sum(family string) (sum float64) {
	for _, m := range p[family].GetMetric() {
		sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetUntyped().GetValue() + m.GetHistogram().GetSampleSum()
	}
	return sum
}

func (p parsed) counters(e Engine) Counters {
	f := e.Families()
	c := Counters{int64(p.sum(f.Prompt)), int64(p.sum(f.Cached)), int64(p.sum(f.Generation)), int64(p.sum(f.Requests))}
	if e.isLlama() {
		c.Prompt += c.Cached
	}
	return c
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func eachEngine(t *testing.T, test func(*testing.T, Engine, *Server, *Clock)) {
	for _, e := range Engines() {
		t.Run(string(e), func(t *testing.T) {
			clock := NewClock(monday())
			test(t, e, New(Config{Engine: e, Model: "a \"b\"\\\nc", Now: clock.Now, Sleep: clock.Advance, FullSize: true}), clock)
		})
	}
}

func TestEachEngineCountsInItsOwnWay(t *testing.T) {
	special := map[Engine]Counters{VLLMV0: {150, 0, 15, 2}, LlamaCppOld: {120, 0, 10, 2}, TGI: {150, 0, 10, 1}}
	eachEngine(t, func(t *testing.T, e Engine, s *Server, _ *Clock) {
		equal(t, "fresh body", read(t, s).counters(e), Counters{})
		s.Serve(Request{Prompt: 100, Cached: 30, Generation: 10})
		s.Serve(Request{Prompt: 50, Generation: 5, Finish: FinishAbort, Streamed: true})
		want, ok := special[e]
		if !ok {
			want = Counters{150, 30, 15, 2}
		}
		equal(t, "Counters", s.Counters(), want)
		equal(t, "Shown before a scrape", s.Shown(), Counters{})
		if e.isLlama() {
			want.Requests = 0
		}
		equal(t, "body", read(t, s).counters(e), want)
		equal(t, "Shown", s.Shown(), want)
	})
}

func TestShownIsTheSumOfEachProcessesLastBody(t *testing.T) {
	eachEngine(t, func(t *testing.T, e Engine, s *Server, _ *Clock) {
		traffic := NewTraffic(10, time.UTC, 1)
		var want Counters
		for day := range 3 {
			traffic.Advance(s, monday().AddDate(0, 0, day), monday().AddDate(0, 0, day+1))
			want = want.Plus(read(t, s).counters(e))
			s.Serve(Request{Prompt: 5000, Generation: 5000})
			s.Restart()
		}
		equal(t, "Shown", s.Shown(), want)
		equal(t, "past six digits", want.Prompt > 3e6, true)
		equal(t, "Counters after a restart", s.Counters(), Counters{})
	})
}

func TestFaultsShowNothingAndHappenOnce(t *testing.T) {
	eachEngine(t, func(t *testing.T, e Engine, s *Server, _ *Clock) {
		s.FailNext(FaultNaN)
		equal(t, "NaN on a fresh server", math.IsNaN(read(t, s).sum(e.Families().Prompt)), true)
		s.Serve(Request{Prompt: 100, Generation: 10})
		for _, fault := range Faults() {
			s.FailNext(fault)
			status, _, body := get(t, s, "/metrics")
			spoilt := map[Fault]bool{
				FaultEmpty: body == "", FaultHTML: strings.HasPrefix(body, "<"), FaultNaN: strings.Contains(body, " NaN\n"),
				FaultCut: body != "" && !strings.HasSuffix(body, "\n"), Fault500: status == http.StatusInternalServerError,
			}
			equal(t, "spoilt", spoilt[fault], true)
			equal(t, "Shown", s.Shown(), Counters{})
		}
		s.OmitNext(e.Families().Generation)
		equal(t, "Shown without a family", read(t, s).counters(e), s.Shown())
		equal(t, "generation left out", s.Shown().Generation, 0)
		equal(t, "generation back", read(t, s).counters(e).Generation, 10)
	})
}

func TestIdentityChangesOnlyAtARestart(t *testing.T) {
	eachEngine(t, func(t *testing.T, e Engine, s *Server, clock *Clock) {
		identity := func() [2]string {
			_, header, _ := get(t, s, "/metrics")
			return [2]string{header.Get("Process-Start-Time-Unix"), read(t, s)["process_start_time_seconds"].String()}
		}
		first := identity()
		s.Restart()
		second := identity()
		equal(t, "changed on a standing clock", second != first, e.HasIdentity())
		clock.Advance(time.Hour)
		equal(t, "identity later", identity(), second)
	})
}

func TestDialects(t *testing.T) {
	for e, line := range map[Engine]string{
		VLLM:             `# TYPE vllm:prompt_tokens_created gauge`,
		VLLMV0:           `vllm:gpu_cache_usage_perc{model_name="m"} 0.5`,
		VLLMDataParallel: `vllm:num_requests_running{engine="1",model_name="m"} 2.0`,
		VLLMOpenMetrics:  "# TYPE vllm_prompt_tokens counter",
		LlamaCppOld:      "llamacpp:prompt_tokens_total 1.23457e+06",
		SGLang:           `sglang:num_running_reqs{model_name="m",pp_rank="0",tp_rank="1"} 3.0`,
		TGI:              "tgi_request_input_length_sum 1234567",
	} {
		s := New(Config{Engine: e, Model: "m", Now: monday})
		s.Serve(Request{Prompt: 1234567})
		s.SetLoad(3, 0, 0.5)
		if _, _, body := get(t, s, "/metrics"); !strings.Contains(body, line+"\n") {
			t.Errorf("no line %s in:\n%s", line, body)
		}
	}
}

func TestFullSize(t *testing.T) {
	s := New(Config{Model: "Qwen/Qwen3-32B", FullSize: true})
	NewTraffic(10, time.UTC, 1).Advance(s, monday(), monday().AddDate(0, 0, 1))
	if _, _, body := get(t, s, "/metrics"); len(body) < 57000 || len(body) > 60000 {
		t.Errorf("body has %d bytes, want about 58000", len(body))
	}
}

func TestEndpoints(t *testing.T) {
	eachEngine(t, func(t *testing.T, e Engine, s *Server, _ *Clock) {
		for path, exists := range map[string]bool{"/health": true, "/v1/models": true, "/props": e.isLlama(), "/slots": e.isLlama(), "/info": e == TGI} {
			status, _, body := get(t, s, path)
			equal(t, path+" exists", status == http.StatusOK, exists)
			equal(t, path+" is JSON", body == "" || json.Valid([]byte(body)), true)
		}
		status, _, _ := get(t, New(Config{Engine: e, APIKey: "key"}), "/metrics")
		equal(t, "/metrics wants the key", status == http.StatusUnauthorized, e.isLlama())
		s.SetLoading(true)
		s.Serve(Request{Prompt: 1})
		status, _, _ = get(t, s, "/metrics")
		equal(t, "status while loading", status, http.StatusServiceUnavailable)
		equal(t, "served while loading", s.Counters(), Counters{})
	})
}

func TestMetricsWakeLlamaAndPropsDoNot(t *testing.T) {
	s := New(Config{Engine: LlamaCppOld})
	s.SetAsleep(true)
	_, _, props := get(t, s, "/props")
	equal(t, "asleep after /props", s.Asleep() && strings.Contains(props, `"is_sleeping":true`), true)
	get(t, s, "/metrics")
	equal(t, "asleep after /metrics", s.Asleep(), false)
}

func TestConcurrentUse(t *testing.T) {
	s := New(Config{})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			s.Serve(Request{Prompt: 1, Generation: 1})
			_, _ = io.ReadAll(openChat(t, s, true))
			get(t, s, "/metrics")
		})
	}
	group.Wait()
	equal(t, "Counters", s.Counters(), Counters{8 * (1 + chatPrompt), 0, 8 * 5, 16})
}
