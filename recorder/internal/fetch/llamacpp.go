package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

const propsPath = "/props"

// props is the answer of llama.cpp's /props, which neither wakes a model nor keeps it awake.
type props struct {
	Role       string `json:"role"`
	IsSleeping bool   `json:"is_sleeping"`
	ModelAlias string `json:"model_alias"`
	ModelPath  string `json:"model_path"`
	BuildInfo  string `json:"build_info"`
}

func (p props) isLlamaCpp() bool { return p != props{} }

// modelName leaves off the folder, so that moving the file does not split its history.
func (p props) modelName() string {
	if p.ModelAlias != p.ModelPath && p.ModelAlias != "" || p.ModelPath == "" {
		return storableName(p.ModelAlias)
	}
	return fileName(p.ModelPath)
}

// RoutedQuery has a router pass a request on to a model without loading it.
func RoutedQuery(routed string) string {
	if routed == "" {
		return ""
	}
	return "?autoload=false&model=" + strings.ReplaceAll(url.QueryEscape(routed), "+", "%20")
}

// askProps returns empty props if the server has none. It returns a refusal if
// there is no point in going on to the metrics.
func (c *Client) askProps(ctx context.Context, routed string) (p props, refusal *observed.Status) {
	body, err := c.getSmall(ctx, propsPath+RoutedQuery(routed))
	switch {
	case StatusOf(err) == 0, isLoading(err):
		return p, new(c.failure(ctx, err))
	case json.Unmarshal(body, &p) != nil:
		return props{}, nil
	}
	return p, nil
}

// readLlamaCpp reads one llama.cpp process, whose props are p. last is the last
// try's hint and next the one to keep; each is nil for an older build.
//
// Asking an older build for its metrics wakes it. Most of the builds that count
// cached tokens answer in their sleep, so those are read until that wakes one.
func (c *Client) readLlamaCpp(ctx context.Context, routed string, p props, last *observed.SleepHint) (_ observed.Answer, next *observed.SleepHint) {
	build := storableName(p.BuildInfo)
	if p.IsSleeping && (last == nil || last.Woken || last.Build != build) {
		return observed.Answer{Status: asleep()}, last
	}
	metrics := c.readMetrics(ctx, usualMetricsPath+RoutedQuery(routed))
	if routed != "" && metrics.statusCode == http.StatusBadRequest {
		return observed.Answer{Status: observed.Status{State: store.Down}}, nil // unloaded since it was listed
	}
	var woke bool
	if p.IsSleeping {
		after, _ := c.askProps(ctx, routed)
		woke = !after.IsSleeping // if it does not say, it may be loading its model
	}

	if metrics.statusCode == http.StatusNotImplemented {
		model := observed.Model{Label: cmp.Or(storableName(routed), p.modelName()), Running: store.Unknown, Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown}
		metrics.WithoutMetrics = &observed.Reading{
			Engine: "llama.cpp", LacksCounters: true, Models: []observed.Model{model}, Version: build, ModelFile: fileName(p.ModelPath),
		}
	}
	reading := onlyReading(metrics.Answer)
	if reading == nil {
		if last != nil {
			next = new(*last)
			next.Woken = last.Woken || woke
		}
		return metrics.Answer, next
	}
	reading.Version = build
	reading.ModelFile = fileName(p.ModelPath)
	reading.Dormant = p.IsSleeping && !woke
	if !reading.NeedsLog {
		wokenBefore := last != nil && last.Woken && last.Identity == reading.Identity
		next = &observed.SleepHint{Model: routed, Build: build, Identity: reading.Identity, Woken: woke || wokenBefore}
	}
	return metrics.Answer, next
}

// onlyReading returns the reading of an answer with one source, or nil.
func onlyReading(answer observed.Answer) *observed.Reading {
	if len(answer.Sources) != 1 {
		return nil
	}
	return answer.Sources[0].Reading
}

// sleepHint returns the last try's hint for a router's model, or for the server if routed is empty. It may be nil.
func (a *attempt) sleepHint(routed string) *observed.SleepHint {
	at := slices.IndexFunc(a.hints.Sleepers, func(h observed.SleepHint) bool { return h.Model == routed })
	if at < 0 {
		return nil
	}
	return &a.hints.Sleepers[at]
}

func withoutNil(hints ...*observed.SleepHint) (kept []observed.SleepHint) {
	for _, hint := range hints {
		if hint != nil {
			kept = append(kept, *hint)
		}
	}
	return kept
}
