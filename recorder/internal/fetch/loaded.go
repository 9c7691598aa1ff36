package fetch

import (
	"context"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// readLoaded reads an engine that has no metrics, by its list of loaded models.
// The reading has no counters. decided is false if another kind of server answers.
func (a *attempt) readLoaded(ctx context.Context, engineName string) (_ observed.Answer, decided bool) {
	const maxModels = 1000
	quirks := engine.QuirksOf(engineName)
	body, err := a.client.getSmall(ctx, quirks.Loaded.Path)
	if err != nil {
		return observed.Answer{Status: a.client.failure(ctx, err)}, StatusOf(err) != http.StatusNotFound
	}
	labels, ok := quirks.Loaded.Parse(body)
	if !ok || len(labels) > maxModels {
		return observed.Answer{}, false
	}

	reading := &observed.Reading{Engine: engineName, LacksCounters: true, Dormant: len(labels) == 0}
	if len(labels) == 0 {
		labels = []string{""}
	}
	for _, label := range slices.Compact(labels) {
		reading.Models = append(reading.Models, observed.Model{
			Label: storableName(label), Running: store.Unknown, Waiting: store.Unknown, KVCacheBasisPoints: store.Unknown,
		})
	}
	// Nothing shows when such a server has restarted, so its version is asked every time.
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	reading.Version = storableName(a.lookUp(ctx, quirks.Version).value)
	return observed.AnswerOf(reading), true
}

// IsReady reports whether the server would answer a request for a model without
// loading or waking anything. routed says that the model is behind llama.cpp's router.
func (c *Client) IsReady(ctx context.Context, engineName, model string, routed bool) bool {
	switch quirks := engine.QuirksOf(engineName); {
	case quirks.LoadsOnRequest():
		body, _ := c.getSmall(ctx, quirks.Loaded.Path)
		listed, _ := quirks.Loaded.Parse(body)
		return quirks.Loaded.Has(listed, model)
	case quirks.MaySleep:
		if !routed {
			model = ""
		}
		// A server that does not answer is not asleep, and its failed probe is worth recording.
		p, _ := c.askProps(ctx, model)
		return !p.IsSleeping
	case quirks.Sleeping.Path != "":
		body, _ := c.getSmall(ctx, quirks.Sleeping.Path)
		return !gjson.GetBytes(body, quirks.Sleeping.Key).Bool()
	}
	return true
}
