package llamaswap

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

const (
	// maxTokens and maxSeconds bound what one request can claim.
	maxTokens  = 1 << 32
	maxSeconds = 1e6
	// statusClientClosed is what proxies record for a client that left.
	statusClientClosed = 499
)

// tooLongPhrases are in the errors with which llama.cpp and vLLM refuse a request that does not fit.
var tooLongPhrases = []string{"context size", "context length", "maximum model length"}

// row is one request. A number that llama-swap does not know is -1.
type row struct {
	ID          int64     `json:"id"`
	Time        time.Time `json:"timestamp"`
	Model       string    `json:"model"`
	Path        string    `json:"req_path"`
	ContentType string    `json:"resp_content_type"`
	Status      int       `json:"resp_status_code"`
	DurationMs  int64     `json:"duration_ms"`
	Error       string    `json:"error_msg"`
	Tokens      struct {
		Cached          int64   `json:"cache_tokens"`
		Input           int64   `json:"input_tokens"`
		Output          int64   `json:"output_tokens"`
		InputPerSecond  float64 `json:"prompt_per_second"`
		OutputPerSecond float64 `json:"tokens_per_second"`
	} `json:"tokens"`
}

func (r row) mark() rowMark {
	sum := sha256.Sum256(fmt.Append(nil, r.Time.Unix(), r.Model, r.Status, r.DurationMs, r.Tokens))
	return rowMark{r.ID, hex.EncodeToString(sum[:8])}
}

// request returns the row's record. It returns false for a request that runs no
// model, and for one to a model that does not exist, which has whatever name the client sent.
func (r row) request(server upstream) (requestlog.Request, bool) {
	request := requestlog.Request{Model: r.Model, CachedUnknown: true}
	input := tokenCount(r.Tokens.Input)
	cached := tokenCount(r.Tokens.Cached)
	output := tokenCount(r.Tokens.Output)
	hasTokens := input+cached+output > 0
	switch {
	case r.Status == http.StatusNotFound || r.Model == "" || r.hasPath("/count_tokens", "/input_tokens", "tokenize"):
		return request, false
	case r.Status == statusClientClosed:
		request.Outcome = requestlog.Cancelled
	case r.Status != http.StatusOK:
		request.Outcome = requestlog.Failed
		request.OverContext = slices.ContainsFunc(tooLongPhrases, func(phrase string) bool { return strings.Contains(r.Error, phrase) })
	case !hasTokens && server == llamaCpp && strings.HasPrefix(r.ContentType, "text/event-stream"):
		request.Outcome = requestlog.Cancelled // its streams always end with their counts; those of others do only on request
	}
	if !hasTokens {
		// A client that leaves before the reply begins shows as 502.
		hasRun := r.Status == http.StatusOK || r.Status == statusClientClosed || r.Status == http.StatusBadGateway
		request.Tokenless = hasRun && r.hasPath("/completions", "/completion", "/infill", "/messages", "/responses", "/embeddings")
		return request, true
	}

	// The input leaves out cached tokens if it comes from llama.cpp's timings,
	// which also give the speeds, or from Anthropic's form of usage.
	hasTimings := r.Tokens.InputPerSecond > 0
	if (!hasTimings || server == vLLM) && !r.hasPath("/messages") && cached <= input {
		input -= cached
	}
	request.UncachedTokens = input
	request.CachedTokens = cached
	request.CachedUnknown = r.Tokens.Cached < 0
	request.GenerationTokens = output
	request.ContextTokens = input + cached + output
	// The row's own duration is not used, since it includes the queue and loading the model.
	if hasTimings && (r.Tokens.OutputPerSecond > 0 || output == 1) {
		request.Timed = true
		request.PrefillTokens = input
		request.Prefill = timeFor(input, r.Tokens.InputPerSecond)
		request.Decode = decodeTime(output, r.Tokens.OutputPerSecond)
	}
	return request, true
}

func (r row) hasPath(endings ...string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(r.Path, ending) })
}

// decodeTime returns the time behind a rate of output. The first token comes from
// the prefill, so the rate is of the others. llama.cpp before August 2026 counted
// it in, which shows in that only then the time is in whole microseconds.
func decodeTime(output int64, perSecond float64) time.Duration {
	isWhole := func(tokens int64) bool {
		microseconds := float64(tokens) / perSecond * 1e6
		return math.Abs(microseconds-math.Round(microseconds)) < 1e-6
	}
	switch {
	case output <= 1:
		return 0
	case isWhole(output) && !isWhole(output-1):
		return timeFor(output, perSecond)
	}
	return timeFor(output-1, perSecond)
}

func tokenCount(reported int64) int64 {
	if reported < 0 || reported > maxTokens {
		return 0
	}
	return reported
}

func timeFor(tokens int64, perSecond float64) time.Duration {
	return time.Duration(min(float64(tokens)/perSecond, maxSeconds) * float64(time.Second))
}
