package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

type recordCmd struct {
	Targets []string        `arg:"" optional:"" name:"target" help:"[NAME=]ADDRESS, a configured name, or [NAME=]@FILE for a saved scrape. Default: all configured."`
	Quiet   bool            `short:"q" help:"For cron: print only what needs a person, once, when it begins."`
	Strict  bool            `help:"Exit 3 unless every target is up or asleep."`
	Probe   bool            `help:"After the readings are stored, send each target that is up one small probe."`
	Timeout config.Duration `placeholder:"10s" help:"The time allowed for each target."`
	Every   config.Duration `placeholder:"30s" help:"Keep going until SIGINT or SIGTERM, for containers."`
	At      string          `placeholder:"TIME" help:"The time of a saved scrape. Default: now."`
}

func (*recordCmd) Help() string {
	return `A server that is down is data, not an error. TOKREC_API_KEY is the key for targets given by address.

Examples:

  tokrec record :8000
  tokrec record brain=http://gpu1:8000 unix:///run/llama.sock
  tokrec record --probe --every 1m
  tokrec record brain=@scrape.txt --at "2026-11-01 08:00"`
}

func (c *recordCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	targets, err := w.targets("record", c.Targets)
	if err != nil {
		return err
	}
	if err := c.applyFlags(w, targets); err != nil {
		return err
	}
	if !c.Quiet && len(c.Targets) > 0 {
		w.warnOfRenamed(targets)
	}
	ctx, stop := interruptible()
	defer stop()
	if c.Every == 0 {
		return c.tick(ctx, w, targets)
	}
	for ticker := time.Tick(time.Duration(c.Every)); ctx.Err() == nil; {
		if err := c.tick(ctx, w, targets); errors.Is(err, recorder.ErrBadTarget) {
			return err
		} else if err != nil && ctx.Err() == nil {
			w.printError(err) // a full disk or a held lock may pass
		}
		select {
		case <-ticker:
		case <-ctx.Done():
		}
	}
	return nil
}

func (c *recordCmd) applyFlags(w *workspace, targets []recorder.Target) (err error) {
	var at time.Time
	if c.At != "" {
		if at, err = query.ParseTime(c.At, w.now().In(w.config.ZoneOrSystem())); err != nil {
			return usagef("--at: %w", err)
		} else if at.Year() < 2000 {
			return usagef("--at: %s is before there were LLM servers; check the year", c.At)
		} else if at.After(w.now().Add(store.ClockSlack)) {
			w.warn("--at %s is in the future, and later readings are stamped after it; if that is a mistake, run `tokrec db rewind`", c.At)
		}
	}
	if c.Every != 0 && c.Strict {
		return usagef("--strict is for a single tick; leave it out, or --every")
	}
	for i := range targets {
		t := &targets[i]
		switch {
		case c.At != "" && t.Saved == nil:
			return usagef("--at is the time of a saved scrape; give every target as @FILE, or leave it out")
		case c.Every != 0 && t.Saved != nil:
			return usagef("a saved scrape is read once; leave out --every")
		case c.Timeout != 0:
			t.Timeout = time.Duration(c.Timeout)
		}
		t.Probe, t.SavedAt = t.Probe || c.Probe, at
	}
	return nil
}

func (c *recordCmd) tick(ctx context.Context, w *workspace, targets []recorder.Target) error {
	outcomes, err := w.recorder().Record(ctx, targets...)
	if len(outcomes) > 0 && !c.Quiet {
		show.Tick(w.stdout, outcomes, w.style())
	}
	for _, o := range outcomes {
		for _, warning := range o.Warnings {
			if warning.Began || !c.Quiet {
				w.warn("%s: %s", o.Target, warning.Text)
			}
		}
		for _, part := range append([]recorder.Outcome{o}, o.Routed...) {
			if part.Alert && c.Quiet {
				w.warn("%s is %s: %s", o.Target, part.State, part.Detail)
			}
		}
		if o.Err != nil {
			err = errors.Join(err, fmt.Errorf("%s was not recorded: %w", o.Target, o.Err))
		}
	}
	if missing := len(outcomes) - show.Reachable(outcomes); err == nil && c.Strict && missing > 0 {
		return checkFailedf("--strict wants every target up or asleep, and misses %d of %d", missing, len(outcomes))
	}
	return err
}
