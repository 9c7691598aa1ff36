package store

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/internal/timerange"
)

// closedDay stands for a month: the second of the three days that closedLedger records.
var closedDay = ClosedMonth{Name: "2026-01", SinceMs: epochMs + dayMs, UntilMs: epochMs + 2*dayMs, ClosedAtMs: epochMs + 3*dayMs, Bill: []byte("prices\nowners")}

// closedLedger has a live target "a" and an imported one "old", both with three days.
func closedLedger(t *testing.T) DB {
	db := newDB(t)
	must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(epochMs, 3*288)}))
	must(t, appendTo(db, "old", Batch{Imported: true, Intervals: ticksFrom(epochMs+1, 3*288)}))
	must(t, db.Edit(background, func(tx *Tx) error { return tx.CloseMonth(closedDay) }))
	return db
}

func closedMonths(t *testing.T, db DB) (months []ClosedMonth) {
	must(t, db.View(background, func(tx *Tx) (err error) {
		months, err = tx.ClosedMonths()
		return err
	}))
	return months
}

type targetEdit = func(*Tx, *Target) error

// through returns a range that includes its last moment.
func through(firstMs, lastMs int64) timerange.Range {
	return timerange.Range{FromMs: firstMs, UntilMs: min(lastMs, math.MaxInt64-1) + 1}
}

// dropping removes the intervals that touch a range.
func dropping(sinceMs, untilMs int64) targetEdit {
	return func(tx *Tx, t *Target) error {
		err := tx.EditIntervals(t, through(sinceMs, untilMs), func([]Interval) []Interval { return nil })
		return errors.Join(err, tx.Save(t, Batch{}))
	}
}

func TestClosedMonthRefusesOnlyChanges(t *testing.T) {
	since, until := closedDay.SinceMs, closedDay.UntilMs
	saving := func(batch Batch) targetEdit {
		return func(tx *Tx, t *Target) error { return saveWithSpan(tx, t, batch) }
	}
	event := func(kind EventKind, fromMs, untilMs int64) targetEdit {
		return saving(Batch{Events: []Event{{Kind: kind, FromMs: fromMs, UntilMs: untilMs}}})
	}
	reimport := func(intervals []Interval) targetEdit {
		return func(tx *Tx, t *Target) error {
			return errors.Join(tx.DropImported(t), saveWithSpan(tx, t, Batch{Imported: true, Intervals: intervals}))
		}
	}
	forget := func(beforeMs int64) targetEdit {
		return func(tx *Tx, t *Target) error { return tx.Forget(t, beforeMs) }
	}
	rewind := func(nowMs int64) targetEdit {
		return func(tx *Tx, t *Target) error {
			_, err := tx.Rewind(t, nowMs)
			return errors.Join(err, tx.Save(t, Batch{}))
		}
	}
	for _, c := range []struct {
		name, target string
		refused      bool
		edit         targetEdit
	}{
		{"a tick", "a", false, saving(Batch{Intervals: ticksFrom(until+dayMs, 1)})},
		{"a new target from the month's end", "b", false, saving(Batch{Intervals: ticksFrom(until, 1)})},
		{"a new target up to the month's start", "b", false, saving(Batch{Intervals: ticksFrom(since-tickMs, 1)})},
		{"a new target inside", "b", true, saving(Batch{Intervals: ticksFrom(until-1, 1)})},
		{"a probe", "a", false, saving(Batch{Probes: []Probe{{AtMs: since + 1}}})},
		{"a gap", "a", false, event(Gap, since, until)},
		{"uncovered time after it", "a", false, event(Uncovered, until, until+1)},
		{"uncovered time inside", "a", true, event(Uncovered, until-1, until+1)},
		{"a model's uncovered time", "a", true, saving(Batch{Events: []Event{{Kind: Uncovered, Model: "m", FromMs: since, UntilMs: since + 1}}})},
		{"pending uncovered time", "a", true, func(tx *Tx, t *Target) error {
			t.Pending = []Event{{Kind: Uncovered, FromMs: since, UntilMs: until + dayMs}}
			return tx.Save(t, Batch{})
		}},
		{"a void after it", "a", false, dropping(until+1, math.MaxInt64)},
		{"a void inside", "a", true, dropping(until-1, until-1)},
		{"a void across its end", "old", true, dropping(until, until)},
		{"a split at its end", "old", false, func(tx *Tx, t *Target) error {
			err := tx.EditIntervals(t, through(until, until), func(rows []Interval) []Interval {
				kept := Interval{Model: "m", StartMs: rows[0].StartMs, EndMs: until}
				for f := range rows[0].Known.All() {
					kept.Add(f, rows[0].Values[f]*(tickMs-1)/tickMs)
				}
				return []Interval{kept}
			})
			return errors.Join(err, tx.Save(t, Batch{}))
		}},
		{"a longer import", "old", false, reimport(ticksFrom(epochMs+1, 4*288))},
		{"another import", "old", true, reimport(ticksFrom(epochMs+2, 4*288))},
		{"forgetting before it", "a", false, forget(since)},
		{"forgetting part of it", "a", true, forget(since + 2*tickMs)},
		{"a rewind after it", "a", false, rewind(until + dayMs/2)},
		{"a rewind into it", "a", true, rewind(until - tickMs)},
		{"a deletion", "a", true, (*Tx).Delete},
		{"a rename", "a", false, func(tx *Tx, t *Target) error { return tx.Rename(t, "b") }},
		{"a rename and a deletion", "a", true, func(tx *Tx, t *Target) error { return errors.Join(tx.Rename(t, "b"), tx.Delete(t)) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			db := closedLedger(t)
			err := editTarget(db, c.target, c.edit)
			if !c.refused {
				must(t, err)
				return
			}
			if !errors.Is(err, ErrClosedMonth) || !strings.Contains(err.Error(), "`tokrec close --reopen 2026-01`") {
				t.Fatalf("got %v", err)
			}
			wantGenerated(t, db, "a", sumGenerated(ticksFrom(epochMs, 3*288)))
			must(t, db.Edit(background, func(tx *Tx) error { return tx.ReopenMonth(closedDay.Name) }))
			must(t, editTarget(db, c.target, c.edit))
		})
	}
}

func TestOutageGoesOnPastAClosedMonth(t *testing.T) {
	db := newDB(t)
	must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(epochMs, 300)}))
	outage := Event{Kind: Uncovered, FromMs: epochMs + 300*tickMs}
	failAt := func(atMs int64) {
		outage.UntilMs = atMs
		must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
			target.Live.LastAttemptMs = atMs
			target.Pending = []Event{outage}
			return tx.Save(target, Batch{})
		}))
	}
	failAt(closedDay.UntilMs - tickMs)
	must(t, db.Edit(background, func(tx *Tx) error { return tx.CloseMonth(closedDay) }))
	failAt(closedDay.UntilMs + tickMs)

	end := func(kept ...Event) error {
		return editTarget(db, "a", func(tx *Tx, target *Target) error {
			target.Pending = nil
			return saveWithSpan(tx, target, Batch{Intervals: ticksFrom(closedDay.UntilMs, 2), Events: kept})
		})
	}
	if err := end(); !errors.Is(err, ErrClosedMonth) {
		t.Errorf("withdrawing the whole outage gives %v", err)
	}
	outage.UntilMs = closedDay.UntilMs
	must(t, end(outage))
}

func TestClosedMonthKeepsItsNamesAndBill(t *testing.T) {
	db := closedLedger(t)
	rename := func(from, to string) error {
		return editTarget(db, from, func(tx *Tx, target *Target) error { return tx.Rename(target, to) })
	}
	must(t, errors.Join(rename("a", "b"), rename("b", "c"), rename("old", "a")))
	must(t, appendTo(db, "later", Batch{Intervals: ticksFrom(epochMs+5*dayMs, 1)}))
	must(t, rename("a", "later"))

	months := closedMonths(t, db)
	names := []string{months[0].NameAtClosing("c"), months[0].NameAtClosing("later"), months[0].NameAtClosing("new")}
	if !slices.Equal(names, []string{"a", "old", "new"}) || months[0].entry() != closedDay.entry() || !slices.Equal(months[0].Bill, closedDay.Bill) {
		t.Errorf("the month is %+v", months)
	}

	backup := sibling(db, "backup.db")
	salvaged, losses := salvage(t, db)
	must(t, errors.Join(db.Backup(background, backup.Path), db.Compact(background)))
	for _, copied := range []DB{db, backup, salvaged} {
		if got := closedMonths(t, copied); !reflect.DeepEqual(got, months) || len(losses) > 0 {
			t.Errorf("%s has %+v, and lost %q", copied.Path, got, losses)
		}
	}

	must(t, appendTo(db, "earlier", Batch{Imported: true, Intervals: ticksFrom(importEpochMs, 1)}))
	must(t, rename("earlier", "c"))
	must(t, appendTo(db, "before", Batch{Imported: true, Intervals: ticksFrom(importEpochMs, 1)}))
	must(t, appendTo(db, "after", Batch{Intervals: ticksFrom(epochMs+5*dayMs, 1)}))
	if err := rename("before", "after"); !errors.Is(err, ErrClosedMonth) {
		t.Errorf("a join across the month gives %v", err)
	}

	must(t, db.Edit(background, func(tx *Tx) error { return tx.ReopenMonth(closedDay.Name) }))
	if salvaged, _ := salvage(t, db); len(closedMonths(t, salvaged)) > 0 {
		t.Error("a salvage closed the month again")
	}
}

func TestLostBillIsReported(t *testing.T) {
	db := createIn(t, t.TempDir())
	must(t, db.Edit(background, func(tx *Tx) error { return tx.CloseMonth(closedDay) }))
	spoil(t, db, closedDay.Bill)
	must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(closedDay.UntilMs, 1)}))
	findings, err := db.Check(background)
	must(t, err)
	_, losses := salvage(t, db)
	if len(findings.Damage) != 1 || len(losses) != 1 || !strings.Contains(losses[0], "closed month 2026-01") {
		t.Errorf("check found %v, and a salvage lost %q", findings.Damage, losses)
	}
}

func TestClosingsSurviveCopiesAndALostOneIsReported(t *testing.T) {
	db := createIn(t, t.TempDir())
	records := [][]byte{[]byte("the first closing"), []byte("the second closing")}
	for _, record := range records {
		must(t, db.Edit(background, func(tx *Tx) error { return tx.AppendClosings(record) }))
	}
	wantClosings := func(db DB, want [][]byte) {
		t.Helper()
		must(t, db.View(background, func(tx *Tx) error {
			got, err := tx.Closings()
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s has %q, want %q", db.Path, got, want)
			}
			return err
		}))
	}
	must(t, db.Compact(background))
	wantClosings(db, records)

	spoil(t, db, records[0])
	findings, err := db.Check(background)
	must(t, err)
	salvaged, losses := salvage(t, db)
	wantClosings(salvaged, records[1:])
	if len(findings.Damage) != 1 || len(losses) != 1 || !strings.Contains(losses[0], "history of closed months") {
		t.Errorf("check found %v, and a salvage lost %q", findings.Damage, losses)
	}
}
