package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	healthInterval = 100 * time.Millisecond
	healthTimeout  = 10 * time.Second
)

type modelList struct {
	Data []struct {
		ID            string
		ContextTokens int                    `json:"max_model_len"` // vLLM and SGLang
		Status        struct{ Value string } // llama.cpp's router
	}
}

// FirstModel returns the first model that the server lists. Behind a router it
// is the first that is loaded and awake.
func FirstModel(ctx context.Context, s Server) (string, error) {
	// A field of an unexpected type is harmless as long as the ids were read.
	models, err := getJSON[modelList](ctx, s, "/v1/models")
	for _, model := range models.Data {
		if model.ID != "" && (!s.Router || model.Status.Value == "loaded") {
			return model.ID, nil
		}
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("list the models: %w", err)
	case s.Router:
		return "", errors.New("the router has no model loaded, and a probe loads none; send it a request first")
	}
	return "", errors.New("the server lists no model; name one with --model")
}

// Slots returns how many of llama.cpp's slots are at work. ok is false where
// the server does not say. Asking wakes a sleeping model.
func Slots(ctx context.Context, s Server, model string) (busy, total int, ok bool) {
	type slot struct {
		IsProcessing bool `json:"is_processing"`
	}
	slots, err := getJSON[[]slot](ctx, s, s.modelPath("/slots", model))
	if err != nil {
		return 0, 0, false
	}
	for _, slot := range slots {
		if slot.IsProcessing {
			busy++
		}
	}
	return busy, len(slots), len(slots) > 0
}

// WaitHealthy polls /health until it answers 200, it refuses the key, or ctx is
// done. The error holds the last thing seen.
func WaitHealthy(ctx context.Context, s Server) error {
	var last error
	for {
		attempt, cancel := context.WithTimeout(ctx, healthTimeout)
		_, err := s.get(attempt, "/health")
		cancel()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // an attempt that ctx cut off saw nothing
			last = err
		}
		refusal, ok := errors.AsType[*ServerError](err)
		if (ok && refusal.Status == http.StatusUnauthorized) || !sleep(ctx, healthInterval) {
			return last
		}
	}
}

// capacity is what a server can take at once. Zero is unknown.
type capacity struct {
	contextTokens int // of one request
	slots         int
}

// askCapacity ignores failures: the requests that follow report them better.
func askCapacity(ctx context.Context, s Server, model string) capacity {
	if s.Engine == tgi {
		type info struct {
			MaxTotalTokens int `json:"max_total_tokens"`
		}
		i, _ := getJSON[info](ctx, s, "/info")
		return capacity{contextTokens: i.MaxTotalTokens}
	}
	if s.mayBeLlamaCpp() {
		type props struct {
			Slots    int `json:"total_slots"`
			Settings struct {
				ContextTokens int `json:"n_ctx"`
			} `json:"default_generation_settings"`
		}
		if p, _ := getJSON[props](ctx, s, s.modelPath("/props", model)); p.Slots > 0 {
			return capacity{contextTokens: p.Settings.ContextTokens, slots: p.Slots}
		}
	}
	var c capacity
	models, _ := getJSON[modelList](ctx, s, "/v1/models")
	for _, m := range models.Data {
		// An adapter has no length of its own, and takes that of its base model.
		if m.ContextTokens > 0 && (m.ID == model || c.contextTokens == 0) {
			c.contextTokens = m.ContextTokens
		}
	}
	return c
}

// sleep reports whether d passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
