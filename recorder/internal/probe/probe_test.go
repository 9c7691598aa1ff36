package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// step is a piece of a stream, and when it arrives after the request.
type step struct {
	atMs int
	text string
}

// script is a server whose clock moves only as its answer is read, which makes
// timings exact.
type script struct {
	steps []step
	now   time.Time
}

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(s)}, nil
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.steps) == 0 {
		return 0, io.EOF
	}
	next := &s.steps[0]
	s.now = time.UnixMilli(int64(next.atMs))
	n := copy(p, next.text)
	next.text = next.text[n:]
	if next.text == "" {
		s.steps = s.steps[1:]
	}
	return n, nil
}

func scripted(steps ...step) Server {
	s := &script{steps: steps, now: time.UnixMilli(0)}
	return Server{BaseURL: "http://localhost", HTTP: &http.Client{Transport: s}, Now: func() time.Time { return s.now }}
}

func serve(t *testing.T, handler http.HandlerFunc) Server {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Server{BaseURL: server.URL, HTTP: server.Client(), Now: time.Now}
}

const (
	role   = `data: {"choices":[{"delta":{"role":"assistant","content":""}}]}` + "\n\n"
	word   = `data: {"choices":[{"delta":{"content":" a"}}],"usage":null}` + "\n\n"
	finish = `data: {"choices":[{"delta":{},"finish_reason":"length"}]}` + "\n\n"
	done   = "data: [DONE]\n\n"
)

func usageOf(tokens int) string {
	return fmt.Sprintf(`"usage":{"prompt_tokens":10,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":4}}`, tokens)
}

func ending(tokens int) string {
	return finish + `data: {"choices":[],` + usageOf(tokens) + "}\n\n" + done
}

func wordWithUsage(tokens int) string {
	return strings.Replace(word, `"usage":null`, usageOf(tokens), 1)
}

func TestRunTimings(t *testing.T) {
	// Text comes at 100, 120 and 180 ms, and the answer ends at 200.
	plain := func(replace ...string) []step {
		edit := strings.NewReplacer(replace...).Replace
		return []step{{30, edit(role)}, {100, edit(word)}, {120, edit(word)}, {180, edit(word)}, {200, edit(ending(3))}}
	}
	want := func(edit func(*Result)) Result {
		r := Result{
			TTFTMs: new(100.0), TPOTMs: new(40.0), E2EMs: new(200.0), MaxGapMs: new(60.0),
			PromptTokens: new(int64(10)), GenerationTokens: new(int64(3)),
			Cost: Cost{Requests: 1, FinishedLength: 1, ComputedTokens: 6, CachedTokens: 4, GenerationTokens: 3, PrefillMs: 100, DecodeMs: 80},
		}
		if edit != nil {
			edit(&r)
		}
		r.Cost.Usage = Usage{1, r.Cost.ComputedTokens + r.Cost.CachedTokens, r.Cost.CachedTokens, r.Cost.GenerationTokens}
		return r
	}
	generated := func(tokens int64, tpotMs float64) func(*Result) {
		return func(r *Result) {
			r.TPOTMs = &tpotMs
			r.GenerationTokens = &tokens
			r.Cost.GenerationTokens = tokens
		}
	}
	noGaps := func(r *Result) {
		r.TPOTMs = nil
		r.MaxGapMs = nil
		r.Cost.DecodeMs = 0
	}
	unknownPrompt := func(r *Result) {
		r.PromptTokens = nil
		r.Cost.ComputedTokens = 0
		r.Cost.CachedTokens = 0
	}
	withReasoning := strings.TrimSuffix(usageOf(55), "}") + `,"completion_tokens_details":{"reasoning_tokens":50}}`
	for name, c := range map[string]struct {
		steps []step
		want  Result
	}{
		"role-only first chunk":  {plain(), want(nil)},
		"reasoning_content only": {plain(`"content"`, `"reasoning_content"`), want(nil)},
		"reasoning only":         {plain(`"content"`, `"reasoning"`), want(nil)},
		"CRLF":                   {plain("\n", "\r\n"), want(nil)},
		"no space after data":    {plain("data: ", "data:"), want(nil)},
		"data over two lines":    {plain(`{"choices"`, "{\ndata: \"choices\""), want(nil)},
		"no [DONE]":              {plain(done, ""), want(nil)},
		"bare [DONE]":            {plain(done, "data: [DONE]"), want(nil)},
		"comment lines": {
			[]step{{10, ":\n\n"}, {100, ": ping\n" + word}, {120, word}, {150, ": data: x\n\n"}, {180, word}, {200, ending(3)}},
			want(nil),
		},
		"an event in pieces": {
			[]step{{50, word[:20]}, {100, word[20:]}, {120, word}, {180, word}, {200, ending(3)}},
			want(nil),
		},
		"running usage": {
			[]step{{100, wordWithUsage(1)}, {120, wordWithUsage(2)}, {180, wordWithUsage(3)}, {200, finish + done}},
			want(nil),
		},
		"several tokens in a chunk": {
			plain(usageOf(3), usageOf(9)),
			want(generated(9, 10)),
		},
		"hidden reasoning": {
			plain(usageOf(3), withReasoning),
			want(generated(55, 20)),
		},
		"streamed reasoning": {
			plain(usageOf(3), withReasoning, `"content"`, `"reasoning"`),
			want(generated(55, 80.0/54)),
		},
		"running usage after tokens with no text": {
			[]step{{100, wordWithUsage(4)}, {120, wordWithUsage(5)}, {180, wordWithUsage(8)}, {200, ending(9)}},
			want(generated(9, 20)),
		},
		"chunks with no text": {
			plain(role, role+strings.Repeat(strings.Replace(word, " a", "", 1), 3), usageOf(3), usageOf(6)),
			want(generated(6, 40)),
		},
		"no usage":           {plain(ending(3), finish+done), want(unknownPrompt)},
		"usage of zeros":     {plain(usageOf(3), `"usage":{"prompt_tokens":0,"completion_tokens":0}`), want(unknownPrompt)},
		"no output in usage": {plain(usageOf(3), usageOf(0)), want(nil)},
		"all tokens in one chunk": {
			[]step{{100, word}, {200, ending(3)}},
			want(noGaps),
		},
		"one token": {
			[]step{{100, word}, {200, ending(1)}},
			want(func(r *Result) {
				generated(1, 0)(r)
				noGaps(r)
			}),
		},
		"no text": {
			[]step{{30, role}, {200, ending(3)}},
			want(func(r *Result) {
				noGaps(r)
				r.TTFTMs = nil
				r.Cost.PrefillMs = 0
				r.Cost.DecodeMs = 200
			}),
		},
	} {
		got := Run(t.Context(), scripted(c.steps...), Request{})
		if diff := cmp.Diff(c.want, got, cmpopts.EquateErrors()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func checkFailed(t *testing.T, got Result, reason string) {
	t.Helper()
	if got.Err == nil || !strings.Contains(got.Err.Error(), reason) {
		t.Fatalf("error %v, want one with %q", got.Err, reason)
	}
	if text := got.Err.Error(); strings.Contains(text, "SECRET") || strings.ContainsAny(text, "\n\x1b") {
		t.Errorf("the reason %q is not fit to store", text)
	}
	if got != (Result{API: got.API, Cost: got.Cost, Err: got.Err}) {
		t.Errorf("a failed probe has figures: %+v", got)
	}
}

func TestRunFailures(t *testing.T) {
	const reported = "reported an error"
	for name, c := range map[string]struct {
		status                    int
		contentType, body, reason string
	}{
		"error object":       {body: word + `data: {"error":{"message":"SECRET"}}` + "\n\n" + done, reason: reported},
		"error string":       {body: word + `data: {"error":"CUDA out of memory SECRET"}` + "\n\n" + done, reason: "out of memory"},
		"error event":        {body: word + "event: error\ndata: SECRET\n\n" + done, reason: reported},
		"error after finish": {body: word + finish + `data: {"error":{}}` + "\n\n", reason: reported},
		"error as JSON":      {contentType: "application/json", body: `{"object":"error","message":"SECRET"}`, reason: reported},
		"aborted":            {body: word + strings.Replace(ending(1), "length", "abort", 1), reason: "aborted"},
		"cut after an event": {body: word + word, reason: "cut short"},
		"cut in an event":    {body: word + finish + word[:30], reason: "cut short"},
		"empty":              {reason: "no completion"},
		"only [DONE]":        {body: done, reason: "no completion"},
		"HTML":               {contentType: "text/html", body: "<p>SECRET</p>\n", reason: "no completion"},
		"not JSON":           {body: "data: SECRET\n\n", reason: "not the JSON"},
		"negative count":     {body: word + ending(-1), reason: "impossible"},
		"long line":          {body: word + "data: " + strings.Repeat("x", 2*maxEventBytes), reason: "larger than 1 MiB"},
		"many lines":         {body: strings.Repeat("data: 123456789\n", maxEventBytes/9), reason: "larger than 1 MiB"},
		"large body":         {contentType: "application/json", body: strings.Repeat(" ", maxBodyBytes+1), reason: "larger than 32 MiB"},
		"key refused":        {status: 401, body: `{"error":"bad key SECRET"}`, reason: "HTTP 401 Unauthorized: the API key"},
		"gateway":            {status: 502, body: "SECRET\n\x1b[2J", reason: "HTTP 502 Bad Gateway"},
		"no endpoint":        {status: 404, reason: "no such endpoint"},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(max(c.status, http.StatusOK))
				fmt.Fprint(w, c.body)
			})
			checkFailed(t, Run(t.Context(), s, Request{Prompt: "SECRET"}), c.reason)
		})
	}
}

func TestEventOfExactlyTheLimit(t *testing.T) {
	padding := maxEventBytes - len(strings.TrimSpace(word)) + len("data: ")
	padded := func(n int) Server {
		return scripted(step{1, strings.Replace(word, " a", " a"+strings.Repeat("a", n), 1) + ending(1)})
	}
	if err := Run(t.Context(), padded(padding), Request{}).Err; err != nil {
		t.Error(err)
	}
	checkFailed(t, Run(t.Context(), padded(padding+1), Request{}), "larger than 1 MiB")
}

func TestBrokenConnection(t *testing.T) {
	for sent, reason := range map[string]string{"": "closed the connection", word + finish: "cut short"} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if sent != "" {
				fmt.Fprint(w, sent)
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		})
		checkFailed(t, Run(t.Context(), s, Request{}), reason)
	}
}

func holdOpen(sent string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, sent)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
}

func TestStreamThatNeverEnds(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	checkFailed(t, Run(ctx, serve(t, holdOpen(word+word)), Request{}), "timed out")

	if err := Run(t.Context(), serve(t, holdOpen(word+ending(1))), Request{}).Err; err != nil {
		t.Errorf("a stream held open after [DONE] failed: %v", err)
	}
}

func TestServerErrorKeepsItsMessageApart(t *testing.T) {
	err := Run(t.Context(), scripted(step{1, `data: {"error":{"message":"no\nluck"}}` + "\n\n"}), Request{}).Err
	if e, ok := errors.AsType[*ServerError](err); !ok || e.Message != "no luck" {
		t.Errorf("got %#v", err)
	}
}

func TestChatRefusedFallsBackToEmbeddings(t *testing.T) {
	for _, c := range []struct {
		status  int
		message string
		want    API
	}{
		{404, "Not Found", Embeddings},
		{200, "The model does not support Chat Completions API", Embeddings},
		{500, "the current context does not logits computation. skipping", Embeddings},
		{400, "request exceeds the available context size", Chat},
		{500, "boom", Chat},
	} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.URL.Path == "/v1/embeddings" {
				fmt.Fprint(w, `{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":7}}`)
				return
			}
			w.WriteHeader(c.status)
			fmt.Fprintf(w, `{"error":{"message":%q}}`, c.message)
		})
		got := Run(t.Context(), s, Request{Prompt: "a"})
		embedded := got.Err == nil && got.E2EMs != nil && got.TTFTMs == nil && got.Cost.ComputedTokens == 7
		if got.API != c.want || embedded != (c.want == Embeddings) {
			t.Errorf("%d %s: got %+v, want it from %s", c.status, c.message, got, c.want)
		}
	}
}

func TestFailedEmbeddingIsNotBlamedOnChat(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusInternalServerError: "chat is refused, and an embedding failed: HTTP 500",
		http.StatusNotImplemented:      "HTTP 404 Not Found: the server has no such endpoint",
	} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/embeddings" {
				w.WriteHeader(status)
			} else {
				http.NotFound(w, r)
			}
		})
		checkFailed(t, Run(t.Context(), s, Request{Prompt: "a"}), want)
	}
}

func TestWhatIsSent(t *testing.T) {
	const common = `{"model":"a b&c","messages":[{"role":"user","content":"hi"}],"max_tokens":5,"temperature":0`
	const streamed = common + `,"stream":true,"stream_options":{"include_usage":true}`
	for _, c := range []struct {
		server   Server
		api      API
		noStream bool
		want     string
	}{
		{Server{Engine: "sglang"}, Chat, false, "/v1/chat/completions " + streamed + `,"ignore_eos":true}`},
		{
			Server{Engine: "vllm"}, Chat, false,
			"/v1/chat/completions " + common + `,"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true},"ignore_eos":true}`,
		},
		{Server{Engine: "tgi"}, Chat, true, "/v1/chat/completions " + common + "}"},
		{Server{Engine: "tgi"}, Completions, true, `/v1/completions {"model":"a b&c","prompt":"hi","max_tokens":5,"temperature":0}`},
		{Server{}, Embeddings, false, `/v1/embeddings {"model":"a b&c","input":"hi"}`},
		{
			Server{Engine: "llama.cpp", Router: true}, Chat, false,
			"/v1/chat/completions?autoload=false&model=a%20b%26c " + streamed + `,"ignore_eos":true,"cache_prompt":false,"timings_per_token":true}`,
		},
	} {
		sent := make(chan string, 1)
		s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			sent <- r.RequestURI + " " + strings.ReplaceAll(string(body), `\u0026`, "&")
		})
		s.Engine = c.server.Engine
		s.Router = c.server.Router
		Run(t.Context(), s, Request{Model: "a b&c", Prompt: "hi", Fresh: true, MaxTokens: 5, IgnoreEOS: true, API: c.api, NoStream: c.noStream})
		if got := <-sent; got != c.want {
			t.Errorf("sent %s\nwant %s", got, c.want)
		}
	}
}

func FuzzReadStream(f *testing.F) {
	f.Add(role + word + word + ending(2))
	f.Add(": x\r\nerror: {\"message\":\"y\"}\r\n\r\n")
	f.Add(`data: {"choices":[{"text":"a"}],"timings":{"prompt_n":1,"prompt_ms":1e-320,"predicted_n":2}}` + "\n\n" + done)
	f.Fuzz(func(t *testing.T, stream string) {
		read := func(r io.Reader) Result {
			var now time.Time
			a := answer{server: Server{Now: func() time.Time {
				now = now.Add(time.Millisecond)
				return now
			}}}
			return a.result(a.readStream(r))
		}
		got := read(strings.NewReader(stream))
		sameText := cmp.Comparer(func(a, b error) bool { return fmt.Sprint(a) == fmt.Sprint(b) })
		if diff := cmp.Diff(got, read(iotest.OneByteReader(strings.NewReader(stream))), sameText); diff != "" {
			t.Errorf("the result depends on how the bytes arrive:\n%s", diff)
		}
		if got.Err != nil {
			checkFailed(t, got, "")
		}
		c := got.Cost
		if min(c.ComputedTokens, c.CachedTokens, c.GenerationTokens, c.PrefillMs, c.DecodeMs) < 0 || orZero(got.TTFTMs) > orZero(got.E2EMs) {
			t.Errorf("impossible figures: %+v", got)
		}
	})
}
