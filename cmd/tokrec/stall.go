package main

import (
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/recorder"
)

type stallCmd struct {
	Target     string          `arg:"" help:"[NAME=]ADDRESS or a configured name."`
	Words      int             `default:"90000" help:"The long prompt's length; at most 60% of the context is used, 40% with --second-long."`
	Probes     int             `default:"6" help:"Short requests that follow the long prompt."`
	ProbeEvery config.Duration `default:"2s" help:"The time between them."`
	SecondLong bool            `help:"Add a prompt half as long, mid-way."`
	Model      string          `placeholder:"NAME" help:"Default: the server's first."`
	Format     string          `default:"table" enum:"table,json" help:"One of ${enum}."`
	Timeout    config.Duration `default:"1h" help:"The time allowed for the whole."`
}

func (*stallCmd) Help() string {
	return `A stream is already generating when the long prompt arrives. This loads the server heavily; its tokens are kept out of usage.

Examples:

  tokrec stall :8000
  tokrec stall brain --words 20000 --second-long --format json`
}

func (c *stallCmd) Run(a *app) error {
	if c.Words < 1 || c.Words > 10_000_000 || c.Probes < 0 || c.Probes > 1000 {
		return usagef("--words must be from 1 to 10,000,000, and --probes from 0 to 1,000")
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	targets, err := w.targets("stall", []string{c.Target})
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	w.progress("measuring; a long prompt can take minutes")
	stall, err := w.recorder().Stall(ctx, targets[0], recorder.StallOptions{
		Model: c.Model, Words: c.Words, Probes: c.Probes, ProbeEvery: time.Duration(c.ProbeEvery),
		SecondLong: c.SecondLong, Timeout: time.Duration(c.Timeout),
	})
	w.progress("")
	switch {
	case err != nil:
		return err
	case c.Format == "json":
		return show.JSON(w.stdout, stall)
	}
	return show.Stall(w.stdout, stall, w.style())
}
