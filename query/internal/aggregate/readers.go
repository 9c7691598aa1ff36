package aggregate

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tokrec/tokrec/store"
)

// TargetReader works on some of a scope's targets, one after the other.
type TargetReader interface {
	// Read runs at the same time as other readers' methods.
	Read(*store.Target) error
	// Add follows each Read. It runs for one target at a time and in the
	// scope's order, so that no result depends on timing.
	Add(*store.Target) error
}

// ReadTargets reads the targets side by side. Each reader is given a copy
// of the scope, whose transaction is the only one that it may use.
func (s *Scope) ReadTargets(ctx context.Context, newReader func(*Scope) TargetReader) error {
	const mostReaders = 4 // more would only wait for their turns
	readers := min(len(s.Targets), runtime.GOMAXPROCS(0), mostReaders)
	if !s.SideBySide {
		readers = 1
	}
	// turns[i] is closed once the targets before the one at i have been added.
	turns := make([]chan struct{}, len(s.Targets)+1)
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[0])

	group, ctx := errgroup.WithContext(ctx)
	readFrom := func(first int, tx *store.Tx) error {
		own := *s
		own.Tx = tx
		reader := newReader(&own)
		for i := first; i < len(s.Targets); i += readers {
			readErr := reader.Read(s.Targets[i])
			select {
			case <-turns[i]:
			case <-ctx.Done():
			}
			if err := cmp.Or(ctx.Err(), readErr); err != nil {
				return err
			}
			if err := reader.Add(s.Targets[i]); err != nil {
				return err
			}
			close(turns[i+1])
		}
		return nil
	}
	if readers <= 1 {
		return cmp.Or(readFrom(0, s.Tx), group.Wait())
	}
	for first := range readers {
		group.Go(func() error {
			return s.Tx.ViewCommitted(func(tx *store.Tx) error { return readFrom(first, tx) })
		})
	}
	return group.Wait()
}
