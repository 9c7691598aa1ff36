package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cron"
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

type scheduler struct {
	cron.Scheduler
	kind string
}

// schedulers returns the crontab, then systemd if there is a folder for its units.
func schedulers() []scheduler {
	all := []scheduler{{cron.Crontab{}, "crontab"}}
	if folder := xdgFolder("XDG_CONFIG_HOME", ".config"); folder != "" {
		all = append(all, scheduler{cron.Systemd{UnitDir: filepath.Join(folder, "systemd", "user")}, "systemd"})
	}
	return all
}

type jobFlags struct {
	Targets []string        `arg:"" optional:"" name:"target" help:"[NAME=]ADDRESS or a configured name. Default: whatever is configured at each tick."`
	Every   config.Duration `default:"5m" help:"The time between ticks."`
	Probe   bool            `help:"Send each target one small probe at each tick."`
	Systemd bool            `help:"Use a systemd user timer instead of the crontab."`
}

// plan is a job that its scheduler can run.
type plan struct {
	*workspace
	scheduler scheduler
	job       cron.Job
	entry     string
	targets   []recorder.Target
}

func (f jobFlags) plan(a *app, command string) (*plan, error) {
	w, err := a.workspace()
	if err != nil {
		return nil, err
	}
	all := schedulers()
	p := &plan{workspace: w, scheduler: all[0]}
	if f.Systemd && len(all) == 1 {
		return nil, usagef("there is no home folder to keep systemd's units in; set HOME")
	} else if f.Systemd {
		p.scheduler = all[1]
	}
	if p.targets, err = w.targets(command, f.Targets); err != nil {
		return nil, err
	}
	p.job = cron.Job{Database: absolute(w.db.Path), Config: w.config.Path, Every: time.Duration(f.Every), Probe: f.Probe}
	if p.job.Program, err = ownPath(); err != nil {
		return nil, err
	}
	for i, spec := range f.Targets {
		// A socket's path must hold in any folder; all else is written as it was typed.
		if name, place := w.splitSpec(spec); strings.HasPrefix(place, "unix://") {
			spec = strings.TrimPrefix(name+"="+p.targets[i].Address, "=")
		}
		p.job.Targets = append(p.job.Targets, spec)
	}
	if p.entry, err = p.scheduler.Render(p.job); err != nil {
		return nil, usagef("%w", err)
	}
	return p, nil
}

type cronInstallCmd struct {
	jobFlags
	Force bool `help:"Install although a scheduled target is dropped, the binary is in a temporary folder, or a key is only in this shell."`
}

func (*cronInstallCmd) Help() string {
	return `The entry has absolute paths and no key. Every other line of the crontab stays as it is.

Examples:

  tokrec cron install :8000
  tokrec cron install --every 1m --probe
  tokrec cron install brain=gpu1:8000 attic=:8080 --systemd`
}

func (c *cronInstallCmd) Run(a *app) error {
	p, err := c.plan(a, "cron install")
	if err != nil {
		return err
	}
	ctx := context.Background()
	objections := p.objections()
	var changes []string
	var others []scheduler
	for _, s := range schedulers() {
		old, found, err := s.Find(ctx, p.job.Database)
		if err != nil && s.kind == p.scheduler.kind {
			return err
		}
		if found {
			objections, changes = append(objections, p.dropped(old)...), append(changes, p.changedFrom(old)...)
		}
		if found && s.kind != p.scheduler.kind {
			others = append(others, s)
		}
	}
	if len(objections) > 0 && !c.Force {
		return usagef("nothing was installed (--force overrides this): %s", strings.Join(objections, "\ntokrec: and "))
	}
	for _, warning := range slices.Concat(objections, changes) {
		p.warn("%s", warning)
	}

	for i := range p.targets {
		p.targets[i].Probe = p.targets[i].Probe || c.Probe
	}
	if err := new(recordCmd).tick(ctx, p.workspace, p.targets); err != nil {
		return fmt.Errorf("nothing was installed, because the trial tick failed: %w", err)
	}
	if err := p.scheduler.Install(ctx, p.job); err != nil {
		return err
	}
	for _, s := range others {
		if _, err := s.Remove(ctx, p.job.Database); err != nil {
			return err
		}
	}
	how := p.scheduler.kind
	if c.Probe {
		how += ", with probes"
	}
	p.printf("Scheduled every %s with %s. `tokrec status` says whether it runs.", plain.Duration(p.job.Every), how)
	if c.Systemd {
		p.printf("To keep it running while you are logged out: loginctl enable-linger")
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
	p, err := c.plan(a, "cron print")
	if err != nil {
		return err
	}
	for _, objection := range p.objections() {
		p.warn("%s", objection)
	}
	_, err = fmt.Fprint(p.stdout, p.entry)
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
	all, removedAny := schedulers(), false
	if c.Systemd {
		all = all[1:]
	}
	for _, s := range all {
		removed, err := s.Remove(context.Background(), absolute(db.Path))
		if err != nil {
			return err
		}
		if removed {
			a.printf("Removed the %s entry for %s.", s.kind, db.Path)
		}
		removedAny = removedAny || removed
	}
	if !removedAny {
		a.printf("Nothing is scheduled for %s.", db.Path)
	}
	return nil
}
