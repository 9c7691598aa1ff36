package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// editTarget changes one target, in one transaction.
func editTarget(ctx context.Context, db store.DB, name string, change func(*store.Tx, *store.Target) error) error {
	return db.Edit(ctx, eachTarget([]string{name}, change))
}

// compactAfterEdit removes the old bytes from the file. It only warns of a failure, because the edit is stored.
func (a *app) compactAfterEdit(ctx context.Context, db store.DB) {
	if err := db.Compact(ctx); err != nil {
		a.warn("the change is made, but the file still holds the old bytes until `tokrec db compact` succeeds: %v", err)
	}
}

type dbRewindCmd struct{}

func (*dbRewindCmd) Help() string {
	return "Run it once the clock is right again. Totals stay as they are.\n\n" + example("tokrec db rewind")
}

func (*dbRewindCmd) Run(a *app) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		names, err := recorder.Recorder{DB: db, Now: a.now}.Rewind(ctx)
		switch {
		case err != nil:
			return err
		case len(names) == 0:
			a.printf("No timestamp is in the future.")
		default:
			a.printf("Moved the future readings of %s back to the present.", strings.Join(names, ", "))
		}
		return nil
	})
}

type dbRenameCmd struct {
	Old string `arg:"" help:"The present name."`
	New string `arg:"" help:"The new one."`
}

func (*dbRenameCmd) Help() string {
	return "If NEW holds only imported history from before OLD's, or the reverse, the two become one.\n\n" +
		example("tokrec db rename localhost:8000 brain")
}

func (c *dbRenameCmd) Run(a *app) error {
	if err := endpoint.CheckName(c.New); err != nil {
		return usagef("%w", err)
	}
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		oldName, err := targets.Existing(ctx, db, c.Old)
		if err != nil {
			return err
		}
		if oldName == c.New {
			return usagef("%s is its name already; give another as the second argument", c.New)
		}
		verb := "Renamed"
		err = editTarget(ctx, db, oldName, func(tx *store.Tx, t *store.Target) error {
			if tx.Has(c.New) {
				verb = "Joined"
			}
			return tx.Rename(t, c.New)
		})
		if err != nil {
			return err
		}
		// Each block names its target for a salvage, and a compaction writes them anew.
		a.compactAfterEdit(ctx, db)
		a.printf("%s %s to %s. If the config or the schedule has the old name, change it there too.", verb, oldName, c.New)
		return nil
	})
}

type dbRetireCmd struct {
	Names []string `arg:"" name:"name" help:"The targets; * matches any text."`
}

func (*dbRetireCmd) Help() string {
	return "A retired target's rows are final, and it gets no more until it is recorded again.\n\n" +
		example("tokrec db retire old-server\n  tokrec db retire attic 'pod-*'")
}

func (c *dbRetireCmd) Run(a *app) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		names, err := targets.Matching(ctx, db, c.Names)
		if err != nil {
			return err
		}
		for i, name := range names {
			err := recorder.Recorder{DB: db, Now: a.now}.Retire(ctx, name)
			if err != nil && i > 0 {
				return fmt.Errorf("only %s could be retired: %w", strings.Join(names[:i], ", "), err)
			}
			if err != nil {
				return err
			}
		}
		pronoun := "it"
		if len(names) > 1 {
			pronoun = "them"
		}
		a.printf("Retired %s. Take %s out of the config and the schedule, or the next tick records %[2]s again.", strings.Join(names, ", "), pronoun)
		return nil
	})
}

// dryRunError words a closed month's refusal for a command that lacked --yes.
func dryRunError(err error) error {
	if errors.Is(err, store.ErrClosedMonth) {
		return usagef("--yes would be refused, because %w", err)
	}
	return err
}

// eachTarget returns a transaction that calls do for the named targets, or with no names for all.
func eachTarget(names []string, do func(*store.Tx, *store.Target) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		if len(names) == 0 {
			names = tx.Names()
		}
		for _, name := range names {
			if !tx.Has(name) {
				return targets.NotFound(name, tx.Names())
			}
			t, err := tx.Target(name)
			if err != nil {
				return err
			}
			if err := do(tx, t); err != nil {
				return err
			}
		}
		return nil
	}
}
