package incident

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/hung"
	"github.com/tokrec/tokrec/internal/plain"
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
	fromMs, untilMs := window.FromMs-History.Milliseconds(), window.UntilMs+marginMs
	probes, err := tx.Probes(target, fromMs, untilMs)
	if err != nil {
		return result, err
	}
	result.isTimed = slices.ContainsFunc(probes, func(p store.Probe) bool { return p.Source == store.FromTick && window.Contains(p.AtMs) })
	detector := NewDetector(probes)
	if err := tx.EachEvent(target, window.FromMs, window.UntilMs, detector.hung.AddEvent); err != nil {
		return result, err
	}

	// A first scan reads only totals, to see what the second has to decode.
	survey := store.Scan{
		CutsMs:  []int64{fromMs, window.FromMs, window.UntilMs, untilMs},
		Fields:  store.Fields(store.DecodeMs, store.Failed, store.Waiting),
		Metrics: []store.Metric{store.TimeToFirstToken, store.InterToken, store.Queue, store.Prefill, store.PerOutputToken},
	}
	scan := store.Scan{
		CutsMs: []int64{fromMs, untilMs}, Metrics: survey.Metrics, Singly: true,
		Fields: hung.Fields() | store.Fields(store.Requests, store.Failed,
			store.UntimedRequests, store.UntimedUncachedTokens, store.UntimedCachedTokens),
	}
	err = tx.Scan(target, survey, func(interval *store.Interval) {
		addStandIns(&scan, interval)
		if interval.EndMs >= window.FromMs && interval.StartMs < window.UntilMs {
			result.isRead = true
			result.isTimed = result.isTimed || interval.Known != 0 || len(interval.Histograms) > 0
		}
	})
	switch {
	case err != nil:
	case result.isTimed:
		err = tx.Scan(target, scan, detector.Add)
	case result.isRead:
		// A hang has no usual, so the week before is not read.
		scan = store.Scan{CutsMs: []int64{window.FromMs - marginMs, untilMs}, Fields: hung.Fields(), Singly: true}
		err = tx.Scan(target, scan, detector.hung.Add)
	}
	result.incidents = detector.Incidents()
	return result, err
}

// addStandIns adds to a scan what stands in for the latencies that an interval lacks.
func addStandIns(scan *store.Scan, interval *store.Interval) {
	has := func(metric store.Metric) bool {
		return slices.ContainsFunc(interval.Histograms, func(h store.Histogram) bool { return h.Metric == metric })
	}
	if !has(store.InterToken) {
		scan.Fields |= store.Fields(store.DecodeMs, store.UntimedGenerationTokens)
	}
	if len(interval.Histograms) == 0 {
		scan.Fields |= store.Fields(store.PrefillMs)
	}
	if len(interval.Histograms) == 1 && has(store.Queue) {
		scan.Metrics = plain.AppendNew(scan.Metrics, store.EndToEnd)
	}
}

// Longest returns the longest of some incidents, at most so many, in order of time.
func Longest(incidents []Incident, most int) []Incident {
	longest := slices.Clone(incidents)
	slices.SortStableFunc(longest, func(a, b Incident) int { return cmp.Compare(b.UntilMs-b.FromMs, a.UntilMs-a.FromMs) })
	longest = longest[:min(most, len(longest))]
	slices.SortStableFunc(longest, func(a, b Incident) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return longest
}
