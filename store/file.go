package store

import (
	"cmp"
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
	// ctx stops a reader. A writer finishes what it has begun, so it has none.
	ctx  context.Context
	path string
	bolt *bbolt.DB
	// handle is bbolt's own, and pages its structure as of the present transaction.
	handle *os.File
	pages  *boltfile.File
	// depth is how closely the next transaction checks that structure.
	depth boltfile.Depth
}

// inspect checks, without a lock, that bbolt can safely be given the file.
// Only a caller that keeps writers out can ask for the free list to be checked too.
func (db DB) inspect(toWrite bool) (*boltfile.File, error) {
	info, err := os.Stat(db.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, db.errMissing()
	case err != nil:
		return nil, fileError("open", db.Path, err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file; give --db the name of a file", db.Path)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty, so not a tokrec database; restore a backup, or delete it to start afresh", db.Path)
	}
	handle, err := os.Open(db.Path)
	if err != nil {
		return nil, fileError("open", db.Path, err)
	}
	defer handle.Close()
	pages, err := inspectPages(db.Path, handle)
	if err != nil {
		time.Sleep(10 * time.Millisecond) // a writer may have been half-way through a header page
		pages, err = inspectPages(db.Path, handle)
	}
	if err == nil && toWrite {
		if err := pages.CheckFreelist(); err != nil {
			return nil, &Damage{Path: db.Path, Cause: err.Error()}
		}
	}
	return pages, err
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

// open checks the file and waits until bbolt has locked it: shared, or exclusively if writable.
func (db DB) open(ctx context.Context, writable bool) (*file, error) {
	if _, err := db.inspect(writable); err != nil {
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
		f.depth = boltfile.Leaves
	} else {
		f.ctx = ctx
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

func (f *file) close() {
	_ = f.bolt.Close() // every commit has been synced by now
}

// undoGrowth undoes what a commit that failed has added to the file, so
// that an import that did not fit does not leave the disk full.
func (f *file) undoGrowth(before fs.FileInfo) {
	pages, err := boltfile.Inspect(f.handle)
	now, statErr := f.handle.Stat()
	if err == nil && statErr == nil && now.Size() > before.Size() && pages.Bytes() <= before.Size() {
		_ = f.handle.Truncate(before.Size()) // if not, later updates use the space
	}
}

func (f *file) view(read func(*Tx) error) error {
	return f.transact(f.bolt.View, read)
}

func (f *file) update(change func(*Tx) error) error {
	return f.transact(f.bolt.Update, func(tx *Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		if err := tx.checkClosedMonths(); err != nil {
			return err
		}
		return tx.saveCatalog()
	})
}

// transact runs work in one of bbolt's transactions, and explains its failures.
func (f *file) transact(run func(func(*bbolt.Tx) error) error, work func(*Tx) error) (err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, &Damage{Path: f.path})
	if !f.isNew() {
		f.pages, err = inspectPages(f.path, f.handle)
		if err != nil {
			return err
		}
	}
	var workErr error
	err = run(func(bolt *bbolt.Tx) error {
		tx := &Tx{ctx: cmp.Or(f.ctx, context.Background()), file: f, bolt: bolt}
		workErr = tx.begin()
		if workErr == nil {
			workErr = work(tx)
		}
		return workErr
	})
	if err != nil && workErr == nil {
		return fileError("write", f.path, err)
	}
	return err
}
