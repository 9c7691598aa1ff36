package store

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/tokrec/tokrec/internal/atomicfile"
)

// UpdateCopy gives change a copy of the ledger to update any number of times,
// and then puts the copy in the ledger's place: all of it is stored, or none. It is
// for changes that are too large for [Writer.Update], which holds them in
// memory. Readers see the ledger as it was until the end.
func (w *Writer) UpdateCopy(ctx context.Context, change func(draft *Writer) error) error {
	draft := &Writer{db: DB{Path: w.draftPath(), Scratch: true}, fingerprint: w.fingerprint, draftOf: w.db.Path}
	defer os.Remove(draft.db.Path)
	if err := copyFile(w.db.Path, draft.db.Path); err != nil {
		return fileError("write", w.db.Path, err)
	}
	if err := change(draft); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := replaceWithDraft(draft.db.Path, w.db.realPath()); err != nil {
		return fileError("write", w.db.Path, err)
	}
	w.fingerprint = draft.fingerprint
	return nil
}

// copyFile makes a new file with the content, owner and permissions of another.
func copyFile(fromPath, toPath string) error {
	from, err := os.Open(fromPath)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := os.OpenFile(toPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, inheritAccess(toPath, info), to.Close())
}

// replaceWithDraft syncs a file that was written without syncs, and renames it.
func replaceWithDraft(draftPath, finalPath string) error {
	draft, err := os.OpenFile(draftPath, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draftPath, finalPath); err != nil {
		return err
	}
	atomicfile.SyncFolderOf(finalPath)
	return nil
}
