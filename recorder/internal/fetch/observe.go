package fetch

import (
	"cmp"
	"context"
	"net/http"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/gateway"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Where servers keep their metrics.
const (
	usualMetricsPath = "/metrics"
	nimMetricsPath   = "/v1/metrics"
)

// Observe tries to read the server. hints are those of the last try's answer,
// and the answer has those for the next, whether or not this one succeeds.
func (c *Client) Observe(ctx context.Context, hints observed.Hints) observed.Answer {
	if path := c.Address.MetricsPath(); path != "" {
		// Such a page speaks for other servers, so there is nothing else to ask its host.
		return c.readMetrics(ctx, path).Answer
	}
	a := attempt{client: c, hints: hints}
	health := c.askHealthIfSlow(ctx)
	defer health.timer.Stop()
	answer := a.observe(ctx)
	// A stopped process accepts connections only until their queue is full, so once is enough.
	a.hints.Silent = answer.State == store.Timeout && health.wentUnanswered() && (health.connected.Load() || hints.Silent)
	if a.hints.Silent {
		answer.Detail = hung.SilentDetail
	}
	answer.Hints = a.hints
	answer.Hints.Engine = engineOf(answer)
	if answer.State == store.Down {
		answer.Hints = observed.Hints{} // whatever answers next is another process
	}
	return answer
}

// engineOf returns the engine to expect at the next try, or "" if any may answer.
func engineOf(answer observed.Answer) string {
	if answer.Gateway != nil {
		return answer.Gateway.Engine
	}
	if answer.Router || len(answer.Sources) == 0 || answer.Sources[0].Reading == nil {
		return ""
	}
	return answer.Sources[0].Reading.Engine
}

// attempt is one try at reading an address.
type attempt struct {
	client *Client
	// hints begin as the last try's, and are updated for the next.
	hints observed.Hints
	// replies keeps each endpoint that is looked up from being asked twice.
	replies map[string]reply
}

func (a *attempt) observe(ctx context.Context) observed.Answer {
	if engine.QuirksOf(a.hints.Engine).Usage != engine.FromCounters {
		if answer, decided := a.readLoaded(ctx, a.hints.Engine); decided {
			return answer
		}
		a.hints = observed.Hints{}
	}

	var p props
	if engine.QuirksOf(a.hints.Engine).MaySleep && a.hints.Engine != gateway.LiteLLM {
		var refusal *observed.Status
		p, refusal = a.client.askProps(ctx, "")
		if refusal != nil {
			return observed.Answer{Status: *refusal}
		}
	}
	switch {
	case p.Role == "router":
		return a.observeRouter(ctx)
	case p.isLlamaCpp():
		answer, hint := a.client.readLlamaCpp(ctx, "", p, a.sleepHint(""))
		a.hints.Sleepers = withoutNil(hint)
		a.describe(ctx, answer, p)
		return answer
	}
	answer := a.findMetrics(ctx)
	a.describe(ctx, answer, p)
	return answer
}

// findMetrics reads a server that is not known to be llama.cpp. If it has no
// metrics in the usual place, it may have them in NIM's, or be an engine with none.
func (a *attempt) findMetrics(ctx context.Context) observed.Answer {
	first := a.client.readMetrics(ctx, cmp.Or(a.hints.MetricsPath, usualMetricsPath))
	if first.statusCode == http.StatusNotFound {
		if a.hints.MetricsPath != "" {
			a.hints.MetricsPath = ""
			return a.findMetrics(ctx)
		}
		if second := a.client.readMetrics(ctx, nimMetricsPath); second.State == store.Up {
			a.hints.MetricsPath = nimMetricsPath
			return second.Answer
		}
	}
	// llama-swap's page has only figures of its host. It is empty until those
	// have been sampled, and 503 if they are not. So any response may be its.
	if first.statusCode != 0 && first.State != store.Up && first.State != store.Loading {
		for _, name := range engine.WithoutMetrics() {
			if answer, _ := a.readLoaded(ctx, name); answer.State == store.Up {
				return answer
			}
		}
	}
	return first.Answer
}

// scrape is the answer of a metrics page. Its statusCode is 0 if no response came.
type scrape struct {
	observed.Answer
	statusCode int
}

func (c *Client) readMetrics(ctx context.Context, path string) scrape {
	response, err := c.get(ctx, path)
	if err != nil {
		return scrape{observed.Answer{Status: c.failure(ctx, err)}, StatusOf(err)}
	}
	defer response.Body.Close()
	answer := c.interpret(response, false)
	if answer.State == store.BadResponse && ctx.Err() != nil {
		answer.Status = c.failure(ctx, ctx.Err())
	}
	return scrape{answer, response.StatusCode}
}
