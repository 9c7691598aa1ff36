package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func storedTarget(tx *store.Tx, name string) (*store.Target, error) {
	if !tx.Has(name) {
		return nil, fmt.Errorf("the database has no target %q; `tokrec status` lists those it has", name)
	}
	return tx.Target(name)
}

// editTarget changes one target, in one transaction.
func editTarget(ctx context.Context, db store.DB, name string, change func(*store.Tx, *store.Target) error) error {
	return db.Edit(ctx, func(tx *store.Tx) error {
		t, err := storedTarget(tx, name)
		if err != nil {
			return err
		}
		return change(tx, t)
	})
}

// compactAfterEdit only warns of a failure, because the edit has landed.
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
		if err == nil && len(names) == 0 {
			a.printf("Nothing is stamped in the future.")
		} else if err == nil {
			a.printf("Folded the future stamps of %s into the present.", strings.Join(names, ", "))
		}
		return err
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
	} else if c.Old == c.New {
		return usagef("%s is its name already; give another as the second argument", c.New)
	}
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		var joined bool
		c.Old = storedName(db, c.Old)
		err := editTarget(ctx, db, c.Old, func(tx *store.Tx, t *store.Target) error {
			joined = tx.Has(c.New)
			return tx.Rename(t, c.New)
		})
		if err != nil {
			return err
		}
		// Each block names its target for a salvage, and a compaction writes them anew.
		a.compactAfterEdit(ctx, db)
		done := "Renamed"
		if joined {
			done = "Joined"
		}
		a.printf("%s %s to %s. If the config or the schedule has the old name, change it there too.", done, c.Old, c.New)
		return nil
	})
}

type dbRetireCmd struct {
	Name string `arg:"" help:"The target."`
}

func (*dbRetireCmd) Help() string {
	return "Its rows become final and no more are added. Recording it again undoes that.\n\n" + example("tokrec db retire old-server")
}

func (c *dbRetireCmd) Run(a *app) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		c.Name = storedName(db, c.Name)
		err := recorder.Recorder{DB: db}.Retire(ctx, c.Name)
		if err == nil {
			a.printf("Retired %s. Take it out of the config and the schedule, or the next tick undoes this.", c.Name)
		}
		return err
	})
}

type dbForgetCmd struct {
	Target []string `sep:"none" placeholder:"NAME" help:"Only this target; repeatable."`
	// A pointer, so that --before "$UNSET" is an error and not the whole history.
	Before *string `placeholder:"TIME" help:"Only what ended before this time."`
	Yes    bool    `help:"Really delete; this cannot be undone."`
}

func (*dbForgetCmd) Help() string {
	return "Without --yes it only says what it would delete.\n\n" +
		example("tokrec db forget --target localhost:8001 --yes\n  tokrec db forget --before 2025-01-01 --yes")
}

func (c *dbForgetCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	if len(c.Target) == 0 && c.Before == nil {
		return usagef("say what to forget, with --target, --before or both")
	}
	c.Target = slices.Compact(slices.Sorted(slices.Values(storedNames(w.db, c.Target))))
	whose := cmp.Or(strings.Join(c.Target, ", "), "every target")
	what, forget := "the whole history of "+whose, (*store.Tx).Delete
	if c.Before != nil {
		before, err := query.ParseTime(*c.Before, w.now().In(w.config.ZoneOrSystem()))
		if err != nil {
			return usagef("--before: %w", err)
		}
		what = "the history of " + whose + " before " + before.Format(time.RFC3339)
		forget = func(tx *store.Tx, t *store.Target) error { return tx.Forget(t, before.UnixMilli()) }
	}
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		if !c.Yes {
			return cmp.Or(db.View(ctx, c.eachTarget(func(*store.Tx, *store.Target) error { return nil })),
				usagef("this would delete %s for good; add --yes, perhaps after `tokrec db backup FILE`", what))
		}
		if err := db.Edit(ctx, c.eachTarget(forget)); err != nil {
			return err
		}
		a.compactAfterEdit(ctx, db)
		a.printf("Deleted %s. The file is now %s.", what, fileSize(db.Path))
		return nil
	})
}

func (c *dbForgetCmd) eachTarget(do func(*store.Tx, *store.Target) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		names := c.Target
		if len(names) == 0 {
			names = tx.Names()
		}
		for _, name := range names {
			t, err := storedTarget(tx, name)
			if err == nil {
				err = do(tx, t)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}
