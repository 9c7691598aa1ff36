package store

import (
	"errors"
	"os"
	"slices"
	"testing"
)

func TestUpdateCopyLandsWholeOrNotAtAll(t *testing.T) {
	db := newDB(t)
	must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(epochMs, 3)}))
	wantNames := func(want ...string) {
		t.Helper()
		must(t, db.View(background, func(tx *Tx) error {
			if !slices.Equal(tx.Names(), want) {
				t.Errorf("the targets are %v, want %v", tx.Names(), want)
			}
			return nil
		}))
	}
	add := func(w *Writer, name string) {
		t.Helper()
		must(t, w.Update(background, func(tx *Tx) error { return tx.Save(&Target{Name: name}, Batch{}) }))
	}
	w, err := db.Lock(background)
	must(t, err)
	defer w.Unlock()

	failure := errors.New("a later update failed")
	err = w.UpdateCopy(background, func(draft *Writer) error {
		add(draft, "b")
		return failure
	})
	if _, statErr := os.Stat(w.draftPath()); !errors.Is(err, failure) || statErr == nil {
		t.Errorf("got %v, and for the draft %v", err, statErr)
	}
	wantNames("a")

	must(t, w.UpdateCopy(background, func(draft *Writer) error {
		add(draft, "c")
		add(draft, "d")
		wantNames("a")
		return nil
	}))
	add(w, "e")
	wantNames("a", "c", "d", "e")
}
