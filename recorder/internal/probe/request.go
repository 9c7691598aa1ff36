package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
)

const maxBodyBytes = 32 << 20

type requestBody struct {
	Model    string        `json:"model,omitempty"`
	Messages []chatMessage `json:"messages,omitempty"`
	Prompt   string        `json:"prompt,omitempty"`
	Input    string        `json:"input,omitempty"`
	// Older llama.cpp ignores max_completion_tokens, and TGI refuses both at once.
	MaxTokens       int           `json:"max_tokens,omitempty"`
	Temperature     *float64      `json:"temperature,omitempty"`
	Stream          bool          `json:"stream,omitempty"`
	StreamOptions   streamOptions `json:"stream_options,omitzero"`
	IgnoreEOS       bool          `json:"ignore_eos,omitempty"`
	CachePrompt     *bool         `json:"cache_prompt,omitempty"`
	TimingsPerToken bool          `json:"timings_per_token,omitempty"`
}

type chatMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
	RunningUsage bool `json:"continuous_usage_stats,omitempty"`
}

func (r Request) streams() bool { return !r.NoStream && r.API != Embeddings }

func (r Request) body(quirks engine.Quirks) ([]byte, error) {
	b := requestBody{Model: r.Model}
	switch r.API {
	case Embeddings:
		b.Input = r.Prompt
		return json.Marshal(b)
	case Completions:
		b.Prompt = r.Prompt
	case Chat:
		b.Messages = []chatMessage{{Role: "user", Content: r.Prompt}}
	}
	b.MaxTokens = r.MaxTokens
	b.Temperature = &r.Temperature
	b.IgnoreEOS = r.IgnoreEOS && !quirks.LacksIgnoreEOS
	if r.streams() {
		b.Stream = true
		// Counts on every chunk show which tokens were streamed, and give a Cost to a stream that breaks off.
		b.StreamOptions = streamOptions{IncludeUsage: true, RunningUsage: quirks.HasRunningUsage}
		b.TimingsPerToken = quirks.HasTimings
	}
	if r.Fresh && quirks.HasTimings {
		b.CachePrompt = new(false)
	}
	return json.Marshal(b)
}

// modelPath returns path for a request that a router passes on to a model.
func (s Server) modelPath(path, model string) string {
	if !s.Router {
		return path
	}
	return path + fetch.RoutedQuery(model)
}

// send returns a response with status 200, or an error.
func (s Server) send(ctx context.Context, path string, body []byte) (*http.Response, error) {
	request := fetch.Request{URL: strings.TrimSuffix(s.BaseURL, "/") + path, Body: body}
	if body != nil {
		// A proxy that compresses a stream holds its chunks back.
		request.Header = http.Header{"Content-Type": {"application/json"}, "Accept-Encoding": {"identity"}}
		request.Close = s.quirks().ClosesAfterStream
	}
	response, err := request.Send(ctx, s.HTTP)
	if refusal, ok := errors.AsType[*fetch.Refusal](err); ok {
		return nil, s.newError(refusal.StatusCode, refusal.Body)
	}
	if err != nil {
		return nil, s.transportError(err)
	}
	return response, nil
}

// get returns the body at path.
func (s Server) get(ctx context.Context, path string) ([]byte, error) {
	response, err := s.send(ctx, path, nil)
	if err != nil {
		return nil, explain(ctx, err)
	}
	defer response.Body.Close()
	body, err := readAtMost(response.Body, maxBodyBytes)
	return body, explain(ctx, err)
}

func getJSON[T any](ctx context.Context, s Server, path string) (T, error) {
	var value T
	body, err := s.get(ctx, path)
	if err == nil && json.Unmarshal(body, &value) != nil {
		err = errNotJSON
	}
	return value, err
}

func readAtMost(r io.Reader, limitBytes int64) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r, limitBytes+1))
	if err != nil {
		return nil, errCutShort
	}
	if int64(len(body)) > limitBytes {
		return nil, fmt.Errorf("the answer is larger than %d MiB", limitBytes>>20)
	}
	return body, nil
}
