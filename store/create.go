package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
)

// create makes a new ledger at db.Path, whole or not at all, and never replaces a file.
func (db DB) create(fill func(*Tx) error) error {
	if _, err := os.Stat(db.Path); err == nil {
		return fmt.Errorf("%s exists already; choose a new name, or remove that file first", db.Path)
	}
	return db.build(fill, func(temporary, final string) error {
		err := os.Link(temporary, final)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return os.Rename(temporary, final) // some file systems have no links
		}
		return err
	})
}

// build fills a new ledger under a temporary name and hands it to place.
func (db DB) build(fill func(*Tx) error, place func(temporary, final string) error) error {
	final := db.realPath()
	folder, name := filepath.Split(final)
	handle, err := os.CreateTemp(folder+".", "."+name+".new*")
	if err != nil {
		return fileError("create", db.Path, err)
	}
	handle.Close()
	defer os.Remove(handle.Name())

	bolt, err := bbolt.Open(handle.Name(), 0o600, db.boltOptions())
	if err != nil {
		return fileError("create", db.Path, err)
	}
	bolt.AllocSize = growthBytes
	f := &file{path: db.Path, bolt: bolt}
	err = f.update(func(tx *Tx) error {
		if fill == nil {
			return nil
		}
		return fill(tx)
	})
	f.close()
	if err != nil {
		return err
	}
	if err := place(handle.Name(), final); err != nil {
		return fileError("create", db.Path, err)
	}
	if dir, err := os.Open(folder + "."); err == nil {
		_ = dir.Sync() // not every system can sync a folder
		dir.Close()
	}
	return nil
}

// isNew reports whether the file is still being built, and so needs no checks.
func (f *file) isNew() bool { return f.handle == nil }
