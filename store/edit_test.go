package store

import (
	"errors"
	"math"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/internal/problem"
)

func TestImportersStateFollowsTheImportedHistory(t *testing.T) {
	for name, drop := range map[string]targetEdit{
		"DropImported": func(tx *Tx, t *Target) error { return errors.Join(tx.DropImported(t), tx.Save(t, Batch{})) },
		"Forget":       func(tx *Tx, t *Target) error { return tx.Forget(t, epochMs) },
	} {
		db := newDB(t)
		must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(epochMs, 2)}))
		must(t, editTarget(db, "old", func(tx *Tx, target *Target) error {
			target.Importer = []byte("counters\n")
			target.ImportedPending = []Event{{Kind: Uncovered, FromMs: importEpochMs, UntilMs: importEpochMs + 1}}
			return errors.Join(saveWithSpan(tx, target, Batch{Imported: true, Intervals: ticksFrom(importEpochMs, 2)}), tx.Rename(target, "a"))
		}))
		target, events := loadTarget(t, db, "a")
		if string(target.Importer) != "counters\n" || string(target.Recorder) != "state at 1767226200000" || len(events) != 1 {
			t.Errorf("after a join: %+v, %+v", target, events)
		}
		must(t, editTarget(db, "a", drop))
		if target, events := loadTarget(t, db, "a"); target.Importer != nil || len(target.Recorder) == 0 || len(events) != 0 {
			t.Errorf("after %s: %+v, %+v", name, target, events)
		}
	}
}

func TestAnEditRefusesRowsOutOfOrder(t *testing.T) {
	db, intervals := newDB(t), ticksFrom(epochMs, 10)
	must(t, appendTo(db, "a", Batch{Intervals: intervals}))
	for name, rows := range map[string][]Interval{
		"into the row before": {intervals[4]},
		"into the row after":  {intervals[6]},
		"twice":               {intervals[5], intervals[5]},
	} {
		err := editTarget(db, "a", func(tx *Tx, target *Target) error {
			middleMs := intervals[5].StartMs + 1
			return tx.EditIntervals(target, through(middleMs, middleMs), func([]Interval) []Interval { return rows })
		})
		if err == nil {
			t.Errorf("a row was written %s", name)
		}
	}
	wantGenerated(t, db, "a", sumGenerated(intervals))
}

func TestAnEditLeavesACopyUsableAfterAFailure(t *testing.T) {
	db, intervals := newDB(t), ticksFrom(epochMs, 10)
	must(t, appendTo(db, "a", Batch{Intervals: intervals}))
	loaded, _ := loadTarget(t, db, "a")
	failure := errors.New("the disk is full")
	for _, want := range []error{failure, nil} {
		err := db.Edit(background, func(tx *Tx) error {
			target := *loaded
			return errors.Join(dropping(intervals[8].StartMs+1, math.MaxInt64)(tx, &target), want)
		})
		if !errors.Is(err, want) {
			t.Fatal(err)
		}
	}
	wantGenerated(t, db, "a", sumGenerated(intervals[:8]))
}

func TestRepeatedEditsKeepTheRecordSmall(t *testing.T) {
	const rounds = 2 * maxSeriesPerModel
	db, intervals := newDB(t), ticksFrom(epochMs, rounds*(sealedRows+20))
	for rows := range slices.Chunk(intervals, sealedRows+20) {
		must(t, appendTo(db, "a", Batch{Intervals: rows[:sealedRows]}))
		must(t, appendTo(db, "a", Batch{Intervals: rows[sealedRows:]}))
		replaceOnes(t, db, rows[sealedRows+8:])
		if target, _ := loadTarget(t, db, "a"); len(target.series) > maxSeriesPerModel {
			t.Fatalf("it has %d series", len(target.series))
		}
	}
	wantGenerated(t, db, "a", sumGenerated(intervals))
}

func TestDamageBeforeAnEditDoesNotStopIt(t *testing.T) {
	db, intervals := createIn(t, t.TempDir()), ticksFrom(epochMs, 3*openBlockRows)
	for rows := range slices.Chunk(intervals, openBlockRows) {
		must(t, appendTo(db, "a", Batch{Intervals: rows}))
	}
	target, _ := loadTarget(t, db, "a")
	tamper(t, db, func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(ledgerBucket)).Put(target.series[0].key(intervals[openBlockRows-1].EndMs), []byte("damaged"))
	})
	replaceOnes(t, db, intervals[len(intervals)-12:])
	if got, err := generatedAfter(db, "a", intervals[openBlockRows].StartMs); err != nil || got != sumGenerated(intervals[openBlockRows:]) {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestSmallImportsShareBlocks(t *testing.T) {
	db, intervals := newDB(t), ticksFrom(importEpochMs, sealedRows+500)
	for rows := range slices.Chunk(intervals, 60) {
		must(t, appendTo(db, "a", Batch{Imported: true, Intervals: rows}))
	}
	if blocks := scanAll(t, db, "a", Scan{}); len(blocks) != 2 {
		t.Errorf("it has %d blocks", len(blocks))
	}
	wantGenerated(t, db, "a", sumGenerated(intervals))
}

func TestRewindMovesFinalTimeAndProblems(t *testing.T) {
	const aheadMs = 3650 * dayMs
	past, future := ticksFrom(epochMs, 2), ticksFrom(epochMs+aheadMs, 2)
	pastMs, nowMs := past[1].EndMs, past[1].EndMs+3000
	for finalMs, want := range map[int64]int64{
		past[0].EndMs:       past[0].EndMs,
		nowMs - 1:           pastMs, // the rows that move here are not final
		future[0].EndMs:     pastMs + 2000,
		future[1].EndMs - 1: pastMs + 2000,
		future[1].EndMs + 1: nowMs,
	} {
		db := newDB(t)
		must(t, appendTo(db, "a", Batch{Intervals: slices.Concat(past, future)}))
		must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
			target.FinalMs = finalMs
			target.Problems = []problem.Problem{{Kind: problem.NeedsLog, FromMs: future[0].StartMs}, {Kind: problem.SeveralProcesses, FromMs: epochMs, UntilMs: future[1].EndMs}}
			_, err := tx.Rewind(target, nowMs)
			return errors.Join(err, tx.Save(target, Batch{}))
		}))
		target, _ := loadTarget(t, db, "a")
		wantProblems := []problem.Problem{{Kind: problem.NeedsLog, FromMs: pastMs + 1000}, {Kind: problem.SeveralProcesses, FromMs: epochMs, UntilMs: nowMs}}
		if target.FinalMs != want || !slices.Equal(target.Problems, wantProblems) {
			t.Errorf("from %d, it is final up to %d, want %d; problems are %v", finalMs, target.FinalMs, want, target.Problems)
		}
	}
}

func TestRewindMovesAFinalTimeThatIsAloneInTheFuture(t *testing.T) {
	db, nowMs := newDB(t), epochMs+dayMs
	must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(epochMs, 2)}))
	must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
		target.FinalMs = nowMs + 3650*dayMs
		move, err := tx.Rewind(target, nowMs)
		if move == nil || target.FinalMs != nowMs {
			t.Errorf("it is final up to %d", target.FinalMs)
		}
		return errors.Join(err, tx.Save(target, Batch{}))
	}))
}

func TestForgetKeepsFinalTimeAndCurrentProblems(t *testing.T) {
	db, intervals := newDB(t), ticksFrom(epochMs, 10)
	problems := []problem.Problem{
		{Kind: problem.SeveralProcesses, FromMs: epochMs, UntilMs: intervals[1].EndMs},
		{Kind: problem.NoTokenCounters, FromMs: epochMs, UntilMs: intervals[7].EndMs},
		{Kind: problem.NeedsLog, FromMs: epochMs},
	}
	must(t, appendTo(db, "a", Batch{Intervals: intervals}))
	must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
		target.FinalMs = intervals[2].EndMs
		target.Problems = problems
		return tx.Forget(target, intervals[5].EndMs)
	}))
	if target, _ := loadTarget(t, db, "a"); target.FinalMs != intervals[2].EndMs || !slices.Equal(target.Problems, problems[1:]) {
		t.Errorf("got %+v", target)
	}
}

// A block that ends when the one before it does has a key time after its end.
func TestBlocksThatEndTogetherAreSealedAndReplaced(t *testing.T) {
	for _, rowsBefore := range []int{3, sealedRows} {
		db, intervals := newDB(t), ticksFrom(epochMs, rowsBefore+sealedRows)
		atMs := intervals[rowsBefore].StartMs
		moment := Interval{Model: "m", StartMs: atMs, EndMs: atMs}
		moment.Add(GenerationTokens, 7)
		for _, rows := range [][]Interval{intervals[:rowsBefore], {moment}, intervals[rowsBefore:]} {
			must(t, appendTo(db, "a", Batch{Intervals: rows}))
		}
		wantGenerated(t, db, "a", sumGenerated(intervals)+7)
		must(t, editTarget(db, "a", dropping(atMs+2, math.MaxInt64)))
		wantGenerated(t, db, "a", sumGenerated(intervals[:rowsBefore])+7)
	}
}
