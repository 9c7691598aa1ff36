package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/timerange"
)

const hourMs = dayMs / 24

func weightAt(hour int64, user, target string, tokens int64) Weight {
	key := WeightKey{FromMs: epochMs + hour*hourMs, UntilMs: epochMs + (hour+1)*hourMs, User: user, Target: target, Gateway: "gw"}
	return Weight{key, tokens, tokens / 10}
}

func storedWeights(t *testing.T, db DB) (weights []Weight) {
	t.Helper()
	must(t, db.View(background, func(tx *Tx) error {
		return tx.EachWeight(allTime, func(w *Weight) { weights = append(weights, *w) })
	}))
	return weights
}

func wantWeights(t *testing.T, db DB, want []Weight) {
	t.Helper()
	if got := storedWeights(t, db); !slices.Equal(got, want) {
		t.Fatalf("the ledger has %d weights, which are not the %d wanted", len(got), len(want))
	}
}

// weightedLedger has sealed, open and pending weights, for the targets a and b over five days.
func weightedLedger(t *testing.T) (db DB, weights []Weight) {
	db = newDB(t)
	for _, name := range []string{"a", "b", "gw"} {
		must(t, appendTo(db, name, Batch{Intervals: ticksFrom(epochMs, 5*288)}))
	}
	for hour := range int64(5 * 24) {
		var ofHour []Weight
		for user := range 20 {
			ofHour = append(ofHour, weightAt(hour, fmt.Sprint("user", user), []string{"a", "b"}[user%2], 100+hour))
		}
		must(t, db.Edit(background, func(tx *Tx) error { return tx.AddWeights(ofHour, []byte("state"), epochMs+hour*hourMs+1) }))
		weights = append(weights, ofHour...)
	}
	return db, weights
}

func TestWeights_TheTicksOfAnHourAreOneRow(t *testing.T) {
	db := newDB(t)
	for tick := range int64(13) {
		added := []Weight{weightAt(tick/12, "alice", "a", 10)}
		must(t, db.Edit(background, func(tx *Tx) error { return tx.AddWeights(added, nil, epochMs+tick*tickMs) }))
	}
	wantWeights(t, db, []Weight{weightAt(0, "alice", "a", 120), weightAt(1, "alice", "a", 10)})
}

func TestWeights_SurviveEveryCopy(t *testing.T) {
	db, weights := weightedLedger(t)
	backup := sibling(db, "backup.db")
	must(t, db.Backup(background, backup.Path))
	must(t, db.Compact(background))
	salvaged, losses := salvage(t, db)
	if len(losses) > 0 {
		t.Errorf("the salvage lost %v", losses)
	}
	for _, copied := range []DB{db, backup, salvaged} {
		wantWeights(t, copied, weights)
		findings, err := copied.Check(background)
		must(t, err)
		must(t, copied.View(background, func(tx *Tx) error {
			state, err := tx.GatewayState()
			if string(state) != "state" || len(tx.Names()) != 3 || findings.Targets != 3 {
				t.Errorf("%s has the state %q, the names %q and %d targets", copied.Path, state, tx.Names(), findings.Targets)
			}
			return err
		}))
	}
}

func TestWeights_DamageIsFoundAndNamed(t *testing.T) {
	sound, weights := weightedLedger(t)
	db := sibling(sound, "damaged.db")
	must(t, sound.Backup(background, db.Path))
	spoil(t, db, []byte("\x06user19"))
	findings, err := db.Check(background)
	must(t, err)
	if len(findings.Damage) == 0 || !strings.HasPrefix(findings.Damage[0].String(), "the users' weights") {
		t.Errorf("the check found %v", findings.Damage)
	}
	salvaged, losses := salvage(t, db)
	if len(losses) == 0 || len(storedWeights(t, salvaged)) >= len(weights) {
		t.Errorf("the salvage tells of the losses %v", losses)
	}
}

func TestWeights_FollowTheirTarget(t *testing.T) {
	db, weights := weightedLedger(t)
	must(t, editTarget(db, "a", func(tx *Tx, a *Target) error { return tx.Rename(a, "c") }))
	must(t, editTarget(db, "gw", func(tx *Tx, gw *Target) error { return tx.Rename(gw, "proxy") }))
	for i := range weights {
		weights[i].Target = strings.Replace(weights[i].Target, "a", "c", 1)
		weights[i].Gateway = "proxy"
	}
	wantWeights(t, db, weights)

	must(t, editTarget(db, "c", func(tx *Tx, c *Target) error { return tx.Forget(c, epochMs+dayMs) }))
	weights = slices.DeleteFunc(weights, func(w Weight) bool { return w.Target == "c" && w.FromMs < epochMs+dayMs })
	wantWeights(t, db, weights)

	must(t, editTarget(db, "b", (*Tx).Delete))
	wantWeights(t, db, slices.DeleteFunc(weights, func(w Weight) bool { return w.Target == "b" }))
	must(t, editTarget(db, "proxy", (*Tx).Delete))
	wantWeights(t, db, nil)
}

func TestWeights_OfAClosedMonthStay(t *testing.T) {
	db, weights := weightedLedger(t)
	must(t, db.Edit(background, func(tx *Tx) error {
		return tx.CloseMonth(ClosedMonth{Name: "2026-01", SinceMs: epochMs, UntilMs: epochMs + dayMs})
	}))
	replace := func(added []Weight) error {
		return db.Edit(background, func(tx *Tx) error {
			return tx.ReplaceWeights(timerange.Range{UntilMs: epochMs + 9*dayMs}, func(*Weight) bool { return true }, slices.Values(added))
		})
	}
	for _, changed := range [][]Weight{weights[1:], append(slices.Clone(weights), weightAt(3, "late", "a", 1))} {
		if err := replace(changed); !errors.Is(err, ErrClosedMonth) {
			t.Errorf("changing a closed month gave %v", err)
		}
		wantWeights(t, db, weights)
	}
	ofClosedMonth := weights[:24*20]
	must(t, replace(ofClosedMonth))
	wantWeights(t, db, ofClosedMonth)
}
