package recorder

import (
	"time"

	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// MakeFinal makes every target final up to the end of a month that the transaction goes on to close.
func MakeFinal(tx *store.Tx, until time.Time) error {
	for _, name := range tx.Names() {
		if err := editHistories(tx, name, func(h *stitch.History) { h.CloseUntil(until.UnixMilli()) }); err != nil {
			return err
		}
	}
	return nil
}
