package fetch

import (
	"cmp"
	"context"
	"encoding/json"

	"golang.org/x/sync/errgroup"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// routedModel is an entry in the list of llama.cpp's router.
type routedModel struct {
	ID     string
	Status struct{ Value string }
}

// observeRouter reads each model that llama.cpp's router has loaded, as a source of its own.
func (a *attempt) observeRouter(ctx context.Context) observed.Answer {
	const maxModels, readAtOnce = 1000, 16
	var list struct{ Data []routedModel }
	body, err := a.client.getSmall(ctx, "/models")
	if err != nil {
		return observed.Answer{Status: a.client.failure(ctx, err)}
	}
	if json.Unmarshal(body, &list) != nil || len(list.Data) > maxModels {
		return observed.Answer{Status: badResponse("the router's list of models is unreadable or has over 1,000 entries")}
	}

	sources := make([]observed.Source, len(list.Data))
	hints := make([]*observed.SleepHint, len(list.Data))
	var group errgroup.Group
	group.SetLimit(readAtOnce)
	for i, model := range list.Data {
		group.Go(func() error {
			var answer observed.Answer
			answer, hints[i] = a.client.readRouted(ctx, model, a.sleepHint(model.ID))
			sources[i] = observed.Source{Name: cmp.Or(storableName(model.ID), "unnamed"), Status: answer.Status}
			if answer.State == store.Up {
				sources[i].Reading = onlyReading(answer)
			}
			if answer.State == store.Up && sources[i].Reading == nil {
				sources[i].Status = badResponse("the model's metrics are those of several processes")
			}
			return nil
		})
	}
	_ = group.Wait() // failures are states, not errors
	a.hints = observed.Hints{Sleepers: withoutNil(hints...)}
	if err := engine.CheckLimits(sources); err != nil {
		return observed.Answer{Status: badResponse(err.Error())}
	}
	return observed.Answer{Status: observed.Status{State: store.Up}, Router: true, Sources: sources}
}

// readRouted reads one of a router's models, and returns the hint to keep for it.
func (c *Client) readRouted(ctx context.Context, model routedModel, hint *observed.SleepHint) (observed.Answer, *observed.SleepHint) {
	listedAsleep := model.Status.Value == "sleeping"
	switch {
	case model.Status.Value == "loading":
		return observed.Answer{Status: loading()}, nil
	case listedAsleep && (hint == nil || hint.Woken):
		return observed.Answer{Status: asleep()}, hint
	case !listedAsleep && model.Status.Value != "loaded":
		return observed.Answer{Status: observed.Status{State: store.Down}}, nil
	}
	// Some builds list a sleeping model as loaded, so the model itself is asked too.
	p, refusal := c.askProps(ctx, model.ID)
	if refusal != nil {
		return observed.Answer{Status: *refusal}, hint
	}
	p.IsSleeping = p.IsSleeping || listedAsleep && !p.isLlamaCpp()
	return c.readLlamaCpp(ctx, model.ID, p, hint)
}
