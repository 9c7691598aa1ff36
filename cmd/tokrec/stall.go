package main

import (
	"context"
	"errors"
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
	const maxWords, maxProbes = 4_000_000, 1000
	switch {
	case c.Words < 1 || c.Words > maxWords:
		return outOfRange("--words", 1, maxWords)
	case c.Probes < 0 || c.Probes > maxProbes:
		return outOfRange("--probes", 0, maxProbes)
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	targets, err := w.resolver("stall").Resolve(context.Background(), []string{c.Target})
	if err != nil {
		return err
	}
	ctx, stop := untilSignalled()
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	w.progress("measuring; a long prompt can take minutes")
	stall, err := w.recorder().Stall(ctx, targets[0], recorder.StallOptions{
		Model: c.Model, Words: c.Words, Probes: c.Probes, ProbeEvery: time.Duration(c.ProbeEvery),
		SecondLong: c.SecondLong, Timeout: time.Duration(c.Timeout),
	})
	w.progress("")
	switch {
	case stall.Target == "":
		return err
	case c.Format == "json":
		return errors.Join(show.JSON(w.stdout, stall), err)
	}
	return errors.Join(show.Stall(w.stdout, stall, c.Words, w.style()), err)
}
