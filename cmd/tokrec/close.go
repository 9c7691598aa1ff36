package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

type closeCmd struct {
	Month       string   `arg:"" optional:"" help:"A month such as 2026-11. Default: last month."`
	Force       bool     `xor:"action" help:"Close it even if export --strict does not hold."`
	MinCoverage *float64 `placeholder:"0.99" help:"The coverage that each target must have."`
	Reopen      bool     `xor:"action" help:"Open a closed month again, to correct it."`
	List        bool     `xor:"action" help:"Show the closed months, with their totals."`
}

func (*closeCmd) Help() string {
	return `A closed month keeps its tokens, owners and costs, whatever happens to the config or the names. Tokens that turn up later go to the first month that is open.

Examples:

  tokrec close
  tokrec close 2026-11 --force
  tokrec close --list
  tokrec close --reopen 2026-11`
}

func (c *closeCmd) Run(a *app) error {
	if err := checkMinCoverage(c.MinCoverage); err != nil {
		return err
	}
	switch {
	case c.List && c.Month != "":
		return usagef("--list shows every closed month; leave out %s", c.Month)
	case c.Reopen && c.Month == "":
		return usagef("name the month to reopen; `tokrec close --list` shows those that are closed")
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	ctx := context.Background()
	if c.List {
		return w.listClosedMonths(ctx)
	}

	r := query.Request{Now: w.now(), Zone: w.config.ZoneOrSystem(), Billing: w.config.Billing}
	r.Since, r.Until, err = query.ParseMonth(cmp.Or(c.Month, "last"), r.Now.In(r.Zone))
	if err != nil {
		return usagef("%w", err)
	}
	name := monthStart(r).Format(monthLayout)
	closed, err := query.ClosedMonths(ctx, w.db)
	isClosed := slices.ContainsFunc(closed, func(month query.ClosedMonth) bool { return month.Name == name })
	switch {
	case c.Reopen && (isClosed || err != nil): // reopening is also the way out of a bill that cannot be read
		aligned, _ := alignMonth(r, closed)
		return w.reopenMonth(ctx, name, aligned)
	case err != nil:
		return err
	case c.Reopen:
		return usagef("%s is not closed; `tokrec close --list` shows the months that are", name)
	case isClosed:
		w.printf("%s is closed already. To change it, run `tokrec close --reopen %[1]s`.", name)
		return nil
	}
	r, warnings := alignMonth(r, closed)
	if r.Until.After(r.Now) {
		return usagef("%s has not ended yet; close it from %s on", name, r.Until.Format(time.DateOnly))
	}
	for _, warning := range warnings {
		w.warn("%s", warning)
	}
	return c.closeMonth(ctx, w, r)
}

func (c *closeCmd) closeMonth(ctx context.Context, w *workspace, r query.Request) error {
	var month store.ClosedMonth
	err := w.db.View(ctx, func(tx *store.Tx) (err error) {
		month, _, err = query.PrepareClosing(ctx, tx, r, 0)
		return err
	})
	if err != nil {
		return err
	}
	// Mistakes in the config's entries are told only while a month still uses them.
	open, err := query.Usage(ctx, w.db, r)
	if err != nil {
		return err
	}

	// The check runs under the writers' lock, so that it holds for what is closed.
	var problems []string
	err = w.recorder().CloseMonth(ctx, month, func(tx *store.Tx) (err error) {
		var locked store.ClosedMonth
		var found []problem.Problem
		locked, found, err = query.PrepareClosing(ctx, tx, r, minCoverageOrDefault(c.MinCoverage))
		problems = problem.Lines(found)
		switch {
		case err != nil:
			return err
		case len(problems) > 0 && !c.Force:
			return checkFailedf("%s was not closed: %s\nTo close it as it is, add --force.", month.Name, listProblems(problems))
		case !bytes.Equal(locked.Bill, month.Bill):
			return errors.New("a tick changed the month's targets meanwhile, so nothing was closed; run this again")
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, warning := range slices.Concat(open.Warnings, open.BillWarnings()) {
		if !slices.Contains(problems, warning) {
			w.warn("%s", warning)
		}
	}
	for _, problem := range problems {
		w.warn("closed in spite of this: %s", problem)
	}

	total, err := w.monthTotal(ctx, r.Since, r.Until)
	if err != nil {
		return err
	}
	w.printf("Closed %s: %s prompt and %s generated tokens, cost %s.", month.Name, total.prompt, total.generated, total.cost)
	return nil
}

// reopenMonth also warns if the bill changes by that alone, since whoever reopens
// a month for one correction does not expect the config to bring others.
func (w *workspace) reopenMonth(ctx context.Context, name string, r query.Request) error {
	// A month that cannot be read must still reopen, and only goes without the warning.
	before, beforeErr := w.billByOwner(ctx, r)
	if err := w.db.Edit(ctx, func(tx *store.Tx) error { return tx.ReopenMonth(name) }); err != nil {
		return err
	}
	w.printf("Reopened %s. It follows the config's prices and owners again, until `tokrec close %[1]s`.", name)
	after, afterErr := w.billByOwner(ctx, r)
	if beforeErr == nil && afterErr == nil && before != after {
		w.warn("the config or the names have changed since %s was closed: its bill was %s, and is now %s", name, before, after)
	}
	return nil
}

// billByOwner lists the bills in a request's window: "298.00 EUR and 1,200 tokens for robotics, ...".
func (w *workspace) billByOwner(ctx context.Context, r query.Request) (string, error) {
	r.By = []query.Dimension{query.Owner}
	report, err := query.Usage(ctx, w.db, r)
	if err != nil {
		return "", err
	}
	var bills []string
	for _, row := range report.Rows {
		var amounts []string
		if row.Cost != nil {
			amounts = append(amounts, describeCost(&row))
		}
		if row.PromptTokens != nil && row.GenerationTokens != nil {
			amounts = append(amounts, plain.Count(*row.PromptTokens+*row.GenerationTokens, "token"))
		}
		bills = append(bills, cmp.Or(strings.Join(amounts, " and "), "unknown")+" for "+cmp.Or(row.Owner, "no owner"))
	}
	return strings.Join(bills, ", "), nil
}

func describeCost(row *query.UsageRow) string {
	if row.Cost == nil {
		return "unknown"
	}
	return plain.Grouped(row.Cost.StringFixed(2)) + " " + plain.Text(row.Currency)
}

// monthTotal is a closed month's figures as people read them.
type monthTotal struct{ prompt, generated, cost string }

func (w *workspace) monthTotal(ctx context.Context, since, until time.Time) (monthTotal, error) {
	const unknown = "unknown"
	total := monthTotal{unknown, unknown, unknown}
	report, err := query.Usage(ctx, w.db, query.Request{Since: since, Until: until, Now: w.now()})
	if err != nil {
		return total, err
	}
	if tokens := report.Total.PromptTokens; tokens != nil {
		total.prompt = plain.Int(*tokens)
	}
	if tokens := report.Total.GenerationTokens; tokens != nil {
		total.generated = plain.Int(*tokens)
	}
	total.cost = describeCost(report.Total)
	return total, nil
}

func (w *workspace) listClosedMonths(ctx context.Context) error {
	months, err := query.ClosedMonths(ctx, w.db)
	if err != nil {
		return err
	}
	if len(months) == 0 {
		w.printf("No month is closed. `tokrec close` closes last month.")
		return nil
	}
	columns := []table.Column{
		{Title: "Month", Key: true}, {Title: "Prompt\ntokens", Right: true}, {Title: "Generated\ntokens", Right: true},
		{Title: "Cost", Right: true}, {Title: "Time zone"}, {Title: "Closed on"},
	}
	for _, month := range months {
		total, err := w.monthTotal(ctx, month.Since, month.Until)
		if err != nil {
			return err
		}
		texts := []string{month.Name, total.prompt, total.generated, total.cost, month.Since.Location().String(), month.ClosedAt.Format(time.DateOnly)}
		for i, text := range texts {
			columns[i].Cells = append(columns[i].Cells, table.Cell{Text: text})
		}
	}
	style := w.queryStyle()
	return table.Write(w.stdout, columns, false, table.Style{Width: style.Width, Unicode: style.Unicode, Colour: style.Colour})
}
