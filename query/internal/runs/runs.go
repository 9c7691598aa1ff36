// Package runs cuts a target's history into runs: the lives of its processes, or
// the periods in which its replicas ran the same version and model file.
package runs

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Run is one run of one model.
type Run struct {
	Model, Version, ModelFile string
	// Range reaches from the start of the run's first interval to the end of its last.
	timerange.Range
	Usage tally.Sum

	// withProbes is Usage with probes left in.
	withProbes tally.Sum
	// firstEndMs is the earliest time at which an interval of this run can end.
	firstEndMs int64
}

// Speed returns a ratio of real traffic, or of probes if the run served nothing else.
func (r *Run) Speed(ratio tally.Ratio) *float64 {
	return cmp.Or(r.Usage.Ratio(ratio), r.withProbes.Ratio(ratio))
}

// allTime holds every interval.
var allTime = timerange.Range{FromMs: math.MinInt64 / 4, UntilMs: math.MaxInt64 / 4}

// Of returns all of a target's runs that have an interval, by model and then by time.
func Of(tx *store.Tx, target *store.Target, includeProbes bool) ([]*Run, error) {
	return since(tx, target, allTime.FromMs, includeProbes)
}

// since is [Of] for the intervals from a time on.
func since(tx *store.Tx, target *store.Target, sinceMs int64, includeProbes bool) ([]*Run, error) {
	starts, err := startsOf(tx, target)
	if err != nil {
		return nil, err
	}

	// The scan merges only intervals that end between the same two cuts, so none is merged across runs.
	cutsMs := []int64{sinceMs}
	for _, s := range starts {
		cutsMs = append(cutsMs, max(s.firstEndMs, sinceMs))
	}
	scan := store.Scan{
		CutsMs: append(slices.Compact(cutsMs), allTime.UntilMs),
		Fields: aggregate.ScanFields(tally.UntimedFields() | store.Fields(store.PrefillMs, store.DecodeMs, store.Running)),
	}
	byModel := map[string][]*Run{}
	err = tx.Scan(target, scan, func(interval *store.Interval) {
		if byModel[interval.Model] == nil {
			byModel[interval.Model] = emptyRuns(interval.Model, starts, sinceMs)
		}
		runs := byModel[interval.Model]
		next := sort.Search(len(runs), func(i int) bool { return runs[i].firstEndMs > interval.EndMs })
		runs[next-1].add(interval, includeProbes)
	})

	var all []*Run
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		all = append(all, withoutEmpty(byModel[model])...)
	}
	return all, err
}

// start is an event that may begin a run.
type start struct {
	kind                      store.EventKind
	model, version, modelFile string
	// firstEndMs is the earliest end of an interval of that run.
	firstEndMs int64
}

// startsOf returns all of a target's, in order. A Run event stands at the
// start of the run's first interval, and the other kinds at its end.
func startsOf(tx *store.Tx, target *store.Target) (starts []start, _ error) {
	err := tx.EachEvent(target, allTime.FromMs, allTime.UntilMs, func(e *store.Event) {
		switch e.Kind {
		case store.Run:
			starts = append(starts, start{e.Kind, e.Model, e.Version, e.ModelFile, e.FromMs + 1})
		case store.Opening, store.Restart, store.Switched:
			starts = append(starts, start{e.Kind, e.Model, e.Version, e.ModelFile, e.FromMs})
		}
	})
	slices.SortStableFunc(starts, func(a, b start) int { return cmp.Compare(a.firstEndMs, b.firstEndMs) })
	return starts, err
}

// emptyRuns returns a model's runs from the one under way at a time, with no figures yet. History from
// before its first Run event, which format 1 did not have, is cut at openings, restarts and switches.
func emptyRuns(model string, starts []start, sinceMs int64) []*Run {
	runs := []*Run{{Model: model, firstEndMs: allTime.FromMs}}
	hasRunEvents := false
	for _, s := range starts {
		if s.model != model && s.model != "" || hasRunEvents && s.kind != store.Run {
			continue
		}
		if s.kind == store.Run {
			hasRunEvents = true
		}
		if s.firstEndMs > sinceMs {
			runs = append(runs, &Run{Model: model, firstEndMs: s.firstEndMs})
		}
		latest := runs[len(runs)-1]
		latest.Version = s.version
		latest.ModelFile = s.modelFile
	}
	return runs
}

func (r *Run) add(interval *store.Interval, includeProbes bool) {
	r.Range = r.Hull(timerange.Range{FromMs: interval.StartMs, UntilMs: interval.EndMs})
	r.Usage.Add(interval, allTime, tally.Options{IncludeProbes: includeProbes})
	r.withProbes.Add(interval, allTime, tally.Options{IncludeProbes: true})
}

// withoutEmpty drops the runs with no interval. A first reading has an interval of no length
// at the very start of its run, which the cut gives to the run before: it is moved to where it belongs.
func withoutEmpty(runs []*Run) []*Run {
	for i, run := range runs[:len(runs)-1] {
		next := runs[i+1]
		if run.Ms() == 0 && run.UntilMs+1 == next.firstEndMs {
			next.Range = next.Hull(run.Range)
			// It has tokens if its opening balance was accepted.
			next.Usage.Merge(&run.Usage)
			next.withProbes.Merge(&run.withProbes)
			run.Range = timerange.Range{}
		}
	}
	return slices.DeleteFunc(runs, func(r *Run) bool { return r.Range == timerange.Range{} })
}
