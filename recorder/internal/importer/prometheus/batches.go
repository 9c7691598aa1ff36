package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/engine"
)

// scrapesPerBatch bounds the readings that are in memory at once, and the time for which the ledger is locked.
const scrapesPerBatch = 4096

// fetch sends the needed scrapes in batches of whole steps, ordered by step, replica and time.
func (r *run) fetch(ctx context.Context, c *client, batches chan<- []scrape) error {
	// waiting are the scrapes of a step that goes on in the next chunk.
	var waiting []scrape
	return c.readChunks(ctx, r.afterMs, r.steps.untilMs, func(raw []rawSeries, endMs int64) error {
		replicas, err := replicaSeries(raw, r.NameLabel)
		if err != nil {
			return err
		}
		for replica, all := range replicas {
			waiting = append(waiting, neededScrapes(replica, all, r.steps)...)
		}
		if at := slices.IndexFunc(waiting, scrape.hasTwoStartTimes); at >= 0 {
			return fmt.Errorf("two processes have the instance %q at once; tell them apart with --name-label, or import each with its own --match and --prefix",
				plain.Excerpt(waiting[at].replica.instance))
		}
		slices.SortFunc(waiting, compareScrapes)
		for len(waiting) > 0 && waiting[0].stepEndMs <= endMs {
			length := batchLength(waiting, endMs)
			batch := slices.Clone(waiting[:length])
			waiting = slices.Delete(waiting, 0, length)
			select {
			case batches <- batch:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if r.OnProgress != nil {
			r.OnProgress(time.UnixMilli(endMs), float64(endMs-r.afterMs)/float64(r.steps.untilMs-r.afterMs))
		}
		return nil
	})
}

func compareScrapes(a, b scrape) int {
	if a.stepEndMs != b.stepEndMs {
		return cmp.Compare(a.stepEndMs, b.stepEndMs)
	}
	return cmp.Or(compareReplicas(a.replica, b.replica), cmp.Compare(a.atMs, b.atMs))
}

// batchLength returns how many of the sorted scrapes make the next batch: whole steps that end by a time.
func batchLength(sorted []scrape, untilMs int64) int {
	for i := 1; i < len(sorted); i++ {
		beginsStep := sorted[i].stepEndMs != sorted[i-1].stepEndMs
		if beginsStep && (i >= scrapesPerBatch || sorted[i].stepEndMs > untilMs) {
			return i
		}
	}
	return len(sorted)
}

// hasTwoCounts reports whether the scrape has two copies of a counter that lie too
// far apart to be two scrapers' readings of one process. Only the higher would be counted.
func (s scrape) hasTwoCounts() bool {
	const leastDifference = 10_000
	for i := 1; s.mayRepeat && i < len(s.samples); i++ {
		a, b := s.samples[i-1], s.samples[i]
		liesApart := math.Abs(a.Value-b.Value) > max(leastDifference, a.Value/10)
		if liesApart && !b.Series.IsGauge() && !b.Series.IsTime() && engine.CompareSeries(a.Series, b.Series) == 0 {
			return true
		}
	}
	return false
}

// hasTwoStartTimes reports whether the scrape mixes processes that only a
// scraper's labels tell apart. They would be taken for copies of one process.
func (s scrape) hasTwoStartTimes() bool {
	for i := 1; s.mayRepeat && i < len(s.samples); i++ {
		a, b := s.samples[i-1], s.samples[i]
		if b.Series.IsProcessWide() && b.Series.IsTime() && a.Value != b.Value && engine.CompareSeries(a.Series, b.Series) == 0 {
			return true
		}
	}
	return false
}
