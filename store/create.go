package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/internal/atomicfile"
)

// draftSuffix ends the hidden name of a file that is still being built.
const draftSuffix = ".tokrec-draft"

// createCopy makes a new ledger at db.Path, whole or not at all, and never replaces a file.
func (db DB) createCopy(fill func(*Tx) error) error {
	if _, err := os.Stat(db.Path); err == nil {
		return fmt.Errorf("%s exists already; choose a new name, or remove that file first", db.Path)
	}
	folder, _ := filepath.Split(db.realPath())
	removeAbandonedDrafts(folder)
	return db.build(folder+"."+rand.Text()[:12]+draftSuffix, fill, placeNew)
}

// removeAbandonedDrafts clears up after copies that were killed. No lock says
// whose a draft is, but none takes nearly an hour.
func removeAbandonedDrafts(folder string) {
	entries, _ := os.ReadDir(folder + ".")
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasPrefix(name, ".") || !strings.HasSuffix(name, draftSuffix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(folder + name)
		}
	}
}

// placeNew gives a draft its final name, and fails if that is taken.
func placeNew(draft, final string) error {
	err := os.Link(draft, final)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return os.Rename(draft, final) // some file systems have no links
	}
	return err
}

// build fills a new ledger under the name draft and hands it to place.
func (db DB) build(draft string, fill func(*Tx) error, place func(draft, final string) error) error {
	options := db.boltOptions()
	options.OpenFile = func(name string, flag int, mode os.FileMode) (*os.File, error) {
		return os.OpenFile(name, flag|os.O_EXCL, mode)
	}
	defer os.Remove(draft)
	bolt, err := bbolt.Open(draft, 0o600, options)
	if err != nil {
		return fileError("create", db.Path, err)
	}
	bolt.AllocSize = growthBytes
	f := &file{path: db.Path, bolt: bolt}
	err = f.update(fill)
	f.close()
	if err != nil {
		return err
	}
	if err := place(draft, db.realPath()); err != nil {
		return fileError("create", db.Path, err)
	}
	atomicfile.SyncFolderOf(draft)
	return nil
}

// inheritAccess gives a new file the owner and permissions of the one that it is to replace.
func inheritAccess(path string, old fs.FileInfo) error {
	if err := inheritOwner(path, old); err != nil {
		return err
	}
	return os.Chmod(path, old.Mode().Perm())
}

// isNew reports whether the file is still being built, and so needs no checks.
func (f *file) isNew() bool { return f.handle == nil }
