// Package probe times real requests to a server with an OpenAI-style API.
//
// The text of its errors is fit to be stored: it is one line, and never holds
// a key, a prompt or a reply.
package probe

import (
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// Server is what a probe is sent to.
type Server struct {
	// BaseURL does not end in /v1.
	BaseURL string
	// HTTP adds the key itself.
	HTTP *http.Client
	// Engine is "" if it is unknown.
	Engine string
	// Router says that this is llama.cpp's router, so requests name the model and forbid loading it.
	Router bool
	// CountersOmitWork says that the counters leave out embeddings and the output of requests that fail.
	CountersOmitWork bool
	// Redact, unless nil, takes the key out of the server's words.
	Redact func(string) string
	// Now gives every timing. Stall calls it from several goroutines.
	Now func() time.Time
}

// NewServer returns the server behind a client. reading is its latest, or nil if it gave none.
func NewServer(client *fetch.Client, reading *observed.Reading, router bool, now func() time.Time) Server {
	s := Server{
		BaseURL: client.Address.BaseURL(), HTTP: client.HTTP, Router: router,
		CountersOmitWork: true, Redact: client.Redact, Now: now,
	}
	if reading != nil {
		s.Engine = reading.Engine
		s.CountersOmitWork = reading.NeedsLog
	}
	return s
}

func (s Server) quirks() engine.Quirks { return engine.QuirksOf(s.Engine) }

// API is the endpoint that a probe uses.
type API int

// The endpoints.
const (
	Chat API = iota
	Completions
	Embeddings
)

func (a API) String() string { return [...]string{"chat", "completions", "embeddings"}[a] }

func (a API) path() string {
	return [...]string{"/v1/chat/completions", "/v1/completions", "/v1/embeddings"}[a]
}

// Request describes one probe.
type Request struct {
	Model       string
	Prompt      string
	Fresh       bool // the prompt is random, so llama.cpp is told to use no cache
	API         API
	MaxTokens   int
	Temperature float64
	NoStream    bool
	IgnoreEOS   bool
	OnText      func(string) // gets each piece of text, unescaped; the time it takes delays the next
}

// Result is what one probe measured. A figure is nil where it is unknown, and
// all are nil when Err is set.
type Result struct {
	API                    API // the one that answered
	TTFTMs                 *float64
	TPOTMs                 *float64
	E2EMs                  *float64
	MaxGapMs               *float64
	PrefillTokensPerSecond *float64
	DecodeTokensPerSecond  *float64
	PromptTokens           *int64
	GenerationTokens       *int64
	Cost                   Cost // also of a failed probe
	Err                    error
}

// Run sends one request and reads its answer to the end, or until ctx is done.
// A server that refuses chat is asked for an embedding instead. Nothing is sent
// if the server would have to load the model.
func Run(ctx context.Context, s Server, r Request) Result {
	if err := checkLoaded(ctx, s, r.Model); err != nil {
		return Result{API: r.API, Err: err}
	}
	result := runOnce(ctx, s, r)
	if r.API != Chat || !refusesAPI(result.Err) {
		return result
	}
	r.API = Embeddings
	embedding := runOnce(ctx, s, r)
	if refusesAPI(embedding.Err) {
		return result
	}
	if embedding.Err != nil {
		embedding.Err = fmt.Errorf("chat is refused, and an embedding failed: %w", embedding.Err)
	}
	return embedding
}

func runOnce(ctx context.Context, s Server, r Request) Result {
	body, err := r.body(s.quirks())
	if err != nil {
		return Result{API: r.API, Err: err}
	}
	a := answer{api: r.API, server: s, onText: r.OnText, sent: s.Now()}
	err = exchange(ctx, s, r, body, &a)
	return a.result(explain(ctx, err))
}

func exchange(ctx context.Context, s Server, r Request, body []byte, a *answer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response, err := s.send(ctx, s.modelPath(r.API.path(), r.Model), body)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	// Some servers answer a request for a stream with an error in plain JSON.
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if !r.streams() || mediaType == "application/json" {
		return a.readWhole(response.Body)
	}
	if err := a.readStream(response.Body); err != nil {
		return err
	}
	// Seeing the body's end keeps the connection, which spares the next probe a
	// handshake. A server that holds the body open is not waited for.
	defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
	_, _ = readAtMost(response.Body, maxEventBytes)
	return nil
}

func refusesAPI(err error) bool {
	refusal, ok := errors.AsType[*ServerError](err)
	if !ok {
		return false
	}
	switch refusal.Status {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return true
	}
	return refusal.cause == causeUnsupported
}
