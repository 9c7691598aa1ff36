package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
)

type cronCmd struct {
	Install cronInstallCmd `cmd:"" help:"Add or replace this database's entry, after one trial tick."`
	Print   cronPrintCmd   `cmd:"" help:"Print the entry that install would write."`
	Remove  cronRemoveCmd  `cmd:"" help:"Remove this database's entry."`
}

func (*cronCmd) Help() string {
	return `Examples:

  tokrec cron install :8000
  tokrec cron print --systemd
  tokrec cron remove`
}

type jobFlags struct {
	Targets []string        `arg:"" optional:"" name:"target" help:"[NAME=]ADDRESS or a configured name. Default: whatever is configured at each tick."`
	Every   config.Duration `default:"5m" help:"The time between ticks."`
	Probe   bool            `help:"Send each target one small probe at each tick."`
	Log     string          `placeholder:"PATH" help:"Count one target's usage from its log: a file, journal:UNIT or journal-user:UNIT."`
	Systemd bool            `help:"Use a systemd user timer instead of the crontab."`
}

// recordFlags returns the flags of the `tokrec record` that is to be scheduled.
func (f jobFlags) recordFlags() *recordCmd { return &recordCmd{Probe: f.Probe, Log: f.Log} }

// plan returns the job, and the targets that it would read.
func (f jobFlags) plan(ctx context.Context, w *workspace, command string) (*schedule.Plan, []recorder.Target, error) {
	if err := checkOneTargetForLog(w, f.Log, f.Targets); err != nil {
		return nil, nil, err
	}
	resolver := w.resolver(command)
	resolved, err := resolver.Resolve(ctx, f.Targets)
	if err != nil {
		return nil, nil, err
	}
	if err := f.recordFlags().applyFlags(w, resolved); err != nil {
		return nil, nil, err
	}
	plan, err := schedule.NewPlan(resolver, schedule.Request{
		Args: f.Targets, Targets: resolved, Log: absoluteLog(f.Log),
		Every: time.Duration(f.Every), Probe: f.Probe, Systemd: f.Systemd,
	})
	if err != nil {
		return nil, nil, usagef("%w", err)
	}
	return plan, resolved, nil
}

type cronInstallCmd struct {
	jobFlags
	Force bool `help:"Install although a scheduled target or log is dropped, the binary is in a temporary folder, or a key is only in this shell."`
}

func (*cronInstallCmd) Help() string {
	return `The entry has absolute paths and no key. Every other line of the crontab stays as it is.

Examples:

  tokrec cron install :8000
  tokrec cron install :8080 --log llama.log
  tokrec cron install --every 1m --probe
  tokrec cron install brain=gpu1:8000 attic=:8080 --systemd`
}

func (c *cronInstallCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	ctx := context.Background()
	plan, resolved, err := c.plan(ctx, w, "cron install")
	if err != nil {
		return err
	}
	replaced, err := checkPlan(ctx, w, plan, c.Force)
	if err != nil {
		return err
	}
	for _, change := range plan.Changes(replaced) {
		w.warn("%s", change)
	}
	if err := c.recordFlags().tick(ctx, w, resolved); err != nil {
		return fmt.Errorf("nothing was installed, because the trial tick failed: %w", err)
	}
	return install(ctx, w, plan, replaced)
}

// checkPlan returns the entries that a plan would replace. An objection to the plan is an error, or with force a warning.
func checkPlan(ctx context.Context, w *workspace, plan *schedule.Plan, force bool) ([]schedule.Entry, error) {
	replaced, err := plan.Installed(ctx)
	if err != nil {
		return nil, err
	}
	objections := plan.Objections(ctx, replaced)
	if len(objections) > 0 && !force {
		return nil, usagef("nothing was installed (--force overrides this): %s", strings.Join(objections, "\ntokrec: and "))
	}
	for _, objection := range objections {
		w.warn("%s", objection)
	}
	return replaced, nil
}

func install(ctx context.Context, w *workspace, plan *schedule.Plan, replaced []schedule.Entry) error {
	if err := plan.Install(ctx, replaced); err != nil {
		return err
	}
	how := plan.Scheduler.Kind
	if plan.Job.Probe {
		how += ", with probes"
	}
	w.printf("Scheduled every %s with %s. `tokrec status` says whether it runs.", plain.Duration(plan.Job.Every), how)
	if plan.Scheduler.Kind == schedule.Systemd {
		w.printf("To keep it running while you are logged out: loginctl enable-linger")
	}
	return nil
}

type cronPrintCmd struct{ jobFlags }

func (*cronPrintCmd) Help() string {
	return `Examples:

  tokrec cron print :8000
  tokrec cron print --systemd --every 30s`
}

func (c *cronPrintCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	ctx := context.Background()
	plan, _, err := c.plan(ctx, w, "cron print")
	if err != nil {
		return err
	}
	for _, objection := range plan.Objections(ctx, nil) {
		w.warn("%s", objection)
	}
	_, err = fmt.Fprint(w.stdout, plan.Text)
	return err
}

type cronRemoveCmd struct {
	Systemd bool `help:"Leave the crontab alone."`
}

func (*cronRemoveCmd) Help() string {
	return `The history stays.

Examples:

  tokrec cron remove
  tokrec cron remove --db lab.db`
}

func (c *cronRemoveCmd) Run(a *app) error {
	db, err := a.database()
	if err != nil {
		return err
	}
	removedAny := false
	for _, s := range schedule.Schedulers() {
		if c.Systemd && s.Kind != schedule.Systemd {
			continue
		}
		removed, err := s.Remove(context.Background(), paths.Absolute(db.Path))
		if err != nil {
			return err
		}
		if removed {
			a.printf("Removed the %s entry for %s.", s.Kind, db.Path)
		}
		removedAny = removedAny || removed
	}
	if !removedAny {
		a.printf("Nothing is scheduled for %s.", db.Path)
	}
	return nil
}
