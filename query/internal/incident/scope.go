package incident

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/hung"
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
	for _, target := range scope.Targets {
		if err := ctx.Err(); err != nil {
			return found, err
		}
		if err := found.addTarget(scope, target); err != nil {
			return found, err
		}
	}
	slices.SortStableFunc(found.Incidents, func(a, b Incident) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return found, nil
}

func (f *Findings) addTarget(scope *aggregate.Scope, target *store.Target) error {
	scan := scanFor(scope.SinceMs-History.Milliseconds(), scope.UntilMs+marginMs)
	probes, err := scope.Tx.Probes(target, scan.CutsMs[0], scan.CutsMs[1])
	if err != nil {
		return err
	}
	isRead, isTimed, err := survey(scope, target)
	if err != nil {
		return err
	}
	isProbed := slices.ContainsFunc(probes, func(p store.Probe) bool { return p.Source == store.FromTick && scope.Window().Contains(p.AtMs) })

	detector := NewDetector(probes)
	switch {
	case isTimed || isProbed:
		f.Timed = append(f.Timed, target.Name)
		err = scope.Tx.Scan(target, scan, detector.Add)
	case isRead:
		// A hang has no usual, so the week before is not read.
		f.Untimed = append(f.Untimed, target.Name)
		scan = store.Scan{CutsMs: []int64{scope.SinceMs - marginMs, scope.UntilMs + marginMs}, Fields: hung.Fields(), Singly: true}
		err = scope.Tx.Scan(target, scan, detector.hung.Add)
	}
	if err != nil {
		return err
	}
	for _, i := range detector.Incidents() {
		if i.FromMs < scope.UntilMs && i.UntilMs >= scope.SinceMs && scope.Includes(target.Name, i.Model, max(i.FromMs, scope.SinceMs)) {
			i.Target = target.Name
			f.Incidents = append(f.Incidents, i)
		}
	}
	return nil
}

// survey says whether a target has intervals in the window, and whether any has a
// time or a queue. It reads only totals.
func survey(scope *aggregate.Scope, target *store.Target) (isRead, isTimed bool, err error) {
	scan := scanFor(scope.SinceMs, scope.UntilMs)
	scan.Fields = store.Fields(store.DecodeMs, store.Failed, store.Waiting)
	scan.Metrics = []store.Metric{store.EndToEnd}
	scan.Singly = false
	err = scope.Tx.Scan(target, scan, func(interval *store.Interval) {
		isRead = true
		isTimed = isTimed || interval.Known != 0 || len(interval.Histograms) > 0
	})
	return isRead, isTimed, err
}

// Longest returns the longest of some incidents, at most so many, in order of time.
func Longest(incidents []Incident, most int) []Incident {
	longest := slices.Clone(incidents)
	slices.SortStableFunc(longest, func(a, b Incident) int { return cmp.Compare(b.UntilMs-b.FromMs, a.UntilMs-a.FromMs) })
	longest = longest[:min(most, len(longest))]
	slices.SortStableFunc(longest, func(a, b Incident) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return longest
}
