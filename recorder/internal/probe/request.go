package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/fetch"
)

const (
	maxBodyBytes      = 32 << 20
	maxErrorBodyBytes = 64 << 10
)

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
}

func (r Request) streams() bool { return !r.NoStream && r.API != Embeddings }

func (r Request) body(engine string) ([]byte, error) {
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
	b.MaxTokens, b.Temperature = r.MaxTokens, &r.Temperature
	b.Stream, b.StreamOptions.IncludeUsage = r.streams(), r.streams()
	b.IgnoreEOS = r.IgnoreEOS && engine != tgi
	// With counts on every chunk, a stream that breaks off still has a Cost.
	b.TimingsPerToken = r.streams() && engine == llamaCpp
	if r.Fresh && engine == llamaCpp {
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
func (s Server) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(s.BaseURL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, transportError(err)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		// A proxy that compresses a stream holds its chunks back.
		request.Header.Set("Accept-Encoding", "identity")
		// llama.cpp closes the connection after a stream although it says
		// Keep-Alive, which would fail the next request sent on it.
		request.Close = s.mayBeLlamaCpp()
	}
	response, err := s.HTTP.Do(request)
	if err != nil {
		return nil, transportError(err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes)) // the status is reason enough
		return nil, newServerError(response.StatusCode, text)
	}
	return response, nil
}

// get returns the body at path.
func (s Server) get(ctx context.Context, path string) ([]byte, error) {
	response, err := s.send(ctx, http.MethodGet, path, nil)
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
