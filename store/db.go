package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/atomicfile"
)

// DB names a ledger's file. It holds nothing open, so there is nothing to close.
type DB struct {
	Path string
	// LockWait bounds each wait for another process; 0 means 30 seconds.
	LockWait time.Duration
	// Scratch skips the syncs that make a write survive a power cut.
	Scratch bool
}

// View runs read on a consistent snapshot of the ledger. It never creates the
// file. Once ctx is cancelled, the transaction's reads fail with ctx's error.
func (db DB) View(ctx context.Context, read func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f, err := db.open(ctx, false)
	if err != nil {
		return err
	}
	defer f.close()
	return f.view(read)
}

// realPath follows symbolic links, so that every name of a file shares its locks.
func (db DB) realPath() string {
	path, _ := atomicfile.FollowLinks(db.Path) // a loop of links fails when it is opened
	return cmp.Or(path, db.Path)
}

func (db DB) errMissing() error {
	return fmt.Errorf("%w at %s; start one with `tokrec setup`, or try `tokrec demo`",
		ErrNoDatabase, db.Path)
}
