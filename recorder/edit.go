package recorder

import (
	"context"
	"fmt"

	"github.com/tokrec/tokrec/store"
)

// Rewind folds what was stamped in the future into the present, keeping all
// totals, and returns the targets that had such stamps.
func (r Recorder) Rewind(ctx context.Context) (rewound []string, err error) {
	err = r.DB.Edit(ctx, func(tx *store.Tx) error {
		nowMs := r.now().UnixMilli()
		for _, name := range tx.Names() {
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
	return r.DB.Edit(ctx, func(tx *store.Tx) error {
		if !tx.Has(name) {
			return fmt.Errorf("the database has no target %q; `tokrec status` lists those it has", name)
		}
		h, err := loadHistory(tx, name)
		if err != nil {
			return err
		}
		h.Retire()
		return h.Save(tx)
	})
}
