package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
)

// monthGuard keeps a transaction from changing a closed month. Writes note what
// they may have changed, and before the commit those months are compared with
// the committed file. So a history that is dropped and built again the same passes.
type monthGuard struct {
	// months were closed when the transaction began, and still are.
	months []monthEntry
	// suspects holds, by target, the time in which intervals were written or
	// removed. A target with an empty range may have changed only its coverage.
	suspects map[string]timerange.Range
	// origins holds the committed names of the targets that were renamed or joined.
	origins map[string][]string
}

func newMonthGuard(closed []monthEntry) monthGuard {
	return monthGuard{months: slices.Clone(closed), suspects: map[string]timerange.Range{}, origins: map[string][]string{}}
}

func (m monthEntry) timeRange() timerange.Range {
	return timerange.Range{FromMs: m.SinceMs, UntilMs: m.UntilMs}
}

// allTime holds every time that can be stored.
var allTime = timerange.Range{UntilMs: math.MaxInt64}

// suspect notes that a target's coverage, and its intervals in a range, may have changed.
func (g *monthGuard) suspect(target string, changed timerange.Range) {
	if len(g.months) == 0 {
		return
	}
	noted := g.suspects[target]
	if changed.Ms() > 0 {
		noted = noted.Hull(changed)
	}
	g.suspects[target] = noted
}

func (g *monthGuard) originsOf(target string) []string {
	if origins, found := g.origins[target]; found {
		return origins
	}
	return []string{target}
}

// rename moves what is noted of a target to its new name, which a join shares with another.
func (g *monthGuard) rename(oldName, newName string) {
	g.origins[newName] = slices.Concat(g.originsOf(newName), g.originsOf(oldName))
	g.origins[oldName] = nil
	if changed, found := g.suspects[oldName]; found {
		delete(g.suspects, oldName)
		g.suspect(newName, changed)
	}
}

// noteIntervals tells the guard of intervals that are being written or removed.
func (tx *Tx) noteIntervals(target string, intervals []Interval) {
	closedUntilMs := latestEndMs(tx.guard.months)
	for i := range intervals {
		if interval := &intervals[i]; interval.StartMs < closedUntilMs {
			tx.guard.suspect(target, timerange.Range{FromMs: interval.StartMs, UntilMs: interval.EndMs + 1})
		}
	}
}

// noteSave tells the guard of a Save, unless that plainly lies after all closed months, as nearly every tick's does.
func (tx *Tx) noteSave(t *Target, batch Batch) {
	closedUntilMs := latestEndMs(tx.guard.months)
	if closedUntilMs == 0 {
		return
	}
	tx.noteIntervals(t.Name, batch.Intervals)
	stored, err := tx.Target(t.Name)
	if err != nil {
		return // nothing is left to compare with
	}
	reachesBack := func(e Event) bool { return e.LimitsCoverage() && e.FromMs < closedUntilMs }
	spanChanged := stored.Imported != t.Imported ||
		stored.Live.FirstAttemptMs != t.Live.FirstAttemptMs || stored.Live.LastAttemptMs > t.Live.LastAttemptMs
	if spanChanged || slices.ContainsFunc(slices.Concat(batch.Events, t.pendingEvents(), stored.pendingEvents()), reachesBack) {
		tx.guard.suspect(t.Name, timerange.Range{})
	}
}

func errChangesMonth(target, month string) error {
	return fmt.Errorf("%w: this would change what target %s served in %s, so nothing was written; to allow it, run `tokrec close --reopen %s`",
		ErrClosedMonth, target, month, month)
}

// checkClosedMonths fails if the transaction has changed a closed month.
func (tx *Tx) checkClosedMonths() error {
	if len(tx.guard.suspects) == 0 {
		return nil
	}
	return tx.ViewCommitted(func(committed *Tx) error {
		for _, name := range slices.Sorted(maps.Keys(tx.guard.suspects)) {
			if err := tx.compareMonths(committed, name); err != nil {
				return err
			}
		}
		return nil
	})
}

func (tx *Tx) compareMonths(committed *Tx, name string) error {
	changed := tx.guard.suspects[name]
	before, beforeErr := committed.loadDigester(tx.guard.originsOf(name))
	after, afterErr := tx.loadDigester([]string{name})
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		if _, isDamage := errors.AsType[*Damage](err); isDamage && changed.Ms() == 0 {
			return nil // damaged events must not stop recording
		}
		return err
	}

	// Time after the last attempt had no coverage yet. Recording goes on through it.
	attempted := timerange.Range{UntilMs: before.lastAttemptMs()}
	for _, month := range tx.guard.months {
		compared := month.timeRange().Within(attempted)
		if before.coverage(compared) != after.coverage(compared) {
			return errChangesMonth(name, month.Name)
		}
		if !month.timeRange().Overlaps(changed) {
			continue
		}
		usageBefore, beforeErr := before.usage(month.timeRange())
		usageAfter, afterErr := after.usage(month.timeRange())
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return err
		}
		if usageBefore != usageAfter {
			return errChangesMonth(name, month.Name)
		}
	}
	return nil
}
