package llamaswap

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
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

// row is one request. A number that llama-swap does not know is -1.
type row struct {
	ID          int64     `json:"id"`
	Time        time.Time `json:"timestamp"`
	Model       string    `json:"model"`
	Path        string    `json:"req_path"`
	ContentType string    `json:"resp_content_type"`
	Status      int       `json:"resp_status_code"`
	DurationMs  int64     `json:"duration_ms"`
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

// request returns the row's record, or false for a request to a model that
// does not exist: such a row has whatever name the client sent.
func (r row) request() (requestlog.Request, bool) {
	request := requestlog.Request{Model: r.Model, CachedUnknown: true}
	input := tokenCount(r.Tokens.Input)
	cached := tokenCount(r.Tokens.Cached)
	output := tokenCount(r.Tokens.Output)
	switch {
	case r.Status == http.StatusNotFound || r.Model == "":
		return request, false
	case r.Status == statusClientClosed:
		request.Outcome = requestlog.Cancelled
	case r.Status != http.StatusOK:
		request.Outcome = requestlog.Failed
	case input+cached+output == 0 && strings.HasPrefix(r.ContentType, "text/event-stream"):
		request.Outcome = requestlog.Cancelled // a stream's counts come at its end
	}
	if input+cached+output == 0 {
		return request, true
	}

	// The input leaves out cached tokens if it comes from llama.cpp's timings,
	// which also give the speeds, or from Anthropic's form of usage.
	hasTimings := r.Tokens.InputPerSecond > 0
	if !hasTimings && !strings.HasSuffix(r.Path, "/messages") && cached <= input {
		input -= cached
	}
	request.UncachedTokens = input
	request.CachedTokens = cached
	request.CachedUnknown = r.Tokens.Cached < 0 && output > 0 // an embedding has no cached part
	request.GenerationTokens = output
	// The row's own duration is not used, since it includes the queue and loading the model.
	if hasTimings && r.Tokens.OutputPerSecond > 0 {
		request.Timed = true
		request.Prefill = timeFor(input, r.Tokens.InputPerSecond)
		request.Decode = timeFor(output, r.Tokens.OutputPerSecond)
	}
	return request, true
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
