package importer

import (
	"math"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// NoteRewind remembers the times of a target's stored lines that lie after nowMs.
// `db rewind` is about to move them, after which they would pass for new lines.
func NoteRewind(tx *store.Tx, name string, nowMs int64) error {
	h, err := Load(tx, name)
	if err != nil || h.Cursor.Lines == nil || h.Target().Imported.LastAttemptMs <= nowMs {
		return err
	}
	timesMs := h.Cursor.Lines.RewoundMs
	failures, err := tx.ImportedBetween(h.Target(), nowMs+1, math.MaxInt64, func(i *store.Interval) { timesMs = append(timesMs, i.EndMs) })
	if err != nil {
		return err
	}
	for _, failure := range failures {
		timesMs = append(timesMs, failure.AtMs)
	}
	slices.Sort(timesMs)
	h.Cursor.Lines.RewoundMs = timesMs
	return h.Save()
}
