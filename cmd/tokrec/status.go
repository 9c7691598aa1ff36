package main

import (
	"context"
	"os"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
)

type statusCmd struct {
	MaxAge config.Duration `placeholder:"15m" help:"Exit 3 if the last tick is older than this, for monitoring."`
	Format string          `default:"table" enum:"table,json" help:"One of ${enum}."`
}

func (*statusCmd) Help() string {
	return `Examples:

  tokrec status
  tokrec status --max-age 30m --format json`
}

func (c *statusCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	ctx := context.Background()
	status := show.Status{Now: w.now().In(w.config.ZoneOrSystem()), Database: w.db.Path}
	if status.Targets, err = query.Status(ctx, w.db, status.Now); err != nil {
		return err
	}
	status.Unrecorded = targets.Unrecorded(w.config, status.Targets)
	status.HasConfiguredTargets = len(w.config.Targets) > 0
	if info, err := os.Stat(w.db.Path); err == nil {
		status.SizeBytes = info.Size()
	}
	if status.Schedule, err = schedule.Find(ctx, w.db.Path); err != nil {
		w.warn("%v", err)
	}
	if c.Format == "json" {
		err = status.WriteJSON(w.stdout)
	} else {
		err = status.Write(w.stdout, w.style())
	}
	if err != nil {
		return err
	}
	return c.check(status)
}

func (c *statusCmd) check(status show.Status) error {
	for _, t := range status.Targets {
		if t.Damage != nil {
			return t.Damage
		}
	}
	last := status.LastTick()
	switch age := status.Now.Sub(last); {
	case c.MaxAge == 0:
	case last.IsZero():
		return checkFailedf("no tick has run yet; start with `tokrec cron install`")
	case age > time.Duration(c.MaxAge):
		return checkFailedf("the last tick was %s ago, and --max-age is %s", plain.Duration(age), plain.Duration(time.Duration(c.MaxAge)))
	}
	return nil
}
