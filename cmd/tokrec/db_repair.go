package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// repairFlags are those of `db accept` and `db void`.
type repairFlags struct {
	Target string `required:"" placeholder:"NAME" help:"The target, by name or address."`
	Since  string `required:"" placeholder:"TIME" help:"The start: 2h, \"yesterday 22:00\", 2026-11-01, RFC 3339, or all."`
	// A pointer, so that --until "$UNSET" is an error and not the present.
	Until *string `placeholder:"TIME" help:"The end, which is not included. Default: now."`
	Yes   bool    `help:"Really make the change; it cannot be undone."`
}

type dbAcceptCmd struct{ repairFlags }

func (*dbAcceptCmd) Help() string {
	return "A first reading, and a reading of a process that was already running, leave tokens out; `tokrec query events` lists them. " +
		"Repeating the command changes nothing. Without --yes it only says what it would count.\n\n" +
		example("tokrec db accept --target brain --since 2026-11-01 --until 2026-11-02 --yes")
}

func (c *dbAcceptCmd) Run(a *app) error {
	return c.run(a, repairKind{do: recorder.Recorder.Accept, verb: "count", done: "Counted", nothing: "no left-out tokens to count"})
}

type dbVoidCmd struct {
	repairFlags
	Note string `placeholder:"TEXT" help:"The reason, which query events then shows."`
}

func (*dbVoidCmd) Help() string {
	return "Without --yes it only says what it would take out.\n\n" +
		example(`tokrec db void --target brain --since "2026-11-03 14:00" --until "2026-11-03 15:00" --note "load test" --yes`)
}

func (c *dbVoidCmd) Run(a *app) error {
	return c.run(a, repairKind{do: recorder.Recorder.Void, note: c.Note, verb: "take out", done: "Took out", nothing: "no usage to take out"})
}

// repairKind is what differs between the two repairs: the edit, and the words for it.
type repairKind struct {
	do                  func(recorder.Recorder, context.Context, recorder.Repair) ([]store.Event, error)
	note                string
	verb, done, nothing string
}

func (f repairFlags) run(a *app, kind repairKind) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	repair := recorder.Repair{Note: kind.note, DryRun: !f.Yes}
	if repair.Since, repair.Until, err = f.window(w); err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if repair.Target, err = targets.Existing(ctx, w.db, f.Target); err != nil {
		return err
	}
	events, err := kind.do(w.recorder(), ctx, repair)
	if repair.DryRun {
		err = dryRunError(err)
	}
	if err != nil {
		return err
	}
	if len(events) == 0 {
		w.printf("%s has %s in that time; nothing was changed.", repair.Target, kind.nothing)
		return nil
	}
	if err := show.RepairedEvents(w.stdout, events, w.config.ZoneOrSystem(), w.style()); err != nil {
		return err
	}
	for _, e := range events {
		if e.Kind == store.Accepted && e.Detail != "" {
			w.warn("%s, and are left out", e.Detail)
		}
	}
	what := fmt.Sprintf("%s of %s", show.TokensOf(events), repair.Target)
	if e := events[0]; e.Kind == store.Voided && !leftout.HasTokens(e) && e.Requests <= 0 {
		kind.verb, kind.done = "dismiss", "Dismissed"
		what = "the left-out tokens of " + repair.Target + " in that time"
	}
	if repair.DryRun {
		return usagef("this would %s %s for good; add --yes, perhaps after `tokrec db backup FILE`", kind.verb, what)
	}
	w.printf("%s %s.", kind.done, what)
	return nil
}

func (f repairFlags) window(w *workspace) (since, until time.Time, err error) {
	since = time.UnixMilli(0).In(w.config.ZoneOrSystem())
	if f.Since != "all" {
		if since, err = w.parseTime("--since", f.Since); err != nil {
			return since, until, err
		}
	}
	until = w.now()
	if f.Until != nil {
		if until, err = w.parseTime("--until", *f.Until); err != nil {
			return since, until, err
		}
	}
	if !since.Before(until) {
		return since, until, usagef("--since must be before --until, which is by default now")
	}
	return since, until, nil
}
