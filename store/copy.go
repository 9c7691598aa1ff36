package store

import (
	"cmp"
	"context"
	"os"
)

// Backup writes a compact copy to a new file. It verifies all that it copies, and fails on damage.
func (db DB) Backup(ctx context.Context, path string) error {
	return DB{Path: path, Scratch: db.Scratch}.createCopy(db.copier(ctx))
}

// Compact rewrites the file without its free pages. Ticks wait meanwhile.
func (db DB) Compact(ctx context.Context) error {
	w, err := db.lockExisting(ctx)
	if err != nil {
		return err
	}
	defer w.Unlock()
	return db.build(w.draftPath(), db.copier(ctx), func(draft, final string) error {
		old, err := os.Stat(final)
		if err != nil {
			return err
		}
		if err := inheritAccess(draft, old); err != nil {
			return err
		}
		return os.Rename(draft, final)
	})
}

// copier returns a function that copies this ledger into a new one. The new
// one's pages are written at its commit, when this file is closed again.
func (db DB) copier(ctx context.Context) func(*Tx) error {
	return func(to *Tx) error {
		return db.View(ctx, func(from *Tx) error {
			for _, name := range from.catalog.Targets {
				if err := copyTarget(from, to, name); err != nil {
					return err
				}
			}
			months, err := from.ClosedMonths()
			if err != nil {
				return err
			}
			closings, err := from.Closings()
			if err != nil {
				return err
			}
			return cmp.Or(to.addMonths(months), to.AppendClosings(closings...))
		})
	}
}

func copyTarget(from, to *Tx, target string) error {
	t, err := from.Target(target)
	if err != nil {
		return err
	}
	copied := *t
	copied.series = nil
	for _, name := range t.seriesNames() {
		s := copied.newSeries(name)
		if err := copyRows(from, t, to, &s, nil); err != nil {
			return err
		}
		copied.series = append(copied.series, s)
	}
	return to.Save(&copied, Batch{})
}
