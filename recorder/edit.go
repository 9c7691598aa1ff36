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
			// The state is loaded first, since the upgrade of an old one matches it with the events.
			histories, err := loadHistories(tx, name)
			if err != nil {
				return err
			}
			move, err := tx.Rewind(histories[0].Target, nowMs)
			if err != nil {
				return err
			}
			if move == nil {
				continue
			}
			for _, h := range histories {
				h.Retime(move)
			}
			if err := saveHistories(tx, histories); err != nil {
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

// editHistories passes a target's imported and live history through edit, and saves them.
func editHistories(tx *store.Tx, name string, edit func(*stitch.History)) error {
	histories, err := loadHistories(tx, name)
	if err != nil {
		return err
	}
	for _, h := range histories {
		edit(h)
	}
	return saveHistories(tx, histories)
}

// loadHistories returns a target's imported history, if it has one, and then its live one. They share their Target.
func loadHistories(tx *store.Tx, name string) (histories []*stitch.History, err error) {
	if !tx.Has(name) {
		return nil, fmt.Errorf("the database has no target %q; `tokrec status` lists those it has", name)
	}
	t, err := tx.Target(name)
	if err != nil {
		return nil, err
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
			return nil, err
		}
		histories = append(histories, h)
	}
	return histories, nil
}

func saveHistories(tx *store.Tx, histories []*stitch.History) error {
	for _, h := range histories {
		if err := h.Flush(tx); err != nil {
			return err
		}
	}
	return nil
}
