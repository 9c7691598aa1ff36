package aggregate

import (
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// MiscountedTime returns the part of a caveat's time, within the window, in which the server was read
// but its tokens were not, or were counted twice. Such time is covered, so coverage does not tell of it.
func (s *Scope) MiscountedTime(t *store.Target, caveat store.Caveat) (timerange.Union, error) {
	during := CaveatRange(caveat).Within(s.Window())
	var ranges []timerange.Range
	var err error
	switch {
	case during.Ms() == 0:
	case caveat.Kind == store.LogNotUnderstood, caveat.Kind == store.CountedTwice, caveat.Kind == store.StaleList:
		ranges = append(ranges, during)
	case caveat.Kind == store.NoTokenCounters:
		scan := store.Scan{CutsMs: []int64{during.FromMs, during.UntilMs}, Fields: promptAndGeneration(), Singly: true}
		err = s.Tx.Scan(t, scan, func(i *store.Interval) {
			if i.Known&promptAndGeneration() == 0 {
				ranges = append(ranges, during.Within(timerange.Range{FromMs: i.StartMs, UntilMs: i.EndMs}))
			}
		})
	}
	return timerange.NewUnion(ranges), err
}
