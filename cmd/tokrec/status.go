package main

import (
	"context"
	"os"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/health"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
)

type statusCmd struct {
	MaxAge config.Duration `placeholder:"15m" help:"Exit 3 if the last tick is older than this, for monitoring."`
	Format string          `default:"table" enum:"table,json,line,prometheus" help:"One of table, json, line (for a status bar) or prometheus (for node_exporter's textfile collector)."`
}

func (*statusCmd) Help() string {
	return `Examples:

  tokrec status
  tokrec status --max-age 30m --format json
  tokrec status --format line`
}

func (c *statusCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	ctx := context.Background()
	status, err := readStatus(ctx, w)
	if err != nil {
		return err
	}
	if err := c.write(ctx, w, status); err != nil {
		return err
	}
	if err := status.Damage(); err != nil {
		return err
	}
	return c.checkAge(status.Snapshot)
}

func readStatus(ctx context.Context, w *workspace) (status show.Status, err error) {
	now := w.now().In(w.config.ZoneOrSystem())
	if status.Snapshot, err = health.Read(ctx, w.db, now); err != nil {
		return status, err
	}
	if status.Unrecorded, err = targets.Unrecorded(ctx, w.db, w.config); err != nil {
		return status, err
	}
	status.HasConfiguredTargets = len(w.config.Targets) > 0
	status.Database = w.db.Path
	if info, err := os.Stat(w.db.Path); err == nil {
		status.SizeBytes = info.Size()
	}
	if status.Schedule, err = schedule.Find(ctx, w.db.Path); err != nil {
		w.warn("%v", err)
	}
	if status.Schedule != nil {
		status.Every = status.Schedule.Every
	}
	return status, nil
}

func (c *statusCmd) write(ctx context.Context, w *workspace, status show.Status) error {
	switch c.Format {
	case "json":
		return status.WriteJSON(w.stdout)
	case "line":
		return status.WriteLine(w.stdout)
	case "prometheus":
		totals, err := query.Usage(ctx, w.db, query.Request{Now: status.Now})
		if err != nil {
			return err
		}
		if isTerminal(w.stdout) {
			return status.WritePrometheus(escapingWriter{w.stdout}, totals.Rows)
		}
		return status.WritePrometheus(w.stdout, totals.Rows)
	}
	return status.Write(w.stdout, w.style())
}

func (c *statusCmd) checkAge(snapshot health.Snapshot) error {
	last := snapshot.LastTick()
	switch age := snapshot.Now.Sub(last); {
	case c.MaxAge == 0:
	case last.IsZero():
		return checkFailedf("no tick has run yet; start with `tokrec setup`")
	case age > time.Duration(c.MaxAge):
		return checkFailedf("the last tick was %s ago, and --max-age is %s", plain.Duration(age), plain.Duration(time.Duration(c.MaxAge)))
	}
	return nil
}
