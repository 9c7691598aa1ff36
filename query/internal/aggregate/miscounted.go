package aggregate

import (
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// MiscountedTime returns the part of a problem's time, within the window, in which the server was read
// but its tokens were not, or were counted twice. Such time is covered, so coverage does not tell of it.
func (s *Scope) MiscountedTime(t *store.Target, p problem.Problem) (timerange.Union, error) {
	during := TimeOf(p).Within(s.Window())
	var ranges []timerange.Range
	var err error
	switch {
	case during.Ms() == 0 || p.Kind.Entry().Bill != problem.StopsByTime:
	case p.Kind != problem.NoTokenCounters:
		ranges = append(ranges, during)
	default:
		scan := store.Scan{CutsMs: []int64{during.FromMs, during.UntilMs}, Fields: promptAndGeneration(), Singly: true}
		err = s.Tx.Scan(t, scan, func(i *store.Interval) {
			if i.Known&promptAndGeneration() == 0 {
				ranges = append(ranges, during.Within(timerange.Range{FromMs: i.StartMs, UntilMs: i.EndMs}))
			}
		})
	}
	return timerange.NewUnion(ranges), err
}
