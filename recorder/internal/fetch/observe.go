package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Observe tries to read the server. The observation has no time yet. askProps
// is rule 10's, for a server that may be llama.cpp, which /metrics would wake.
func (c *Client) Observe(ctx context.Context, askProps bool) stitch.Answer {
	var p props
	if askProps {
		var refusal *stitch.Status
		if p, refusal = c.askProps(ctx, ""); refusal != nil {
			return stitch.Answer{Status: *refusal}
		}
		if p.Role == "router" {
			return c.observeRouter(ctx)
		}
	}
	attempt := c.readMetrics(ctx, "")
	for _, source := range attempt.Sources {
		r := source.Reading
		if r.Models[0].Label != "" {
			continue
		}
		if r.Name = p.modelName(); r.Name == "" {
			r.Name = c.askModelName(ctx, r.Engine)
		}
		r.Name = tidyName(r.Name)
	}
	return attempt
}

// IsAwake reports whether llama.cpp would serve a request without loading
// anything. routed is the model behind a router, or empty.
func (c *Client) IsAwake(ctx context.Context, routed string) bool {
	_, refusal := c.askProps(ctx, routed)
	return refusal == nil || refusal.State != store.Asleep
}

type props struct {
	Role       string `json:"role"`
	IsSleeping bool   `json:"is_sleeping"`
	ModelAlias string `json:"model_alias"`
	ModelPath  string `json:"model_path"`
}

// modelName leaves off the folder, so that moving the file does not split its history.
func (p props) modelName() string {
	if p.ModelAlias != p.ModelPath && p.ModelAlias != "" || p.ModelPath == "" {
		return p.ModelAlias
	}
	return path.Base(strings.ReplaceAll(p.ModelPath, `\`, "/"))
}

func tidyName(name string) string {
	const maxBytes = 1024
	return strings.ToValidUTF8(name[:min(len(name), maxBytes)], "")
}

// RoutedQuery has a router pass a request on to a model without loading it.
func RoutedQuery(routed string) string {
	if routed == "" {
		return ""
	}
	return "?autoload=false&model=" + strings.ReplaceAll(url.QueryEscape(routed), "+", "%20")
}

// askProps also returns the attempt's end, if the answer forbids going on to /metrics.
func (c *Client) askProps(ctx context.Context, routed string) (props, *stitch.Status) {
	var p props
	response, body, err := c.getSmall(ctx, "/props"+RoutedQuery(routed))
	switch {
	case response == nil, err != nil && ctx.Err() != nil:
		return p, new(c.failure(ctx, err))
	case isLoading(response.StatusCode, body):
		return p, new(loading())
	case response.StatusCode != http.StatusOK || json.Unmarshal(body, &p) != nil:
		return props{}, nil
	case p.IsSleeping:
		return p, new(asleep())
	}
	return p, nil
}

func (c *Client) readMetrics(ctx context.Context, routed string) stitch.Answer {
	response, err := c.get(ctx, "/metrics"+RoutedQuery(routed))
	if err != nil {
		return stitch.Answer{Status: c.failure(ctx, err)}
	}
	defer response.Body.Close()
	if routed != "" && response.StatusCode == http.StatusBadRequest {
		return stitch.Answer{Status: stitch.Status{State: store.Down}} // unloaded since it was listed
	}
	attempt := interpret(response, false, c.key != "")
	if attempt.State == store.BadResponse && ctx.Err() != nil {
		return stitch.Answer{Status: c.failure(ctx, ctx.Err())}
	}
	attempt.Detail = c.Redact(attempt.Detail)
	return attempt
}

type modelList struct {
	Data []struct {
		ID     string `json:"id"`
		Status struct {
			Value string `json:"value"`
		} `json:"status"`
	} `json:"data"`
}

// askModelName returns "" if the server does not say.
func (c *Client) askModelName(ctx context.Context, engineName string) string {
	if engineName == engine.TGI {
		var info struct {
			ModelID string `json:"model_id"`
		}
		if _, body, _ := c.getSmall(ctx, "/info"); json.Unmarshal(body, &info) == nil && info.ModelID != "" {
			return info.ModelID
		}
	}
	var list modelList
	if _, body, _ := c.getSmall(ctx, "/v1/models"); json.Unmarshal(body, &list) != nil || len(list.Data) == 0 {
		return ""
	}
	return list.Data[0].ID
}

func (c *Client) observeRouter(ctx context.Context) stitch.Answer {
	const maxModels, readAtOnce = 1000, 16
	var list modelList
	response, body, err := c.getSmall(ctx, "/models")
	switch {
	case err != nil:
		return stitch.Answer{Status: c.failure(ctx, err)}
	case response.StatusCode != http.StatusOK:
		return stitch.Answer{Status: refused(response, body, c.key != "")}
	case json.Unmarshal(body, &list) != nil || len(list.Data) > maxModels:
		return stitch.Answer{Status: badResponse("the router's list of models is unreadable or has over 1,000 entries")}
	}

	models := make([]stitch.Source, len(list.Data))
	var group errgroup.Group
	group.SetLimit(readAtOnce)
	for i, listed := range list.Data {
		models[i] = stitch.Source{Name: cmp.Or(tidyName(listed.ID), "unnamed"), Status: stitch.Status{State: store.Down}}
		switch listed.Status.Value {
		case "loading":
			models[i].Status = loading()
		case "sleeping":
			models[i].Status = asleep()
		case "loaded":
			group.Go(func() error {
				// Some builds list a sleeping model as loaded, so its own word is asked too.
				if _, refusal := c.askProps(ctx, listed.ID); refusal != nil {
					models[i].Status = *refusal
				} else {
					routed := c.readMetrics(ctx, listed.ID)
					models[i].Status = routed.Status
					if routed.State == store.Up {
						models[i].Reading = routed.Sources[0].Reading
					}
				}
				return nil
			})
		}
	}
	_ = group.Wait() // failures are states, not errors
	return stitch.Answer{Status: stitch.Status{State: store.Up}, Router: true, Sources: models}
}

func (c *Client) get(ctx context.Context, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Address.BaseURL()+path, nil)
	if err != nil {
		return nil, err
	}
	return c.HTTP.Do(request)
}

// answer is a response whose body has been read and closed.
type answer struct {
	StatusCode int
	Header     http.Header
}

// getSmall reads a JSON endpoint. The answer is nil if none came.
func (c *Client) getSmall(ctx context.Context, path string) (*answer, []byte, error) {
	const maxBytes = 4 << 20
	response, err := c.get(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	return &answer{response.StatusCode, response.Header}, body, err
}
