package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/recorder/internal/engine"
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

// FirstModel returns the first model that the server lists. On a server that
// loads models on request, it is the first that is loaded and awake.
func FirstModel(ctx context.Context, s Server) (string, error) {
	if s.quirks().LoadsOnRequest() {
		loaded, err := loadedModels(ctx, s)
		if len(loaded) == 0 {
			return "", cmp.Or[error](err, ErrNotLoaded)
		}
		return loaded[0], nil
	}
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

func loadedModels(ctx context.Context, s Server) ([]string, error) {
	list := s.quirks().Loaded
	body, err := s.get(ctx, list.Path)
	if err != nil {
		return nil, fmt.Errorf("list the loaded models: %w", err)
	}
	models, _ := list.Parse(body)
	return models, nil
}

// checkLoaded fails if a request for a model would make the server load it.
func checkLoaded(ctx context.Context, s Server, model string) error {
	if !s.quirks().LoadsOnRequest() {
		return nil
	}
	loaded, err := loadedModels(ctx, s)
	if err == nil && !s.quirks().Loaded.Has(loaded, model) {
		return ErrNotLoaded
	}
	return err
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
// done. A server with no /health, such as Ollama, is healthy once it lists its
// models. The error holds the last thing seen.
func WaitHealthy(ctx context.Context, s Server) error {
	var last error
	for {
		attempt, cancel := context.WithTimeout(ctx, healthTimeout)
		_, err := s.get(attempt, "/health")
		if hasStatus(err, http.StatusNotFound) {
			_, err = getJSON[modelList](attempt, s, "/v1/models")
		}
		cancel()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // an attempt that ctx cut off saw nothing
			last = err
		}
		if hasStatus(err, http.StatusUnauthorized) || !sleep(ctx, healthInterval) {
			return last
		}
	}
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*ServerError](err)
	return ok && refusal.Status == status
}

// capacity is what a server can take at once. Zero is unknown.
type capacity struct {
	contextTokens int // of one request
	slots         int
}

// askCapacity ignores failures: the requests that follow report them better.
func askCapacity(ctx context.Context, s Server, model string) capacity {
	quirks := s.quirks()
	c := capacity{contextTokens: askNumber(ctx, s, model, quirks.ContextTokens), slots: askNumber(ctx, s, model, quirks.Slots)}
	if c.contextTokens > 0 {
		return c
	}
	models, _ := getJSON[modelList](ctx, s, "/v1/models")
	for _, m := range models.Data {
		// An adapter has no length of its own, and takes that of its base model.
		if m.ContextTokens > 0 && (m.ID == model || c.contextTokens == 0) {
			c.contextTokens = m.ContextTokens
		}
	}
	return c
}

// askNumber returns 0 if the server does not say.
func askNumber(ctx context.Context, s Server, model string, place engine.Lookup) int {
	if place.Path == "" {
		return 0
	}
	body, _ := s.get(ctx, s.modelPath(place.Path, model))
	return int(max(0, gjson.GetBytes(body, place.Key).Int()))
}

// sleep reports whether d passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
