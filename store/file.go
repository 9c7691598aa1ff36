package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/tokrec/tokrec/store/internal/boltfile"
)

// file is the ledger while bbolt has it open.
type file struct {
	path string
	bolt *bbolt.DB
	// handle is bbolt's own, and pages its structure as of the present transaction.
	handle *os.File
	pages  *boltfile.File
}

// inspect checks, without a lock, that bbolt can safely be given the file.
func (db DB) inspect() error {
	info, err := os.Stat(db.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return db.errMissing()
	case err != nil:
		return fileError("open", db.Path, err)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file; give --db the name of a file", db.Path)
	case info.Size() == 0:
		return fmt.Errorf("%s is empty, so not a tokrec database; restore a backup, or delete it to start afresh", db.Path)
	}
	handle, err := os.Open(db.Path)
	if err != nil {
		return fileError("open", db.Path, err)
	}
	defer handle.Close()
	if _, err = inspectPages(db.Path, handle); err != nil {
		time.Sleep(10 * time.Millisecond) // a writer may have been half-way through a header page
		_, err = inspectPages(db.Path, handle)
	}
	return err
}

func inspectPages(path string, handle *os.File) (*boltfile.File, error) {
	pages, err := boltfile.Inspect(handle)
	switch {
	case errors.Is(err, boltfile.ErrForeign):
		return nil, errForeign(path)
	case err != nil:
		return nil, &Damage{Path: path, Cause: err.Error()}
	}
	return pages, nil
}

func (db DB) open(ctx context.Context, writable bool) (*file, error) {
	if err := db.inspect(); err != nil {
		return nil, err
	}
	f := &file{path: db.Path}
	options := db.boltOptions()
	options.ReadOnly = !writable
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		f.handle, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
		return f.handle, err
	}

	holder := "a tokrec that is writing to it"
	if writable {
		holder = "a long query, or one that was suspended"
		// No other writer runs, so the free list holds still.
		if err := db.checkFreelist(); err != nil {
			return nil, err
		}
	}
	gate := db.sideLock(gateSuffix)
	defer gate.Close()
	err := db.wait(ctx, holder, func() (_ bool, err error) {
		if !writable && !db.gateIsOpen() {
			return false, nil
		}
		f.bolt, err = bbolt.Open(db.Path, 0o600, options)
		if !errors.Is(err, bolterrors.ErrTimeout) {
			return true, err
		}
		if writable {
			_, _ = gate.TryLock() // without the gate the wait is only less fair
		}
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	f.bolt.AllocSize = growthBytes
	return f, nil
}

// growthBytes replaces bbolt's habit of doubling the file.
const growthBytes = 4 * boltfile.PageSize

func (db DB) boltOptions() *bbolt.Options {
	return &bbolt.Options{
		Timeout:      time.Nanosecond, // one try: the waiting is done here
		PageSize:     boltfile.PageSize,
		NoSync:       db.Scratch,
		NoStatistics: true,
	}
}

func (db DB) checkFreelist() error {
	handle, err := os.Open(db.Path)
	if err != nil {
		return fileError("open", db.Path, err)
	}
	defer handle.Close()
	pages, err := inspectPages(db.Path, handle)
	if err != nil {
		return err
	}
	if err := pages.CheckFreelist(); err != nil {
		return &Damage{Path: db.Path, Cause: err.Error()}
	}
	return nil
}

func (f *file) close() {
	_ = f.bolt.Close() // every commit has been synced by now
}

func (f *file) view(read func(*Tx) error) error {
	return f.transact(f.bolt.View, read)
}

func (f *file) update(change func(*Tx) error) error {
	return f.transact(f.bolt.Update, func(tx *Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return tx.saveCatalog()
	})
}

func (f *file) transact(run func(func(*bbolt.Tx) error) error, work func(*Tx) error) (err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, &Damage{Path: f.path})
	if !f.isNew() {
		if f.pages, err = inspectPages(f.path, f.handle); err != nil {
			return err
		}
	}
	var workErr error
	err = run(func(bolt *bbolt.Tx) error {
		tx := &Tx{file: f, bolt: bolt}
		if workErr = tx.begin(); workErr == nil {
			workErr = work(tx)
		}
		return workErr
	})
	if err != nil && workErr == nil {
		return fileError("write", f.path, err)
	}
	return err
}

// catchFault is deferred around bbolt, which panics or faults on a damaged
// page. It turns that into the given damage.
func catchFault(panickedOnFault bool, err *error, damage *Damage) {
	debug.SetPanicOnFault(panickedOnFault)
	if cause := recover(); cause != nil {
		damage.Cause = fmt.Sprintf("a page is unreadable: %v", cause)
		*err = damage
	}
}
