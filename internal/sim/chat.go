package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// TemplateTokens is what a chat request's prompt has beyond one token a word.
const TemplateTokens = 12

const tokenText = " word"

type chatRequest struct {
	Messages      []struct{ Content string }
	MaxTokens     int64 `json:"max_tokens"`
	Stream        bool
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

// chat serves a completion of max_tokens tokens (default 16), none of its
// prompt cached.
func (s *Server) chat(w http.ResponseWriter, httpRequest *http.Request) {
	var asked chatRequest
	if err := json.NewDecoder(httpRequest.Body).Decode(&asked); err != nil || len(asked.Messages) == 0 || asked.MaxTokens < 0 {
		errorAnswer(http.StatusBadRequest, "invalid_request_error", "expected messages with text, and no negative max_tokens").send(w)
		return
	}
	r := Request{Prompt: TemplateTokens, Finish: FinishLength, Streamed: asked.Stream}
	for _, message := range asked.Messages {
		r.Prompt += int64(len(strings.Fields(message.Content)))
	}
	if r.Prompt >= contextTokens {
		errorAnswer(http.StatusBadRequest, "exceed_context_size_error", "the prompt is longer than the context").send(w)
		return
	}
	tokens := min(cmp.Or(asked.MaxTokens, 16), contextTokens-r.Prompt)
	head := `{"id":"chatcmpl-sim","model":` + quote(s.config.Model)
	if !asked.Stream {
		s.generate(&r, tokens, func() bool { return httpRequest.Context().Err() == nil })
		jsonAnswer(head + `,"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":"` +
			strings.Repeat(tokenText, int(r.Generation)) + `"},"finish_reason":"length"}]` + usage(&r) + s.timings(&r) + "}").send(w)
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(text string) bool {
		_, err := io.WriteString(w, text)
		return err == nil && http.NewResponseController(w).Flush() == nil && httpRequest.Context().Err() == nil
	}
	chunk := func(choice, tail string) string {
		return "data: " + head + `,"object":"chat.completion.chunk","choices":[` + choice + "]" + tail + "}\n\n"
	}
	text := chunk(`{"index":0,"delta":{"content":"`+tokenText+`"},"finish_reason":null}`, "")
	s.generate(&r, tokens, func() bool {
		switch r.Generation {
		case 0:
			return send("") // the headers
		case 1:
			return send(chunk(`{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}`, "") + text)
		default:
			return send(text)
		}
	})
	const finish = `{"index":0,"delta":{},"finish_reason":"length"}`
	last := chunk(finish, s.timings(&r))
	if asked.StreamOptions.IncludeUsage {
		last = chunk(finish, "") + chunk("", usage(&r)+s.timings(&r))
	}
	send(last + "data: [DONE]\n\n")
}

// generate produces the tokens at the server's pace and counts them, filling in
// r. It calls deliver on admission and after each token; false means that the
// client has left.
func (s *Server) generate(r *Request, tokens int64, deliver func() bool) {
	var (
		p      *process
		t      *tally
		delays Delays
	)
	s.locked(func() {
		p = s.process
		t = s.admit(r)
		delays = s.delays(r.Prompt, 1)
		p.chats++
	})
	whileRunning := func(do func()) {
		s.locked(func() {
			if p.stopped {
				panic(http.ErrAbortHandler)
			}
			do()
		})
	}
	r.Queue = delays.Queue
	r.Prefill = delays.Prefill
	deliver() // a client that has left is noticed at the first token
	s.config.Sleep(r.Queue + r.Prefill)
	whileRunning(func() { t.begin(r) })
	for {
		whileRunning(func() { t.generate(1) })
		r.Generation++
		listening := deliver()
		if r.Generation == tokens {
			break
		}
		if !listening {
			r.Finish = FinishAbort
			break
		}
		s.config.Sleep(delays.PerToken)
		r.Decode += delays.PerToken
	}
	whileRunning(func() {
		t.end(r)
		s.logRequest(r)
		p.chats--
	})
}

func usage(r *Request) string {
	return fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, r.Prompt, r.Generation, r.Prompt+r.Generation)
}

func (s *Server) timings(r *Request) string {
	if !s.config.Engine.isLlama() {
		return ""
	}
	const millisecond = float64(time.Millisecond)
	return fmt.Sprintf(`,"timings":{"cache_n":0,"prompt_n":%d,"prompt_ms":%g,"predicted_n":%d,"predicted_ms":%g}`,
		r.Prompt, float64(r.Prefill)/millisecond, r.Generation, float64(r.Decode)/millisecond)
}
