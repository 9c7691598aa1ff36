package incident

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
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
	err = scope.ReadTargets(ctx, func(own *aggregate.Scope) aggregate.TargetReader { return &searcher{scope: own, found: &found} })
	if err != nil {
		return found, err
	}
	slices.SortStableFunc(found.Incidents, func(a, b Incident) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return found, nil
}

// searcher searches one target after another, and adds to the findings that all searchers share.
type searcher struct {
	scope *aggregate.Scope
	last  searchResult
	found *Findings
}

func (s *searcher) Read(target *store.Target) (err error) {
	s.last, err = search(s.scope.Tx, target, s.scope.Window())
	return err
}

func (s *searcher) Add(target *store.Target) error {
	if s.last.isTimed {
		s.found.Timed = append(s.found.Timed, target.Name)
	} else if s.last.isRead {
		s.found.Untimed = append(s.found.Untimed, target.Name)
	}
	window := s.scope.Window()
	for _, i := range s.last.incidents {
		if i.FromMs < window.UntilMs && i.UntilMs >= window.FromMs && s.scope.Includes(target.Name, i.Model, max(i.FromMs, window.FromMs)) {
			i.Target = target.Name
			s.found.Incidents = append(s.found.Incidents, i)
		}
	}
	return nil
}

// searchResult is what was found of one target.
type searchResult struct {
	// isRead says that it has intervals in the window, and isTimed that it has latencies, a queue or probes there.
	isRead, isTimed bool
	incidents       []Incident
}

func search(tx *store.Tx, target *store.Target, window timerange.Range) (result searchResult, err error) {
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
		if len(interval.Histograms) == 0 && interval.Known.Has(store.DecodeMs) {
			scan.Fields |= store.Fields(store.PrefillMs)
		}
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
