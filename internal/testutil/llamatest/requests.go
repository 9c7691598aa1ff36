package llamatest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

const requestTimeout = 2 * time.Minute

// Timings are the tokens that one request added to the server's counters.
type Timings struct {
	PromptN    int64 `json:"prompt_n"`
	PredictedN int64 `json:"predicted_n"`
}

// Chat sends one message and waits for the whole reply.
func (s *Server) Chat(prompt string, maxTokens int) Timings {
	s.t.Helper()
	return s.ChatModel("", prompt, maxTokens)
}

// ChatModel is Chat for one of a router's models, which it loads if need be.
func (s *Server) ChatModel(model, prompt string, maxTokens int) Timings {
	s.t.Helper()
	reply, err := s.TryChat(model, prompt, maxTokens)
	check(s.t, err)
	return reply.Timings
}

// Reply is what the server says that a request used.
type Reply struct {
	Timings Timings
	Usage   struct {
		PromptTokens     int64 `json:"prompt_tokens"`
		CompletionTokens int64 `json:"completion_tokens"`
	}
}

// TryChat is ChatModel for any goroutine: it returns its error instead of failing the test.
func (s *Server) TryChat(model, prompt string, maxTokens int) (Reply, error) {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	return s.post("/v1/chat/completions", struct {
		Model     string    `json:"model,omitempty"`
		Messages  []message `json:"messages"`
		MaxTokens int       `json:"max_tokens"`
	}{model, []message{{"user", prompt}}, maxTokens})
}

// Embed asks a server that was started with --embeddings for those of one text.
func (s *Server) Embed(text string) (Reply, error) {
	return s.post("/v1/embeddings", struct {
		Input string `json:"input"`
	}{text})
}

func (s *Server) post(path string, request any) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Reply{}, err
	}
	body, err = s.fetch(http.MethodPost, path, body)
	if err != nil {
		return Reply{}, err
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}

// Metric returns the value of a series such as "prompt_tokens_total".
func (s *Server) Metric(name string) float64 {
	s.t.Helper()
	body, err := s.fetch(http.MethodGet, "/metrics", nil)
	check(s.t, err)
	for line := range strings.Lines(string(body)) {
		if text, ok := strings.CutPrefix(line, "llamacpp:"+name+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			check(s.t, err)
			return value
		}
	}
	s.t.Fatalf("no llamacpp:%s in:\n%s", name, body)
	return 0
}

func (s *Server) fetch(method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if key := s.flagValue("--api-key"); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := s.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, reply)
	}
	return reply, err
}

// IsAsleep asks the server without waking it.
func (s *Server) IsAsleep() bool {
	s.t.Helper()
	props, err := s.fetch(http.MethodGet, "/props", nil)
	check(s.t, err)
	return strings.Contains(string(props), `"is_sleeping":true`)
}

// WaitUntil returns once a condition holds, and fails the test if it does not within minutes.
func WaitUntil(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
