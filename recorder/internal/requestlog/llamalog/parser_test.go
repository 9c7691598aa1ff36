package llamalog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

const listening = "srv main: server is listening on http://127.0.0.1:8080"

func slotLine(task int, message string) string {
	return fmt.Sprintf("slot f: id  0 | task %d | %s", task, message)
}

func launched(task int) string { return slotLine(task, "processing task, is_child = 0") }

func sized(task, prompt, cached int) string {
	return slotLine(task, fmt.Sprintf("new prompt, n_ctx_slot = 4096, n_keep = 0, task.n_tokens = %d\n", prompt)) +
		slotLine(task, fmt.Sprintf("cached n_tokens = %d, memory_seq_rm [%[1]d, end)", cached))
}

func timed(task, computed, generated int) string {
	return slotLine(task, fmt.Sprintf("\nprompt eval time = 20.50 ms / %d tokens (x)\n       eval time = 90,25 ms / %d tokens (x)", computed, generated))
}

func released(task, tokens int) string {
	return slotLine(task, fmt.Sprintf("stop processing: n_tokens = %d, truncated = 0", tokens))
}

func cancelLine(task int) string { return fmt.Sprint("srv stop: cancel task, id_task = ", task) }

func loaded(model string, count int) string {
	const prefix = "time=2026-11-01T08:00:01Z level=INFO source=x.go:1 msg="
	return fmt.Sprintf("%s\"template selection\" model=%s selected=x\n%[1]s\"loaded runners\" count=%[3]d", prefix, model, count)
}

func feed(parser *Parser, parts ...string) map[string]totals {
	for line := range strings.SplitSeq(strings.Join(parts, "\n"), "\n") {
		parser.Line([]byte(line))
	}
	sums := map[string]totals{}
	addTally(sums, parser)
	return sums
}

func TestWhatALogProves(t *testing.T) {
	for name, c := range map[string]struct {
		log  []string
		want totals
	}{
		"cancelled before its turn, the slot holds the request before": {
			[]string{launched(1), timed(1, 50, 10), released(1, 59), launched(2), cancelLine(2), released(2, 59)},
			totals{Requests: 2, Aborted: 1, Prompt: 50, Generated: 10},
		},
		"failed in mid-stream, at the default verbosity": {
			[]string{launched(1), "srv send_error: task id = 1, error: Context size has been exceeded.", released(1, 256), cancelLine(1)},
			totals{Requests: 1, Failed: 1, Prompt: 256, Estimated: 256},
		},
		"killed between its timings and its release": {
			[]string{launched(1), timed(1, 50, 10), listening},
			totals{Requests: 1, Prompt: 50, Generated: 10, Estimated: 50},
		},
		"waking from sleep ends nothing": {
			[]string{launched(1), "srv load_model: loading model 'a.gguf'", timed(1, 50, 10), released(1, 79)},
			totals{Requests: 1, Prompt: 70, Cached: 20, Generated: 10},
		},
		"speculative decoding with no prompt size": {
			[]string{launched(1), timed(1, 40, 10), "draft acceptance rate = 1.0", released(1, 55)},
			totals{Requests: 1, Prompt: 46, Cached: 6, Generated: 10, Estimated: 6},
		},
		"an embedding in a build that releases before its timings": {
			[]string{launched(1), slotLine(1, "stop processing: n_past = 12, truncated = 0"), "srv update_slots: all slots are idle"},
			totals{Requests: 1, Prompt: 12},
		},
		"an error in a build that releases first": {
			[]string{launched(1), slotLine(1, "stop processing: n_past = 12, truncated = 0"), "srv send_error: task id = 1, error: input is too large", listening},
			totals{Requests: 1, Failed: 1},
		},
		"ik_llama.cpp with timings in its own form": {
			[]string{
				`INFO [   launch_slot_with_task] slot is processing task | tid="1" id_slot=1 id_task=4`,
				`INFO [           print_timings] prompt eval time     =     90.47 ms /    14 tokens (x) | tid="1" id_slot=1 id_task=4`,
				`INFO [           print_timings] generation eval time =   153.76 ms /    85 runs   (x) | tid="1" id_slot=1 id_task=4`,
				`INFO [            update_slots] slot released | tid="1" id_slot=1 id_task=4 n_ctx=512 n_past=108 truncated=false`,
			},
			totals{Requests: 1, Prompt: 24, Cached: 10, Generated: 85},
		},
		"a quoted prompt is no request": {
			[]string{launched(1), released(1, 5), `srv log_server_r: request: {"content":"` + launched(2) + `"}`, "the user said " + released(2, 900),
				`  "content": "see\n ` + launched(3) + `"`, "0.01.100.200 D Parsing input: " + launched(4), listening},
			totals{Requests: 1, Prompt: 5},
		},
	} {
		expectTotals(t, name, feed(new(Parser), c.log...), map[string]totals{"": c.want})
	}
}

func TestARequestOfAServerThatOnlySeemedStoppedCountsOnce(t *testing.T) {
	var parser Parser
	feed(&parser, launched(1), sized(1, 100, 30))
	parser.Stopped()
	parser.Stopped()
	got := feed(&parser, timed(1, 70, 10), released(1, 109))
	expectTotals(t, "totals", got, map[string]totals{"": {Requests: 1, Failed: 1, Prompt: 100, Cached: 30, Generated: 10}})
}

func TestWithNoCountersARequestWhoseEndIsLostStillCounts(t *testing.T) {
	got := feed(&Parser{LacksCounters: true}, launched(1), sized(1, 100, 30), launched(2), timed(2, 50, 10), released(2, 59))
	expectTotals(t, "totals", got, map[string]totals{"": {Requests: 2, Failed: 1, Prompt: 150, Cached: 30, Generated: 10}})
}

func TestAChildWithAPromptOfItsOwnIsLeftToTheCrossCheck(t *testing.T) {
	log := []string{launched(1), sized(1, 1200, 0), released(1, 1200), slotLine(2, "processing task, is_child = 1"), sized(2, 1600, 1200), released(2, 1600)}
	alone := Parser{LacksCounters: true}
	feed(&alone, log...)
	var row store.Interval
	alone.Tally.Usages[0].AddTo(&row)
	if got := row.Values[store.TokenlessRequests]; got != 1 {
		t.Errorf("with no counters, %d requests have unknown tokens, want 1", got)
	}

	var parser Parser
	feed(&parser, log...)
	counters := requestlog.Counters{Rise: requestlog.Tokens{Prompt: 1600}}
	check, _, _ := requestlog.CrossCheck{}.Log(&parser.Tally, "", &counters)
	if check, _ = check.Compare(counters, true); check.Suspected.Prompt != 400 {
		t.Errorf("%d tokens are missed, want 400", check.Suspected.Prompt)
	}
}

func TestARouterWhoseSpawnLinesWereRotatedAway(t *testing.T) {
	got := feed(new(Parser), "[4001] "+launched(1), "[4001] "+released(1, 5),
		"srv proxy_reques: proxying request to model alpha on port 4001", "[4001] "+launched(2), "[4001] "+released(2, 7))
	expectTotals(t, "models", got, map[string]totals{requestlog.Several: {Requests: 1, Prompt: 5}, "alpha": {Requests: 1, Prompt: 7}})
}

func TestOllamaModels(t *testing.T) {
	request := func(task int) string {
		return strings.Join([]string{launched(task), sized(task, 10, 0), timed(task, 10, 2), released(task, 11)}, "\n")
	}
	one := totals{Requests: 1, Prompt: 10, Generated: 2}
	var parser Parser
	feed(&parser, loaded("host/library/a:1", 1), request(1), loaded("hf.co/me/b:2", 1), request(1), loaded("host/library/c:3", 2), request(1))
	next := Parser{State: parser.State, Tally: parser.Tally}
	next.OllamaHasLoaded([]string{"c:3"})
	expectTotals(t, "models", feed(&next, request(2)), map[string]totals{"a:1": one, "hf.co/me/b:2": one, requestlog.Several: one, "c:3": one})
}

func TestOllamaTasksWithOneID(t *testing.T) {
	got := feed(new(Parser), loaded("h/library/a", 1), loaded("h/library/b", 2),
		launched(0), sized(0, 20, 0), launched(0), sized(0, 500, 100),
		timed(0, 400, 3), released(0, 502), timed(0, 20, 7), released(0, 26))
	expectTotals(t, "totals", got, map[string]totals{requestlog.Several: {Requests: 2, Prompt: 520, Cached: 100, Generated: 10}})
}

func reply(took, path string) string {
	return `[GIN] 2026/11/01 - 08:00:05 | 200 | ` + took + ` | 127.0.0.1 | POST     "` + path + `"`
}

func sumOf(lines ...string) (sum store.Interval) {
	var parser Parser
	feed(&parser, lines...)
	for _, usage := range parser.Tally.Usages {
		usage.AddTo(&sum)
	}
	return sum
}

func TestWhatRecordsShowBesideTokens(t *testing.T) {
	load := loaded("h/library/a", 1)
	request := strings.Join([]string{launched(1), sized(1, 10, 0), timed(1, 10, 2), released(1, 11), reply("3s", "/api/chat")}, "\n")
	preloads := strings.Repeat(load+"\n"+reply("4.2s", "/api/generate")+"\n"+reply("80ms", "/api/generate")+"\n", 8)
	embedding := strings.Join([]string{launched(1), sized(1, 10, 0), released(1, 10)}, "\n")
	type fields = map[store.Field]int64
	for name, c := range map[string]struct {
		log  []string
		want fields
	}{
		"MLX":                 {captureLines(t, "log-ollama-some-mlx.log"), fields{store.TokenlessRequests: 5}},
		"unlogged embeddings": {captureLines(t, "log-ollama-embeddings-unlogged.log"), fields{store.TokenlessRequests: 30}},
		"a real Ollama":       {captureLines(t, "ollama-0.33.log"), fields{store.TokenlessRequests: 0}},
		"preloads":            {[]string{preloads, request}, fields{store.Requests: 1, store.TokenlessRequests: 0}},
		"one cloud request after a batch of embeddings": {
			[]string{load, request, embedding, embedding, reply("2s", "/api/embed"), reply("2s", "/api/chat"), request},
			fields{store.Requests: 5, store.TokenlessRequests: 1},
		},
		"a cancel that is logged before its reply": {
			[]string{load, launched(1), sized(1, 10, 0), cancelLine(1), released(1, 12), reply("3s", "/api/chat"), request},
			fields{store.Requests: 2, store.Aborted: 1, store.TokenlessRequests: 0},
		},
		"a killed server":            {captureLines(t, "llama-9222-lv4-killed.log"), fields{store.TokenlessRequests: 1}},
		"embeddings, cache not told": {captureLines(t, "log-embeddings-cached.log"), fields{store.CachedTokens: store.Unknown}},
		"a refused prompt":           {captureLines(t, "llama-9222-lv4-cases.log"), fields{store.OverContext: 1, store.ContextTokens: 2055}},
		"a context shift":            {captureLines(t, "llama-9222-context-shift.log"), fields{store.OverContext: 1, store.ContextTokens: 520}},
		"a prompt that Ollama cut": {
			[]string{load, `time=x level=WARN source=a.go:1 msg="truncating input prompt" limit=10 prompt=90`, request, request},
			fields{store.OverContext: 1},
		},
		"a cancelled stream is not timed": {
			[]string{launched(1), timed(1, 50, 10), released(1, 59), launched(2), sized(2, 80, 30), cancelLine(2), released(2, 99)},
			fields{store.UntimedUncachedTokens: 50, store.UntimedCachedTokens: 30, store.UntimedGenerationTokens: 20, store.UntimedRequests: 1},
		},
	} {
		sum := sumOf(c.log...)
		for field, want := range c.want {
			if got := sum.Get(field); got != want {
				t.Errorf("%s: field %d is %d, want %d", name, field, got, want)
			}
		}
	}
}

func TestTimesBecomeWorkAndLatencies(t *testing.T) {
	var parser Parser
	feed(&parser, launched(1), timed(1, 50, 10), released(1, 59), launched(2), timed(2, 50, 1), released(2, 50))
	var row store.Interval
	parser.Tally.Usages[0].AddTo(&row)
	if row.Values[store.PrefillMs] != 41 || row.Values[store.DecodeMs] != 181 {
		t.Errorf("prefill %d ms, decode %d ms", row.Values[store.PrefillMs], row.Values[store.DecodeMs])
	}
	want := map[store.Metric][2]int64{store.Prefill: {2, 41}, store.EndToEnd: {2, 222}, store.PerOutputToken: {1, 10}}
	for _, h := range row.Histograms {
		if got := [2]int64{h.Count(), h.SumMs}; got != want[h.Metric] {
			t.Errorf("metric %d has the count and sum %v, want %v", h.Metric, got, want[h.Metric])
		}
	}
}

func TestStateIsBoundedAndHoldsNoText(t *testing.T) {
	var parser Parser
	for i := range 5000 {
		feed(&parser, fmt.Sprintf("[%d] srv f: all slots are idle", i+1), fmt.Sprintf("slot f: id %d | task %[1]d | processing task SECRET", i))
	}
	feed(&parser, "srv send_error: task id = 4999, error: SECRET", "srv load_model: loading model '/home/SECRET/a.gguf'")
	stored, err := json.Marshal(parser.State)
	if err != nil || len(stored) > 100_000 || strings.Contains(string(stored), "SECRET") {
		t.Errorf("the state has %d bytes, %v: %.200s", len(stored), err, stored)
	}
}
