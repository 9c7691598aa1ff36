package store

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/codec"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func wantFiles(t *testing.T, db DB, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(db.Path))
	must(t, err)
	if !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Errorf("the folder holds %v, want %q", entries, want)
	}
}

func doNothing(*Tx) error { return nil }

func TestOnlyLockCreatesTheFile(t *testing.T) {
	db := DB{Path: filepath.Join(t.TempDir(), "test.db")}
	_, checkErr := db.Check(background)
	_, salvageErr := db.Salvage(background, db.Path+"2")
	for _, err := range []error{
		db.View(background, doNothing), db.Edit(background, doNothing), db.Compact(background),
		db.Backup(background, db.Path+"2"), checkErr, salvageErr,
	} {
		if !errors.Is(err, ErrNoDatabase) {
			t.Errorf("got %v", err)
		}
	}
	wantFiles(t, db)
	createIn(t, filepath.Dir(db.Path))
	wantFiles(t, db, "test.db", "test.db.lock")
	if info, err := os.Stat(db.Path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestOtherFilesAreRefusedUntouched(t *testing.T) {
	newer := func(db DB) {
		createIn(t, filepath.Dir(db.Path))
		tamper(t, db, func(tx *bbolt.Tx) error {
			e := codec.Envelope{Key: []byte(catalogKey), Serial: uint64(tx.ID()), Payload: []byte(`{"format":4,"targets":{}}`)}
			return tx.Bucket([]byte(ledgerBucket)).Put(e.Key, e.Encode())
		})
	}
	for message, create := range map[string]func(DB){
		"is empty":                 func(db DB) { must(t, os.WriteFile(db.Path, nil, 0o600)) },
		"is not a tokrec database": func(db DB) { must(t, os.WriteFile(db.Path, bytes.Repeat([]byte("text\n"), 9000), 0o600)) },
		"choose another file":      func(db DB) { tamper(t, db, func(*bbolt.Tx) error { return nil }) },
		"has format version 4":     newer,
	} {
		db := DB{Path: filepath.Join(t.TempDir(), "test.db"), Scratch: true}
		create(db)
		before := readFile(t, db)
		_, checkErr := db.Check(background)
		for _, err := range []error{db.View(background, doNothing), appendTo(db, "a", Batch{}), db.Compact(background), checkErr} {
			wantError(t, err, message)
		}
		if _, err := db.Salvage(background, db.Path+"2"); err == nil || !bytes.Equal(readFile(t, db), before) {
			t.Errorf("the file that %s was salvaged or changed", message)
		}
	}
}

func TestFailedUpdateLeavesNothing(t *testing.T) {
	db, intervals := newDB(t), ticksFrom(epochMs, 2)
	must(t, appendTo(db, "a", Batch{Intervals: intervals[:1]}))
	err := editTarget(db, "a", func(tx *Tx, target *Target) error {
		must(t, tx.Save(target, Batch{Intervals: intervals[1:]}))
		return tx.Save(target, Batch{Intervals: intervals[len(target.Name)+2:]})
	})
	// The panic is this test's own, which must not be blamed on the file.
	wantError(t, err, "a bug in github.com/tokrec/tokrec/store.TestFailedUpdateLeavesNothing")
	wantGenerated(t, db, "a", sumGenerated(intervals[:1]))
}

func TestWriterNoticesARestore(t *testing.T) {
	db := newDB(t)
	backup := sibling(db, "backup.db")
	must(t, db.Backup(background, backup.Path))
	must(t, appendTo(db, "a", Batch{Intervals: ticksFrom(epochMs, 2)}))

	w, err := db.Lock(background)
	must(t, err)
	defer w.Unlock()
	must(t, w.Update(background, doNothing))
	must(t, w.Update(background, doNothing))
	target, _ := loadTarget(t, db, "a")
	must(t, os.WriteFile(db.Path, readFile(t, backup), 0o600))
	wantError(t, w.Update(background, func(tx *Tx) error { return tx.Save(target, Batch{}) }), "was replaced meanwhile")
}

func TestAbandonedDraftsAreRemoved(t *testing.T) {
	db := newDB(t)
	for name, age := range map[string]time.Duration{".test.db" + draftSuffix: 0, ".OLD" + draftSuffix: 2 * time.Hour, ".NEW" + draftSuffix: 0, ".mine": 2 * time.Hour} {
		path := sibling(db, name).Path
		must(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-age))))
	}
	must(t, db.Edit(background, doNothing))
	must(t, db.Backup(background, sibling(db, "backup.db").Path))
	wantFiles(t, db, ".NEW"+draftSuffix, ".mine", "backup.db", "test.db", "test.db.lock")
}

func TestWaitsAreBounded(t *testing.T) {
	db := newDB(t)
	db.LockWait = 20 * time.Millisecond
	must(t, db.View(background, func(*Tx) error {
		wantError(t, db.Edit(background, doNothing), "probably by a long query")
		return db.View(background, doNothing)
	}))

	w, err := db.Lock(background)
	must(t, err)
	defer w.Unlock()
	must(t, db.View(background, doNothing))
	wantError(t, db.Edit(background, doNothing), "test.db is still locked after 20ms, probably by another tokrec")
	must(t, w.Update(background, func(*Tx) error {
		wantError(t, db.View(background, doNothing), "probably by a tokrec that is writing")
		return nil
	}))
	ctx, cancel := context.WithCancel(background)
	cancel()
	if err := (DB{Path: db.Path}).Edit(ctx, doNothing); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted wait gives %v", err)
	}
}

// Each reader stays until the next has come in or has been turned away, so without the gate there is always one.
func TestOverlappingReadersLetAWriterIn(t *testing.T) {
	db := newDB(t)
	impatient := DB{Path: db.Path, LockWait: time.Nanosecond}
	reader, err := impatient.open(background, false)
	must(t, err)
	// handOver lets a new reader in before the last one leaves.
	handOver := func() error {
		next, err := impatient.open(background, false)
		if err == nil {
			reader.close()
			reader = next
		}
		return err
	}
	must(t, handOver()) // readers do overlap while no writer waits

	written := make(chan error, 1)
	go func() { written <- db.Edit(background, doNothing) }()
	for err == nil && len(written) == 0 {
		time.Sleep(time.Millisecond)
		err = handOver()
	}
	wantError(t, err, "probably by a tokrec that is writing")
	if len(written) > 0 {
		t.Error("the writer did not wait for the last reader")
	}
	reader.close()
	must(t, <-written)
}

func TestAnImportFillsLongerBlocks(t *testing.T) {
	db := newDB(t)
	must(t, appendTo(db, "a", Batch{Imported: true, Intervals: ticksFrom(importEpochMs, 2*importedRows+5)}))
	target, _ := loadTarget(t, db, "a")

	var rows []int
	must(t, db.View(background, func(tx *Tx) error {
		return tx.walk("a", &target.series[0], 0, epochMs, func(block *codec.Block) error {
			rows = append(rows, block.Rows)
			return nil
		})
	}))
	if want := []int{importedRows, importedRows, 5}; !slices.Equal(rows, want) {
		t.Errorf("the blocks have %v rows, want %v", rows, want)
	}
}

func TestCancelledContextStopsAReader(t *testing.T) {
	db := newDB(t)
	must(t, appendTo(db, "a", Batch{Imported: true, Intervals: ticksFrom(importEpochMs, 3*sealedRows)}))
	target, _ := loadTarget(t, db, "a")
	ctx, cancel := context.WithCancel(background)
	defer cancel()

	visited := 0
	err := db.View(ctx, func(tx *Tx) error {
		return tx.ViewCommitted(func(tx *Tx) error {
			return tx.Scan(target, Scan{CutsMs: []int64{0, epochMs}, Singly: true}, func(*Interval) {
				visited++
				cancel()
			})
		})
	})
	if !errors.Is(err, context.Canceled) || visited > importedRows {
		t.Errorf("the scan visited %d intervals, and gave %v", visited, err)
	}
	if err := db.View(ctx, doNothing); !errors.Is(err, context.Canceled) {
		t.Errorf("a view gives %v", err)
	}
}

func TestFirstWriterRaisesTheFormat(t *testing.T) {
	db := newDB(t)
	tamper(t, db, func(tx *bbolt.Tx) error {
		e := codec.Envelope{Key: []byte(catalogKey), Serial: uint64(tx.ID()), Payload: []byte(`{"format":1,"targets":[]}`)}
		return tx.Bucket([]byte(ledgerBucket)).Put(e.Key, e.Encode())
	})
	wantFormat := func(want int) {
		t.Helper()
		must(t, db.View(background, func(tx *Tx) error {
			if tx.catalog.Format != want {
				t.Errorf("the format is %d, want %d", tx.catalog.Format, want)
			}
			return nil
		}))
	}
	wantError(t, db.Edit(background, func(*Tx) error { return errors.New("failed") }), "failed")
	wantFormat(1)
	must(t, db.Edit(background, doNothing))
	wantFormat(3)
}

func TestLinksToAFileShareItsLockAndSurviveCompaction(t *testing.T) {
	db := newDB(t)
	link := DB{Path: filepath.Join(t.TempDir(), "link.db"), LockWait: time.Millisecond}
	if err := os.Symlink(db.Path, link.Path); err != nil {
		t.Skip("no symbolic links here:", err)
	}
	must(t, link.Compact(background))
	must(t, db.Edit(background, func(*Tx) error {
		wantError(t, link.Edit(background, doNothing), "another tokrec")
		return nil
	}))
	if _, err := os.Readlink(link.Path); err != nil {
		t.Error(err)
	}
}

func TestAModelNameThatIsNotUTF8KeepsOneSeries(t *testing.T) {
	db := newDB(t)
	for _, i := range ticksFrom(epochMs, 3) {
		i.Model = "caf\xe9"
		must(t, appendTo(db, "a", Batch{Intervals: []Interval{i}}))
	}
	if target, _ := loadTarget(t, db, "a"); len(target.series) != 1 {
		t.Errorf("%+v", target.series)
	}
}
