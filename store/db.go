package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// DB names a ledger's file. It holds nothing open, so there is nothing to close.
type DB struct {
	Path string
	// LockWait bounds each wait for another process; 0 means 30 seconds.
	LockWait time.Duration
	// Scratch skips the syncs that make a write survive a power cut.
	Scratch bool
}

// View runs read on a consistent picture of the ledger. It never creates the file.
func (db DB) View(ctx context.Context, read func(*Tx) error) error {
	f, err := db.open(ctx, false)
	if err != nil {
		return err
	}
	defer f.close()
	return f.view(read)
}

// Writer is the right to change a ledger. While it is held no other process
// writes, but the file stays closed and readable between updates.
type Writer struct {
	db   DB
	lock *flock.Flock
}

// Lock waits for the right to write, and creates the file and its folder if they are missing.
func (db DB) Lock(ctx context.Context) (*Writer, error) {
	if err := os.MkdirAll(filepath.Dir(db.Path), 0o700); err != nil {
		return nil, fileError("create the folder of", db.Path, err)
	}
	// Looking first leaves no lock file beside something that is not a ledger.
	if err := db.inspect(); err != nil && !errors.Is(err, ErrNoDatabase) {
		return nil, err
	}
	w := &Writer{db, db.sideLock(writerSuffix)}
	err := db.wait(ctx, anotherWriter, w.lock.TryLock)
	if err != nil {
		return nil, err
	}
	if _, err = os.Stat(db.Path); errors.Is(err, fs.ErrNotExist) {
		err = db.create(nil)
	}
	if err != nil {
		w.Unlock()
		return nil, err
	}
	return w, nil
}

// Unlock lets the next writer in.
func (w *Writer) Unlock() {
	_ = w.lock.Close() // closing the file releases the lock even if unlocking fails
}

// Update runs change in one transaction: all of it lands, or none.
func (w *Writer) Update(ctx context.Context, change func(*Tx) error) error {
	f, err := w.db.open(ctx, true)
	if err != nil {
		return err
	}
	defer f.close()
	var ripe []string
	err = f.update(func(tx *Tx) error {
		err := change(tx)
		ripe = tx.ripe
		return err
	})
	if err != nil {
		return err
	}
	// Sealing only repacks what has landed, and is the one write that touches old
	// pages. If damage or a full disk stops it, a later update tries again.
	const sealsPerUpdate = 32
	for _, name := range ripe[:min(len(ripe), sealsPerUpdate)] {
		_ = f.update(func(tx *Tx) error { return tx.seal(name) })
	}
	return nil
}

// Edit locks a ledger that exists, runs change in one transaction, and unlocks it.
func (db DB) Edit(ctx context.Context, change func(*Tx) error) error {
	w, err := db.lockExisting(ctx)
	if err != nil {
		return err
	}
	defer w.Unlock()
	return w.Update(ctx, change)
}

func (db DB) lockExisting(ctx context.Context) (*Writer, error) {
	if err := db.inspect(); err != nil {
		return nil, err
	}
	return db.Lock(ctx)
}

// realPath follows symbolic links, so that every name of a file shares its locks.
func (db DB) realPath() string {
	path := db.Path
	for range 8 {
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			// Join would clean away a ".." that follows a linked folder.
			next = filepath.Dir(path) + string(filepath.Separator) + next
		}
		path = next
	}
	return path
}

func (db DB) errMissing() error {
	return fmt.Errorf("%w at %s; start one with `tokrec record :8000` (your server's address), or try `tokrec demo`",
		ErrNoDatabase, db.Path)
}
