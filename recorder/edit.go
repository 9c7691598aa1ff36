package recorder

import (
	"context"
	"fmt"

	"github.com/tokrec/tokrec/recorder/internal/importer"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Rewind folds timestamps that lie in the future into the present, keeping all
// totals, and returns the targets that had any.
func (r Recorder) Rewind(ctx context.Context) (rewound []string, err error) {
	err = r.DB.Edit(ctx, func(tx *store.Tx) error {
		nowMs := r.now().UnixMilli()
		for _, name := range tx.Names() {
			if err := importer.NoteRewind(tx, name, nowMs); err != nil {
				return err
			}
			h, err := loadHistory(tx, name)
			if err != nil {
				return err
			}
			move, err := tx.Rewind(h.Target, nowMs)
			if err != nil {
				return err
			}
			if move == nil {
				continue
			}
			h.Retime(move)
			if err := h.Save(tx); err != nil {
				return err
			}
			rewound = append(rewound, name)
		}
		return nil
	})
	return rewound, err
}

// Retire ends a target's span at its last attempt and keeps its history. Recording it again undoes that.
func (r Recorder) Retire(ctx context.Context, name string) error {
	return r.DB.Edit(ctx, func(tx *store.Tx) error { return editHistories(tx, name, (*stitch.History).Retire) })
}

// CloseMonth makes every target final up to the month's end, and stores the month
// as closed. check runs first, in the same transaction, and its error stops all of it.
func (r Recorder) CloseMonth(ctx context.Context, month store.ClosedMonth, check func(*store.Tx) error) error {
	return r.DB.Edit(ctx, func(tx *store.Tx) error {
		if err := check(tx); err != nil {
			return err
		}
		for _, name := range tx.Names() {
			if err := editHistories(tx, name, func(h *stitch.History) { h.CloseUntil(month.UntilMs) }); err != nil {
				return err
			}
		}
		return tx.CloseMonth(month)
	})
}

// editHistories passes a target's imported and live history through edit, and saves them.
func editHistories(tx *store.Tx, name string, edit func(*stitch.History)) error {
	if !tx.Has(name) {
		return fmt.Errorf("the database has no target %q; `tokrec status` lists those it has", name)
	}
	t, err := tx.Target(name)
	if err != nil {
		return err
	}
	var loaders []func(*store.Tx, *store.Target) (*stitch.History, error)
	if t.Imported != (store.Span{}) {
		loaders = append(loaders, stitch.LoadImported)
	}
	if t.Live != (store.Span{}) || loaders == nil {
		loaders = append(loaders, stitch.Load)
	}
	for _, load := range loaders {
		h, err := load(tx, t)
		if err != nil {
			return err
		}
		edit(h)
		if err := h.Flush(tx); err != nil {
			return err
		}
	}
	return nil
}
