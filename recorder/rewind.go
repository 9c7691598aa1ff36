package recorder

import (
	"context"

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
