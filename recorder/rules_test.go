package recorder_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/recorder"
)

// cannedServer answers /metrics with its text, and refuses connections while that is refused.
type cannedServer struct{ metrics string }

const refused = "refused"

func (s *cannedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.metrics == refused {
		return nil, syscall.ECONNREFUSED
	}
	response := &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{}, Body: http.NoBody}
	if r.URL.Path == "/metrics" {
		body := s.metrics
		if rest, ok := strings.CutPrefix(body, "header "); ok {
			var token string
			token, body, _ = strings.Cut(rest, "\n")
			response.Header.Set("Process-Start-Time-Unix", token)
		}
		response.StatusCode = http.StatusOK
		response.Body = io.NopCloser(strings.NewReader(body))
	}
	return response, nil
}

func series(name, labels string, value float64) string {
	return fmt.Sprintf("%s{%s} %v\n", name, labels, value)
}

func promptOf(model string, tokens float64) string {
	return series("vllm:prompt_tokens_total", `model_name="`+model+`"`, tokens)
}

func promptA(tokens float64) string { return promptOf("A", tokens) }

func onEngines(name string, values ...float64) (text string) {
	for i, value := range values {
		text += series("vllm:"+name, fmt.Sprintf(`engine="%d",model_name="A"`, i), value)
	}
	return text
}

func engineTokens(tokens ...float64) string { return onEngines("prompt_tokens_total", tokens...) }

// atMinute is a Unix time. The readings are at minutes 5, 10, 15 and so on.
func atMinute(minute float64) float64 {
	return float64(time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC).Unix()) + minute*60
}

func startedAt(minute float64) string {
	return series("process_start_time_seconds", "", atMinute(minute))
}

func llamaTokens(header string, tokens float64) string {
	return "header " + header + "\n" + series("llamacpp:prompt_tokens_total", "", tokens)
}

func TestCountingRules(t *testing.T) {
	old, cpu := startedAt(-60), func(seconds float64) string { return series("process_cpu_seconds_total", "", seconds) }
	sglang := func(name string, value float64) string { return series("sglang:"+name, `model_name="A"`, value) }
	type usage = map[string]int64
	for _, test := range []struct {
		name    string
		answers []string
		// outcomes has each attempt's event, or else its state.
		outcomes string
		want     usage
	}{
		{"an empty body", []string{promptA(1000), "", promptA(1100)}, "opening bad_response up", usage{"A": 100}},
		{"a body cut short", []string{promptA(1000), cpu(1) + `vllm:prompt_tokens_total{model_name="A"} 10`, promptA(1100)},
			"opening bad_response up", usage{"A": 100}},
		{"no engine", []string{promptA(1000), cpu(1), promptA(1100)}, "opening no_metrics up", usage{"A": 100}},
		{"engines add up", []string{engineTokens(100, 100), engineTokens(150, 170)}, "opening up", usage{"A": 120}},
		{"a colon becomes an underscore", []string{promptA(100), strings.Replace(promptA(130), ":", "_", 1)}, "opening up", usage{"A": 30}},
		{"a missing series", []string{engineTokens(100, 100), engineTokens(150), engineTokens(150, 170)}, "opening up up", usage{"A": 120}},
		{"a new series", []string{promptA(100), promptA(110) + promptOf("B", 40)}, "opening up", usage{"A": 10, "B": 40}},
		{"no token series yet", []string{sglang("num_running_reqs", 0), sglang("prompt_tokens_total", 70)}, "opening up", usage{"A": 70}},
		{"overtaken", []string{old + promptA(100), old + promptA(150), startedAt(12) + promptA(900)}, "opening up restart", usage{"A": 950}},
		{"a start time that wobbles", []string{old + promptA(100), startedAt(-60.03) + promptA(150)}, "opening up", usage{"A": 50}},
		{"a header that falls", []string{llamaTokens("900", 100), llamaTokens("7", 150)}, "opening restart", usage{"brain": 150}},
		{"a stale answer", []string{old + promptA(1000), old + promptA(990), old + promptA(1100)}, "opening bad_response up", usage{"A": 100}},
		{"three falls", []string{old + promptA(1000), old + promptA(500), old + promptA(550), old + promptA(600), old + promptA(650)},
			"opening bad_response bad_response switched up", usage{"A": 50}},
		{"the old process's series are forgotten", []string{old + engineTokens(100, 100), startedAt(7) + engineTokens(5), startedAt(7) + engineTokens(5, 120)},
			"opening restart up", usage{"A": 125}},
		{"one engine is created anew", []string{
			old + engineTokens(100, 100) + onEngines("prompt_tokens_created", atMinute(-59), atMinute(-59)),
			old + engineTokens(110, 300) + onEngines("prompt_tokens_created", atMinute(-59), atMinute(7)),
		}, "opening restart", usage{"A": 310}},
		{"a fall", []string{promptA(1000), promptA(1500), promptA(200), promptA(700)}, "opening up restart up", usage{"A": 1200}},
		{"one engine falls", []string{engineTokens(900, 10), engineTokens(50, 60)}, "opening restart", usage{"A": 110}},
		{"only the CPU time falls", []string{cpu(50) + promptA(100), cpu(2) + promptA(300)}, "opening restart", usage{"A": 300}},
		{"an average detects no reset", []string{
			series("llamacpp:prompt_tokens_total", "", 100) + series("llamacpp:n_busy_slots_per_decode", "", 2),
			series("llamacpp:prompt_tokens_total", "", 120) + series("llamacpp:n_busy_slots_per_decode", "", 1),
		}, "opening up", usage{"brain": 20}},
		{"another model", []string{promptA(1000), promptA(1200), promptOf("B", 50)}, "opening up restart", usage{"A": 200, "B": 50}},
		{"the token series vanish", []string{sglang("prompt_tokens_total", 70), sglang("num_running_reqs", 0), sglang("prompt_tokens_total", 90)},
			"opening restart up", usage{"A": 90}},
		{"a series left from before a hidden restart", []string{
			sglang("prompt_tokens_total", 10) + sglang("num_aborted_requests_total", 3), sglang("prompt_tokens_total", 500), sglang("prompt_tokens_total", 900),
			sglang("prompt_tokens_total", 900) + sglang("num_aborted_requests_total", 1),
		}, "opening up up up", usage{"A": 890}},
		{"an outage", []string{promptA(1000), refused, promptA(1100)}, "opening down up", usage{"A": 100}},
		{"an older process", []string{old + promptA(100), startedAt(-30) + promptA(5000), startedAt(-30) + promptA(5010)},
			"opening switched up", usage{"A": 10}},
		{"an identity comes back", []string{llamaTokens("1", 100), llamaTokens("2", 30), llamaTokens("1", 120), llamaTokens("2", 40)},
			"opening restart up up", usage{"brain": 60}},
		{"a huge restart that does not keep up", []string{promptA(9e8), promptA(9e8 + 300), promptA(5e8), promptA(5e8 + 1)}, "opening up switched up", usage{"A": 301}},
		{"a slight fall", []string{promptA(1000), promptA(995), promptA(1100)}, "opening bad_response up", usage{"A": 100}},
		{"a slight fall of one engine, while the other works", []string{engineTokens(1000, 10), engineTokens(999, 90), engineTokens(1000, 100)},
			"opening bad_response up", usage{"A": 90}},
		{"a restart that overtakes in all but a rare series", []string{engineTokens(1000, 10), engineTokens(2000, 1)}, "opening restart", usage{"A": 2001}},
		{"a huge restart that keeps up", []string{promptA(9e8), promptA(2e7), promptA(3e7)}, "opening switched up", usage{"A": 3e7}},
		{"seen to start", []string{refused, promptA(300), promptA(450)}, "down up up", usage{"A": 450}},
		{"but running all along", []string{refused, old + promptA(300), old + promptA(450)}, "down opening up", usage{"A": 150}},
		{"a bad answer is no start", []string{"", promptA(300), promptA(450)}, "bad_response opening up", usage{"A": 150}},
	} {
		t.Run(test.name, func(t *testing.T) {
			server := &cannedServer{}
			ledger := newTestLedger(t, t.TempDir(), server)
			var outcomes []string
			for _, server.metrics = range test.answers {
				o := ledger.tick(recorder.Target{Name: "brain", Address: ":8000"})
				if o.Event != "" {
					outcomes = append(outcomes, string(o.Event))
				} else {
					outcomes = append(outcomes, string(o.State))
				}
			}
			if got := strings.Join(outcomes, " "); got != test.outcomes {
				t.Errorf("outcomes: %s; want %s", got, test.outcomes)
			}
			got := usage{}
			for _, row := range ledger.usage().Rows {
				got[row.Model] = *row.PromptTokens
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("prompt tokens (-want +got):\n%s", diff)
			}
		})
	}
}

func TestCachedTokens(t *testing.T) {
	hits := func(tokens float64) string { return series("vllm:prefix_cache_hits_total", `model_name="A"`, tokens) }
	cached := func(tokens float64) string {
		return series("vllm:prompt_tokens_cached_total", `model_name="A"`, tokens)
	}
	llama := func(computed, cached float64) string {
		return llamaTokens("1", computed) + series("llamacpp:prompt_tokens_cached_total", "", cached)
	}
	for _, test := range []struct {
		name           string
		answers        []string
		prompt, cached int64
	}{
		{"are a part of vLLM's prompt", []string{promptA(0) + cached(0), promptA(100) + cached(60)}, 100, 60},
		{"are added to llama.cpp's", []string{llama(0, 0), llama(40, 60)}, 100, 60},
		{"are not added to hits", []string{promptA(0) + cached(0) + hits(0), promptA(100) + cached(60) + hits(70)}, 100, 60},
		{"are not taken from hits while missing", []string{
			promptA(0) + cached(0) + hits(0), promptA(100) + hits(70), promptA(200) + cached(60) + hits(70),
		}, 200, 60},
		{"wait one interval for their prompt", []string{promptA(0) + hits(0), promptA(10) + hits(50), promptA(110) + hits(50)}, 110, 50},
		{"and no longer", []string{promptA(0) + hits(0), promptA(10) + hits(50), promptA(15) + hits(50), promptA(115) + hits(50)}, 115, 15},
	} {
		t.Run(test.name, func(t *testing.T) {
			server := &cannedServer{}
			ledger := newTestLedger(t, t.TempDir(), server)
			for _, server.metrics = range test.answers {
				ledger.tick(recorder.Target{Address: ":8000"})
			}
			if got := ledger.total(); got.Prompt != test.prompt || got.Cached != test.cached {
				t.Errorf("%d prompt tokens, %d of them cached; want %d and %d", got.Prompt, got.Cached, test.prompt, test.cached)
			}
		})
	}
}

// A start time is compared with the last reading, whose timestamp is no guide after a wrong clock.
func TestRestartsAfterAClockThatWasAhead(t *testing.T) {
	server := &cannedServer{}
	ledger := newTestLedger(t, t.TempDir(), server)
	read := func(metrics string) {
		server.metrics = metrics
		ledger.tick(recorder.Target{Address: ":8000"})
	}
	const tenYears = 10 * 365 * 24 * time.Hour
	read(startedAt(-60) + promptA(100))
	ledger.clock.Advance(tenYears)
	read(startedAt(-60) + promptA(110))
	ledger.clock.Advance(-tenYears)
	read(startedAt(12) + promptA(500))
	read(startedAt(17) + promptA(7000))
	read(startedAt(-30) + promptA(90000))
	if got := ledger.total().Prompt; got != 7510 {
		t.Errorf("%d prompt tokens, want 7510: both restarts, and nothing of the older server", got)
	}
}
