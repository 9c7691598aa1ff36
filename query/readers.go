package query

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tokrec/tokrec/store"
)

// reader holds what has been read of one target. It serves several in turn,
// since fresh memory is much of a short query's time.
type reader struct {
	tx     *store.Tx
	target *store.Target
	events []store.Event
	trust  trust
	cells  cells
}

// addTargets reads targets side by side, but adds them to the rows one at a
// time and in order, so that the result does not depend on timing.
func (g *grid) addTargets() error {
	const maxReaders = 4 // more would only wait for their turns
	readers := min(len(g.targets), runtime.GOMAXPROCS(0), maxReaders)
	turns := make([]chan struct{}, len(g.targets)+1)
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[0])

	group, ctx := errgroup.WithContext(context.Background())
	for first := range readers {
		work := func(tx *store.Tx) error {
			r := reader{tx: tx, cells: cells{bySlice: make([][]*cell, len(g.cutsMs)-1)}}
			for i := first; i < len(g.targets); i += readers {
				if err := g.read(&r, g.targets[i]); err != nil {
					return err
				}
				select {
				case <-turns[i]:
				case <-ctx.Done():
					return nil
				}
				if err := g.addTarget(&r); err != nil {
					return err
				}
				close(turns[i+1])
			}
			return nil
		}
		group.Go(func() error { return g.tx.Beside(work) })
	}
	return group.Wait()
}

// read changes nothing in the grid.
func (g *grid) read(r *reader, t *store.Target) (err error) {
	if r.target = t; t.Span().LastReadingMs == 0 {
		return nil
	}
	if r.events, err = r.tx.AppendEvents(r.events[:0], t, g.sinceMs, g.untilMs); err != nil {
		return err
	}
	if r.trust, err = g.trustIn(r.tx, t, r.events); err != nil {
		return err
	}
	return g.readCells(r)
}
