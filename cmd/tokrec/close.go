package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

type closeCmd struct {
	Month       string   `arg:"" optional:"" help:"A month such as 2026-11. Default: last month."`
	MinCoverage *float64 `placeholder:"0.99" help:"The coverage that each target must have."`
	waiverFlags
	Force  bool   `xor:"action" help:"Close it in spite of every problem. The month's history says so."`
	Reopen bool   `xor:"action" help:"Open a closed month again, to correct it."`
	List   bool   `xor:"action" help:"Show the closed months with their totals, and each closing and reopening."`
	Format string `default:"table" enum:"table,json" help:"For --list: one of ${enum}."`
}

func (*closeCmd) Help() string {
	return `A closed month keeps its tokens, owners and costs, whatever happens to the config or the names. Tokens and hours that turn up later go to the first month that is open.

Examples:

  tokrec close
  tokrec close 2026-11 --waive rented --note "off at night"
  tokrec close --list
  tokrec close --reopen 2026-11 --note "a load test was billed"`
}

func (c *closeCmd) checkFlags() error {
	switch {
	case c.List && c.Month != "":
		return usagef("--list shows every closed month; leave out %s", c.Month)
	case c.Format != "table" && !c.List:
		return usagef("only --list has a format; add it, or leave out the format")
	case c.Reopen && c.Month == "":
		return usagef("name the month to reopen; `tokrec close --list` shows those that are closed")
	case len(c.Waive) > 0 && (c.List || c.Reopen):
		return usagef("--waive is for closing a month; leave it out")
	case len(c.Waive) > 0 && c.note() == "":
		return usagef(`--waive needs a reason for the month's history; add one like --note "off at night"`)
	}
	return checkMinCoverage(c.MinCoverage)
}

func (c *closeCmd) Run(a *app) error {
	if err := c.checkFlags(); err != nil {
		return err
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	ctx := context.Background()
	if c.List {
		return c.listMonths(ctx, w)
	}

	r := query.Request{Now: w.now(), Zone: w.config.ZoneOrSystem(), Billing: w.config.Billing}
	r.Since, r.Until, err = query.ParseMonth(cmp.Or(c.Month, "last"), r.Now.In(r.Zone))
	if err != nil {
		return usagef("%w", err)
	}
	name := r.MonthName()
	closed, err := query.ClosedMonths(ctx, w.db)
	isClosed := slices.ContainsFunc(closed, func(month query.ClosedMonth) bool { return month.Name == name })
	r, warnings := alignMonth(r, closed)
	switch {
	case c.Reopen && (isClosed || err != nil): // reopening is also the way out of a bill that cannot be read
		return c.reopenMonth(ctx, w, r)
	case err != nil:
		return err
	case c.Reopen:
		return usagef("%s is not closed; `tokrec close --list` shows the months that are", name)
	case isClosed:
		w.printf("%s is closed already. To change it, run `tokrec close --reopen %[1]s`.", name)
		return nil
	case r.Until.After(r.Now):
		return usagef("%s has not ended yet; close it from %s on", name, r.Until.Format(time.DateOnly))
	case r.Zone == time.Local:
		return usagef(`the system's time zone has no name that %s could keep; put one at the top of the config, like timezone = "Europe/Berlin"`, name)
	}
	for _, warning := range warnings {
		w.warn("%s", warning)
	}
	return c.closeMonth(ctx, w, r)
}

func (c *closeCmd) closeMonth(ctx context.Context, w *workspace, r query.Request) error {
	strictness, err := c.strictness(ctx, w, c.MinCoverage)
	if err != nil {
		return err
	}
	// Mistakes in the config's entries are told only while a month still uses them.
	r.By = []query.Dimension{query.Owner, query.Target, query.Model}
	open, err := query.Usage(ctx, w.db, r)
	if err != nil {
		return err
	}

	// The check runs under the writers' lock, so that it holds for what is closed.
	var verdict query.Verdict
	var total *query.UsageRow
	err = w.db.Edit(ctx, func(tx *store.Tx) (err error) {
		verdict, err = query.CheckClosing(ctx, tx, r, strictness)
		if err != nil {
			return err
		}
		if len(verdict.Stopping) > 0 && !c.Force {
			return checkFailedf("%s was not closed: %s", r.MonthName(), describeStop(verdict.Stopping))
		}
		if err := recorder.MakeFinal(tx, r.Until); err != nil {
			return err
		}
		if err := query.CloseMonth(ctx, tx, r, verdict, c.note()); err != nil {
			return err
		}
		total, err = query.MonthTotal(ctx, tx, r)
		return err
	})
	if err != nil {
		return err
	}

	w.warnOfVerdict(verdict, slices.Concat(open.Warnings, open.BillWarnings()))
	show.ClosedMonth(w.stdout, r.MonthName(), total)
	return nil
}

func (c *closeCmd) listMonths(ctx context.Context, w *workspace) error {
	months, err := query.MonthHistories(ctx, w.db, w.now())
	switch {
	case err != nil:
		return err
	case c.Format == "json":
		return show.MonthsJSON(w.stdout, months, w.config.ZoneOrSystem())
	}
	return show.Months(w.stdout, months, w.config.ZoneOrSystem(), w.style())
}

// reopenMonth also warns if the bill changes by that alone, since whoever reopens
// a month for one correction does not expect the config to bring others.
func (c *closeCmd) reopenMonth(ctx context.Context, w *workspace, r query.Request) error {
	var moves []query.Move
	err := w.db.Edit(ctx, func(tx *store.Tx) (err error) {
		moves, err = query.ReopenMonth(ctx, tx, r, c.note())
		return err
	})
	if err != nil {
		return err
	}
	w.printf("Reopened %s. It follows the config's prices and owners again, until `tokrec close %[1]s`.", r.MonthName())
	for _, move := range moves {
		w.warn("reopening has changed the bill: %s", move)
	}
	return nil
}
