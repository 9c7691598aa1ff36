package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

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
func (a *app) editTarget(name string, change func(*store.Tx, *store.Target) error) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		return db.Edit(ctx, func(tx *store.Tx) error {
			t, err := storedTarget(tx, name)
			if err != nil {
				return err
			}
			return change(tx, t)
		})
	})
}

type dbRewindCmd struct{}

func (*dbRewindCmd) Help() string {
	return "Run it once the clock is right again. Totals stay as they are.\n\n" + example("tokrec db rewind")
}

func (*dbRewindCmd) Run(a *app) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		names, err := recorder.Recorder{DB: db, Now: a.now}.Rewind(ctx)
		if err == nil && len(names) == 0 {
			a.say("Nothing is stamped in the future.")
		} else if err == nil {
			a.say("Folded the future stamps of %s into the present.", strings.Join(names, ", "))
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
	if err := recorder.CheckName(c.New); err != nil {
		return usagef("%w", err)
	}
	if err := a.editTarget(c.Old, func(tx *store.Tx, t *store.Target) error { return tx.Rename(t, c.New) }); err != nil {
		return err
	}
	a.say("Renamed %s to %s. If the config or the schedule has the old name, change it there too.", c.Old, c.New)
	return nil
}

type dbRetireCmd struct {
	Name string `arg:"" help:"The target."`
}

func (*dbRetireCmd) Help() string {
	return "Its rows become final and no more are added. Recording it again undoes that.\n\n" + example("tokrec db retire old-server")
}

func (c *dbRetireCmd) Run(a *app) error {
	err := a.editTarget(c.Name, func(tx *store.Tx, t *store.Target) error {
		t.Retired = true
		return tx.Save(t, store.Batch{})
	})
	if err == nil {
		a.say("Retired %s. Take it out of the config and the schedule, or the next tick undoes this.", c.Name)
	}
	return err
}

type dbForgetCmd struct {
	Target []string `sep:"none" placeholder:"NAME" help:"Only this target; repeatable."`
	Before string   `placeholder:"TIME" help:"Only what ended before this time."`
	Yes    bool     `help:"Really delete; this cannot be undone."`
}

func (*dbForgetCmd) Help() string {
	return example("tokrec db forget --target localhost:8001 --yes\n  tokrec db forget --before 2025-01-01 --yes")
}

func (c *dbForgetCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	if len(c.Target) == 0 && c.Before == "" {
		return usagef("say what to forget, with --target, --before or both")
	}
	what := "the whole history of " + cmp.Or(strings.Join(c.Target, ", "), "every target")
	var before time.Time
	if c.Before != "" {
		if before, err = query.ParseTime(c.Before, w.now().In(w.config.ZoneOrSystem())); err != nil {
			return usagef("--before: %w", err)
		}
		what = strings.Replace(what, "whole ", "", 1) + " before " + before.Format(time.RFC3339)
	}
	if !c.Yes {
		return usagef("this would delete %s for good; add --yes, perhaps after `tokrec db backup FILE`", what)
	}
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		if err := db.Edit(ctx, func(tx *store.Tx) error { return c.forget(tx, before) }); err != nil {
			return err
		}
		// Until it is compacted, the file still holds the old bytes in its free pages.
		if err := db.Compact(ctx); err != nil {
			w.warn("the space is not given back yet: %v", err)
		}
		w.say("Deleted %s. The file is now %s.", what, sizeOf(db.Path))
		return nil
	})
}

func (c *dbForgetCmd) forget(tx *store.Tx, before time.Time) error {
	names := c.Target
	if len(names) == 0 {
		names = tx.Names()
	}
	for _, name := range names {
		t, err := storedTarget(tx, name)
		if err == nil && c.Before == "" {
			err = tx.Delete(t)
		} else if err == nil {
			err = tx.Forget(t, before.UnixMilli())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
