package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Writer holds the ledger's write lock until Unlock. Meanwhile no other process
// writes, but the file stays closed and readable between updates.
type Writer struct {
	db   DB
	lock *flock.Flock
	// fingerprint is that of the file as this writer found or left it.
	fingerprint uint64
	// draftOf is the ledger that errors name while this writer works on a copy of it.
	draftOf string
}

// Lock waits for the write lock, and creates the file and its folder if they are missing.
func (db DB) Lock(ctx context.Context) (*Writer, error) {
	if err := os.MkdirAll(filepath.Dir(db.Path), 0o700); err != nil {
		return nil, fileError("create the folder of", db.Path, err)
	}
	// Looking first leaves no lock file beside something that is not a ledger.
	if _, err := db.inspect(false); err != nil && !errors.Is(err, ErrNoDatabase) {
		return nil, err
	}
	w := &Writer{db: db, lock: db.sideLock(writerSuffix)}
	err := db.wait(ctx, anotherWriter, func() (bool, error) {
		locked, err := w.lock.TryLock()
		if err != nil {
			err = fmt.Errorf("its lock, %s: %w", w.lock.Path(), withoutPath(err))
		}
		return locked, err
	})
	if err == nil {
		err = w.begin()
	}
	if err != nil {
		w.Unlock()
		return nil, err
	}
	return w, nil
}

// begin clears up after a writer that was killed, and creates the file if it is missing.
func (w *Writer) begin() error {
	_ = os.Remove(w.draftPath())
	info, err := os.Stat(w.db.Path)
	if err == nil {
		_ = inheritOwner(w.lock.Path(), info) // this writer can go on without that
	} else if errors.Is(err, fs.ErrNotExist) {
		if err := w.db.build(w.draftPath(), func(*Tx) error { return nil }, placeNew); err != nil {
			return err
		}
	}
	pages, err := w.db.inspect(false)
	if err == nil {
		w.fingerprint = pages.Fingerprint
	}
	return err
}

// draftPath is where a writer builds a file that is to become the ledger.
func (w *Writer) draftPath() string {
	folder, name := filepath.Split(w.db.realPath())
	return folder + "." + name + draftSuffix
}

// Unlock releases the write lock.
func (w *Writer) Unlock() {
	_ = w.lock.Close() // closing the file releases the lock even if unlocking fails
}

// Update runs change in one transaction: all of it is stored, or none. ctx bounds only the wait for readers.
func (w *Writer) Update(ctx context.Context, change func(*Tx) error) error {
	f, err := w.db.open(ctx, true)
	if err != nil {
		return err
	}
	defer f.close()
	f.path = cmp.Or(w.draftOf, f.path)
	before, err := f.handle.Stat()
	if err != nil {
		return fileError("open", f.path, err)
	}
	var toSeal []string
	err = f.update(func(tx *Tx) error {
		// What was loaded from one file must not be saved into another.
		if f.pages.Fingerprint != w.fingerprint {
			return fmt.Errorf("%s was replaced meanwhile, so nothing was written to it; run again", f.path)
		}
		err := change(tx)
		toSeal = tx.toSeal
		return err
	})
	if err != nil {
		f.undoGrowth(before)
		return err
	}
	// Sealing only repacks what is stored, and is the one write that touches old
	// pages. If damage or a full disk stops it, a later update tries again.
	const sealsPerUpdate = 32
	for _, name := range toSeal[:min(len(toSeal), sealsPerUpdate)] {
		_ = f.update(func(tx *Tx) error { return tx.seal(name) })
	}
	if pages, err := inspectPages(f.path, f.handle); err == nil {
		w.fingerprint = pages.Fingerprint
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

// Rehearse is [DB.Edit] that stores nothing. It fails as that would if the change touches a closed month.
func (db DB) Rehearse(ctx context.Context, change func(*Tx) error) error {
	rollBack := errors.New("nothing is to be stored")
	err := db.Edit(ctx, func(tx *Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return cmp.Or(tx.checkClosedMonths(), rollBack)
	})
	if errors.Is(err, rollBack) {
		return nil
	}
	return err
}

func (db DB) lockExisting(ctx context.Context) (*Writer, error) {
	if _, err := db.inspect(false); err != nil {
		return nil, err
	}
	return db.Lock(ctx)
}
