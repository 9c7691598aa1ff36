package recorder_test

import (
	"math"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// A block for each change between idle and busy would take many times the room, and a void of years minutes.
func TestAVoidKeepsBlocksLarge(t *testing.T) {
	var lines strings.Builder
	for minute := range 4000 {
		lines.WriteString(jsonLines(minute, 1+100*(minute/2)))
	}
	ledger := newImportLedger(t)
	mustImportTexts(t, ledger, lines.String())
	if _, err := ledger.Void(t.Context(), recorder.Repair{Target: "brain", Since: minuteOfScrapes(0), Until: minuteOfScrapes(4000)}); err != nil {
		t.Fatal(err)
	}
	wantImportedPrompt(t, ledger, "brain", 0)
	var blocks int
	err := ledger.DB.View(t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target("brain")
		if err != nil {
			return err
		}
		return tx.Scan(target, store.Scan{CutsMs: []int64{0, math.MaxInt64}}, func(*store.Interval) { blocks++ })
	})
	if err != nil || blocks > 3 {
		t.Errorf("it has %d blocks: %v", blocks, err)
	}
}
