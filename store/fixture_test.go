package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/codec"
)

const (
	tickMs = int64(5 * time.Minute / time.Millisecond)
	dayMs  = 288 * tickMs
	// epochMs is 2026-01-01, and importEpochMs 2020-01-01.
	epochMs       = int64(1767225600000)
	importEpochMs = int64(1577836800000)
)

var background = context.Background()

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, values ...any)
}

func must(t failer, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

// newDB returns an empty ledger that must be sound when the test ends.
func newDB(t *testing.T) DB {
	db := createIn(t, t.TempDir())
	t.Cleanup(func() { must(t, checkInvariants(db)) })
	return db
}

func createIn(t failer, folder string) DB {
	db := DB{Path: filepath.Join(folder, "test.db"), Scratch: true}
	w, err := db.Lock(background)
	must(t, err)
	w.Unlock()
	return db
}

func sibling(db DB, name string) DB {
	return DB{Path: filepath.Join(filepath.Dir(db.Path), name), Scratch: true}
}

func readFile(t failer, db DB) []byte {
	raw, err := os.ReadFile(db.Path)
	must(t, err)
	return raw
}

// checkInvariants checks more than Check does: bbolt's own check
// passes, no key is left over, and each series' counts of open blocks are right.
func checkInvariants(db DB) error {
	findings, err := db.Check(background)
	if err != nil || len(findings.Damage) > 0 {
		return fmt.Errorf("check: %w", errors.Join(err, errors.New(fmt.Sprint(findings.Damage))))
	}
	return db.View(background, func(tx *Tx) (err error) {
		for fault := range tx.bolt.Check() {
			err = errors.Join(err, fault)
		}
		buckets, keys := 1, 1
		if tx.bolt.Bucket([]byte(monthBucket)) != nil {
			buckets++
		}
		for _, name := range tx.catalog.Targets {
			t, targetErr := tx.Target(name)
			keys++
			if targetErr != nil {
				return targetErr
			}
			for _, s := range t.series {
				blocks, rows, size := openBlocks(tx.ledger, &s)
				if rows != s.OpenRows || size != s.OpenBytes {
					err = errors.Join(err, fmt.Errorf("%+v has %d open rows in %d bytes", s, rows, size))
				}
				keys += blocks
				if s.SealedKeyMs != 0 {
					buckets++
				}
			}
		}
		if buckets != countKeys(tx.bolt.Cursor()) || keys != countKeys(tx.ledger.Cursor()) {
			err = errors.Join(err, errors.New("a bucket or key belongs to no target"))
		}
		return err
	})
}

func openBlocks(ledger *bbolt.Bucket, s *series) (blocks, rows, size int) {
	cursor := ledger.Cursor()
	for key, value := cursor.Seek(s.prefix()); bytes.HasPrefix(key, s.prefix()); key, value = cursor.Next() {
		var block codec.Block
		if payload, err := codec.Unwrap(key, value); err == nil && block.Parse(payload) == nil {
			blocks++
			rows += block.Rows
			size += len(payload)
		}
	}
	return blocks, rows, size
}

func countKeys(cursor *bbolt.Cursor) (count int) {
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		count++
	}
	return count
}

// editTarget changes one target in one transaction.
func editTarget(db DB, name string, change func(*Tx, *Target) error) error {
	return db.Edit(background, func(tx *Tx) error {
		t, err := tx.Target(name)
		if err != nil {
			return err
		}
		return change(tx, t)
	})
}

// appendTo saves a batch, and keeps the span as a recorder would.
func appendTo(db DB, name string, batch Batch) error {
	return editTarget(db, name, func(tx *Tx, t *Target) error { return saveWithSpan(tx, t, batch) })
}

func saveWithSpan(tx *Tx, t *Target, batch Batch) error {
	span := &t.Live
	if batch.Imported {
		span = &t.Imported
	}
	for _, i := range batch.Intervals {
		*span = span.join(Span{i.StartMs, i.EndMs, i.StartMs, i.EndMs})
	}
	t.Recorder = fmt.Appendf(nil, "state at %d", t.Live.LastReadingMs)
	return tx.Save(t, batch)
}

// ticksFrom returns five-minute intervals with random counts.
func ticksFrom(startMs int64, count int) []Interval {
	random := rand.New(rand.NewPCG(uint64(startMs), 0))
	intervals := make([]Interval, count)
	for n := range intervals {
		i := &intervals[n]
		i.Model = "m"
		i.StartMs = startMs + int64(n)*tickMs
		i.EndMs = i.StartMs + tickMs
		i.Add(UncachedTokens, random.Int64N(1_000_000))
		i.Add(GenerationTokens, 1+random.Int64N(100_000))
	}
	return intervals
}

func sumGenerated(intervals []Interval) (sum int64) {
	for _, i := range intervals {
		sum += i.Values[GenerationTokens]
	}
	return sum
}

// generatedAfter sums the intervals that end after a time.
func generatedAfter(db DB, name string, sinceMs int64) (sum int64, err error) {
	err = db.View(background, func(tx *Tx) error {
		t, err := tx.Target(name)
		if err != nil {
			return err
		}
		return tx.Scan(t, Scan{CutsMs: []int64{sinceMs + 1, math.MaxInt64}, Fields: Fields(GenerationTokens)}, func(i *Interval) {
			sum += i.Values[GenerationTokens]
		})
	})
	return sum, err
}

func wantGenerated(t failer, db DB, name string, want int64) {
	t.Helper()
	if got, err := generatedAfter(db, name, 0); err != nil || got != want {
		t.Fatalf("%s generated %d (%v), want %d", name, got, err, want)
	}
}

func loadTarget(t failer, db DB, name string) (target *Target, events []Event) {
	must(t, db.View(background, func(tx *Tx) (err error) {
		target, err = tx.Target(name)
		if err == nil {
			events, err = tx.AppendEvents(nil, target, 0, math.MaxInt64)
		}
		return err
	}))
	return target, events
}
