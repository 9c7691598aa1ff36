package incident

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// marginMs is how far past a window's edges an incident is followed, so that one
// that barely touches the window is found, and its own ends are known.
const marginMs = int64(24 * time.Hour / time.Millisecond)

// Findings are the incidents of a scope.
type Findings struct {
	// Incidents are those that overlap the window, by time.
	Incidents []Incident
	// Timed names the targets that could have shown slowness. Untimed names those
	// with only counts in the window, such as imported history, which can show only a hang.
	Timed, Untimed []string
}

// InScope reads what a [Detector] needs of each of a scope's targets, and returns what it finds.
func InScope(ctx context.Context, scope *aggregate.Scope) (found Findings, err error) {
	results, err := searchAll(ctx, scope)
	if err != nil {
		return found, err
	}
	for nth, result := range results {
		name := scope.Targets[nth].Name
		if result.isTimed {
			found.Timed = append(found.Timed, name)
		} else if result.isRead {
			found.Untimed = append(found.Untimed, name)
		}
		for _, i := range result.incidents {
			if i.FromMs < scope.UntilMs && i.UntilMs >= scope.SinceMs && scope.Includes(name, i.Model, max(i.FromMs, scope.SinceMs)) {
				i.Target = name
				found.Incidents = append(found.Incidents, i)
			}
		}
	}
	slices.SortStableFunc(found.Incidents, func(a, b Incident) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return found, nil
}

// searchResult is what was found of one target.
type searchResult struct {
	// isRead says that it has intervals in the window, and isTimed that it has latencies, a queue or probes there.
	isRead, isTimed bool
	incidents       []Incident
}

// searchAll searches several targets at once, since decoding every interval is most of the time.
func searchAll(ctx context.Context, scope *aggregate.Scope) ([]searchResult, error) {
	const mostReaders = 8
	results := make([]searchResult, len(scope.Targets))
	var taken atomic.Int64
	searchRemaining := func(tx *store.Tx) (err error) {
		for err == nil {
			nth := int(taken.Add(1)) - 1
			if nth >= len(results) {
				break
			}
			results[nth], err = search(tx, scope.Targets[nth], scope.Window())
			err = cmp.Or(err, ctx.Err())
		}
		return err
	}
	var readers errgroup.Group
	for range min(runtime.GOMAXPROCS(0), len(results), mostReaders) {
		readers.Go(func() error { return scope.Tx.Beside(searchRemaining) })
	}
	return results, readers.Wait()
}

func search(tx *store.Tx, target *store.Target, window tally.TimeRange) (result searchResult, err error) {
	scan := store.Scan{CutsMs: []int64{window.FromMs - History.Milliseconds(), window.UntilMs + marginMs}, Fields: fields(), Singly: true}
	probes, err := tx.Probes(target, scan.CutsMs[0], scan.CutsMs[1])
	if err != nil {
		return result, err
	}
	result.isTimed = slices.ContainsFunc(probes, func(p store.Probe) bool { return p.Source == store.FromTick && window.Contains(p.AtMs) })

	// A first scan reads only the window's totals, to see what the second has to decode.
	scan.Metrics = []store.Metric{store.TimeToFirstToken, store.InterToken, store.Queue, store.Prefill, store.PerOutputToken}
	survey := store.Scan{
		CutsMs: []int64{window.FromMs, window.UntilMs}, Fields: store.Fields(store.DecodeMs, store.Failed, store.Waiting), Metrics: scan.Metrics,
	}
	needsEndToEnd := false
	err = tx.Scan(target, survey, func(interval *store.Interval) {
		result.isRead = true
		result.isTimed = result.isTimed || interval.Known != 0 || len(interval.Histograms) > 0
		timesOnlyTheQueue := len(interval.Histograms) == 1 && interval.Histograms[0].Metric == store.Queue
		needsEndToEnd = needsEndToEnd || timesOnlyTheQueue
	})
	if err != nil {
		return result, err
	}
	if needsEndToEnd {
		scan.Metrics = append(scan.Metrics, store.EndToEnd)
	}

	detector := NewDetector(probes)
	switch {
	case result.isTimed:
		err = tx.Scan(target, scan, detector.Add)
	case result.isRead:
		// A hang has no usual, so the week before is not read.
		scan = store.Scan{CutsMs: []int64{window.FromMs - marginMs, window.UntilMs + marginMs}, Fields: hung.Fields(), Singly: true}
		err = tx.Scan(target, scan, detector.hung.Add)
	}
	result.incidents = detector.Incidents()
	return result, err
}

// Longest returns the longest of some incidents, at most so many, in order of time.
func Longest(incidents []Incident, most int) []Incident {
	longest := slices.Clone(incidents)
	slices.SortStableFunc(longest, func(a, b Incident) int { return cmp.Compare(b.UntilMs-b.FromMs, a.UntilMs-a.FromMs) })
	longest = longest[:min(most, len(longest))]
	slices.SortStableFunc(longest, func(a, b Incident) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return longest
}
