package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

type dbForgetCmd struct {
	Target []string `sep:"none" placeholder:"NAME" help:"Only this target; repeatable."`
	// A pointer, so that --before "$UNSET" is an error and not the whole history.
	Before *string `placeholder:"TIME" help:"Only what ended before this time."`
	User   *string `placeholder:"NAME" help:"Only this user's weights; in a closed month, only the name."`
	Yes    bool    `help:"Really delete; this cannot be undone."`
}

func (*dbForgetCmd) Help() string {
	return "Without --yes it only says what it would delete.\n\n" +
		example("tokrec db forget --target localhost:8001 --yes\n  tokrec db forget --before 2025-01-01 --yes\n  tokrec db forget --user alice --yes")
}

func (c *dbForgetCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	if c.User != nil {
		return c.forgetUser(a)
	}
	if len(c.Target) == 0 && c.Before == nil {
		return usagef("say what to forget, with --target, --before or both, or with --user")
	}
	names, err := targets.Filter(context.Background(), w.db, c.Target)
	if err != nil {
		return err
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	whose := cmp.Or(strings.Join(names, ", "), "every target")
	what := "the whole history of " + whose
	forget := eachTarget(names, (*store.Tx).Delete)
	if c.Before != nil {
		before, err := w.parseTime("--before", *c.Before)
		if err != nil {
			return err
		}
		what = "the history of " + whose + " before " + before.Format(time.RFC3339)
		forget = forgetBefore(names, before.UnixMilli())
	}
	return c.delete(a, what, forget)
}

// forgetBefore returns a transaction that deletes what ended before a time, of the named targets or with no names of all.
func forgetBefore(names []string, beforeMs int64) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		if len(names) == 0 { // some weights belong to no target
			isOld := func(w *store.Weight) bool { return w.UntilMs <= beforeMs }
			if err := tx.DeleteWeights(timerange.Range{UntilMs: beforeMs}, isOld); err != nil {
				return err
			}
		}
		return eachTarget(names, func(tx *store.Tx, t *store.Target) error { return tx.Forget(t, beforeMs) })(tx)
	}
}

func (c *dbForgetCmd) forgetUser(a *app) error {
	if len(c.Target) > 0 || c.Before != nil {
		return usagef("--user forgets all of a user's weights; leave out --target and --before")
	}
	var replacement string
	err := c.delete(a, "the weights of "+plain.Text(*c.User), func(tx *store.Tx) (err error) {
		replacement, err = query.ForgetUser(tx, *c.User)
		return err
	})
	if err == nil && replacement != "" {
		a.printf("Closed months keep their bills, with the user %s.", replacement)
	}
	return err
}

// delete runs a transaction that deletes what a text names, or without --yes only tries it.
func (c *dbForgetCmd) delete(a *app, what string, forget func(*store.Tx) error) error {
	return a.withDatabase(func(ctx context.Context, db store.DB) error {
		if !c.Yes {
			if err := db.Rehearse(ctx, forget); err != nil {
				return dryRunError(err)
			}
			return usagef("this would delete %s for good; add --yes, perhaps after `tokrec db backup FILE`", what)
		}
		if err := db.Edit(ctx, forget); err != nil {
			return err
		}
		a.compactAfterEdit(ctx, db)
		a.printf("Deleted %s. The file is now %s.", what, fileSize(db.Path))
		return nil
	})
}
