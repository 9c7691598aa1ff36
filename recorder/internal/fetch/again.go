package fetch

import (
	"cmp"
	"context"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/observed"
)

const (
	// maxAnswers miss a balancer that chooses between two replicas at random once in about 4,000 tries.
	maxAnswers = 16
	// askingTime bounds the asking, since a llama.cpp in a long prefill takes seconds for each answer.
	askingTime = 2 * time.Second
)

// AskAgain finds out whether more than one process answers at the address, which has just given an answer of one.
//
// If so, it marks the answer's source. Otherwise it gives the answer the middle one of the counters that it
// has read, so that a single old answer does not count. A request that fails ends the asking, and proves nothing.
func (c *Client) AskAgain(ctx context.Context, answer observed.Answer) {
	first := onlyReading(answer)
	if first.Dormant {
		return // another request might wake it
	}
	ctx, cancel := context.WithTimeout(ctx, askingTime)
	defer cancel()
	path := cmp.Or(c.Address.MetricsPath(), answer.Hints.MetricsPath, usualMetricsPath)
	readings := []*observed.Reading{first}
	for len(readings) < maxAnswers {
		// A balancer that works on connections would pass a kept one to the same replica.
		c.Close()
		next := onlyReading(c.readMetrics(ctx, path).Answer)
		if next == nil {
			break
		}
		if counters.ProvesSeveral(readings[len(readings)-1], next) {
			answer.Sources[0].Several = true
			return
		}
		readings = append(readings, next)
	}
	// The rest of the first reading comes from other pages of the server.
	middle := readings[(len(readings)-1)/2]
	first.Models = middle.Models
	first.Counters = middle.Counters
	first.Histograms = middle.Histograms
	first.Created = middle.Created
	first.OwnRequests = middle.OwnRequests
}
