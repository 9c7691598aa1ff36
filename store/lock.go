package store

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// Two empty files may stand beside the ledger.
const (
	// The writer's lock is held for a whole tick, network calls included.
	writerSuffix = ".lock"
	// The gate keeps new readers out while a writer waits for the present ones,
	// who could otherwise overlap for ever. It is made when first needed.
	gateSuffix = ".gate"
)

// Files returns the paths of the ledger and of the lock files that may stand beside it.
func (db DB) Files() []string {
	return []string{db.Path, db.realPath() + writerSuffix, db.realPath() + gateSuffix}
}

const anotherWriter = "another tokrec that is recording, importing or editing it"

func (db DB) sideLock(suffix string) *flock.Flock {
	return flock.New(db.realPath() + suffix)
}

// gateIsOpen reports whether a reader may open the file. If the gate is missing or unreadable, it may.
func (db DB) gateIsOpen() bool {
	gate := flock.New(db.realPath()+gateSuffix, flock.SetFlag(os.O_RDONLY))
	defer gate.Close()
	locked, err := gate.TryRLock()
	return locked || err != nil
}

// wait calls try until it succeeds or fails, for LockWait at most.
func (db DB) wait(ctx context.Context, likelyHolder string, try func() (bool, error)) error {
	const longestPause = 20 * time.Millisecond
	limit := cmp.Or(db.LockWait, 30*time.Second)
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		done, err := try()
		switch {
		case err != nil:
			return fileError("open", db.Path, err)
		case done:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%s is still locked after %s, probably by %s; try again when that has ended",
				db.Path, limit, likelyHolder)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
