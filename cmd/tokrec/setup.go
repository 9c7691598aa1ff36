package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/procs"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/setup"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
)

type setupCmd struct {
	Targets []string        `arg:"" optional:"" name:"target" help:"[NAME=]ADDRESS of a server to add. Default: those that run on this machine."`
	Yes     bool            `short:"y" help:"Do not ask."`
	Log     string          `placeholder:"PATH" help:"The log of the one target that is given: a file, journal:UNIT or journal-user:UNIT."`
	Every   config.Duration `placeholder:"5m" help:"The time between ticks. Default: as scheduled, or 5m."`
	Systemd bool            `help:"Use a systemd user timer instead of the crontab."`
	Force   bool            `help:"Schedule although a scheduled target or log is dropped, the binary is in a temporary folder, or a key is only in this shell."`
}

func (*setupCmd) Help() string {
	return `It shows how exact each server will be, and asks. Then it adds them to the config, takes a first tick, counts what their logs already hold, and schedules recording. Run again, it adds only what is new.

It reads the list of processes in /proc, or in $TOKREC_PROC, and scans no ports.

Examples:

  tokrec setup
  tokrec setup --yes --systemd
  tokrec setup brain=gpu1:8000
  tokrec setup ollama=:11434 --log journal:ollama`
}

// setupPlan is all that setup would change.
type setupPlan struct {
	draft *config.Draft
	items []setup.Item
	// schedule is nil if the config's targets are scheduled already. replaced are the entries that it would replace.
	schedule *schedule.Plan
	replaced []schedule.Entry
}

func (c *setupCmd) Run(a *app) error {
	if c.Log != "" && len(c.Targets) != 1 {
		return usagef("--log is the log of one server; give its address too, as in `tokrec setup :8080 --log llama.log`")
	}
	db, err := a.database()
	if err != nil {
		return err
	}
	path := cmp.Or(a.configPath(), defaultConfigPath())
	if path == "" {
		return usagef("there is no home folder to keep the config in; name a file with --config")
	}
	draft, err := config.NewDraft(path)
	if err != nil {
		return usagef("%w", err)
	}
	w := &workspace{a, db, draft.Config}
	plan, err := c.plan(w, draft)
	if err != nil {
		return err
	}
	if !draft.IsChanged() && plan.schedule == nil {
		w.printf("Nothing is new, and recording is scheduled. Run `tokrec` to see what was served.")
		return nil
	}
	if err := c.confirm(w, plan); err != nil {
		return err
	}
	if err := plan.apply(w); err != nil {
		return fmt.Errorf("%w\ntokrec: the config and the schedule are as they were; mend that, and run `tokrec setup` again", err)
	}
	return nil
}

// plan shows the servers, and works out what to do. It changes nothing but the draft, which becomes the workspace's config.
func (c *setupCmd) plan(w *workspace, draft *config.Draft) (plan setupPlan, err error) {
	ctx, stop := interruptible()
	defer stop()
	entry, _ := schedule.Find(ctx, w.db.Path) // the scheduler that is to be used is read again below
	if entry == nil {
		entry = &schedule.Entry{}
	}
	servers, err := c.servers(ctx, w, entry)
	if err != nil {
		return plan, err
	}
	plan.draft = draft
	if plan.items, err = setup.Add(draft, servers); err != nil {
		return plan, usagef("nothing was changed: %w", err)
	}
	w.config = draft.Config
	if err := setup.Describe(ctx, w.stdout, plan.items, w.style()); err != nil {
		return plan, err
	}
	if len(draft.Targets) == 0 {
		return plan, usagef("no server was found that tokrec can add; start one, or give its address, as in `tokrec setup :8000`")
	}
	if c.isContentWith(entry, draft.Path) {
		return plan, nil
	}
	job := jobFlags{
		Every: cmp.Or(c.Every, config.Duration(entry.Every), config.Duration(5*time.Minute)),
		Probe: entry.Probe, Systemd: c.Systemd || entry.Kind == schedule.Systemd,
	}
	if plan.schedule, _, err = job.plan(ctx, w, "setup"); err != nil {
		return plan, err
	}
	plan.replaced, err = checkPlan(ctx, w, plan.schedule, c.Force)
	return plan, err
}

// servers returns those that are scheduled by address, which must stay recorded, and then those that are given or found.
func (c *setupCmd) servers(ctx context.Context, w *workspace, entry *schedule.Entry) (servers []setup.Server, _ error) {
	if len(entry.Targets) > 0 && (entry.Config == "" || entry.Config == w.config.Path) {
		scheduled, _ := w.resolver("setup").Resolve(ctx, entry.Targets) // what no longer resolves is not being recorded
		servers = setup.Given(scheduled, entry.Log)
	}
	if len(c.Targets) > 0 {
		given, err := w.resolver("setup").Resolve(ctx, c.Targets)
		return append(servers, setup.Given(given, absoluteLog(c.Log))...), err
	}
	processes, err := procs.List(cmp.Or(os.Getenv("TOKREC_PROC"), "/proc"))
	if err != nil {
		w.warn("this system's processes cannot be listed (%v); give each server's address, as in `tokrec setup :8080 --log llama.log`", err)
	}
	for _, found := range setup.Find(processes) {
		// A server that has a history keeps the name of it.
		recordedAs, err := targets.Filter(ctx, w.db, []string{found.Address})
		if err != nil {
			return nil, err
		}
		if recordedAs[0] != found.Address {
			found.Name = recordedAs[0]
		}
		servers = append(servers, found)
	}
	return servers, nil
}

// isContentWith reports whether an installed entry runs this program, reads all of a config's
// targets, and agrees with the flags. Another tokrec may be too old for the database that this one writes.
func (c *setupCmd) isContentWith(entry *schedule.Entry, configPath string) bool {
	scheduled, _ := exec.LookPath(entry.Program) // an empty path is the same as no other
	own, _ := os.Executable()
	followsConfig := len(entry.Targets) == 0 && paths.Absolute(cmp.Or(entry.Config, defaultConfigPath())) == configPath
	hasInterval := c.Every == 0 || time.Duration(c.Every) == entry.Every
	hasKind := !c.Systemd || entry.Kind == schedule.Systemd
	return paths.Same(scheduled, own) && followsConfig && hasInterval && hasKind
}

// confirm says what would be done, and fails unless the answer is yes.
func (c *setupCmd) confirm(w *workspace, plan setupPlan) error {
	if plan.draft.IsChanged() {
		w.printf("To add to: %s", plan.draft.Path)
	}
	if plan.schedule != nil {
		w.printf("To schedule: a tick every %s, with %s", plain.Duration(plan.schedule.Job.Every), plan.schedule.Scheduler.Kind)
	}
	if c.Yes {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return usagef("nothing was changed, since there is no terminal to ask on; add --yes to go ahead")
	}
	fmt.Fprint(w.stderr, "Go ahead? [y/N] ")
	answer, _ := bufio.NewReader(w.stdin).ReadString('\n') // the end of the input is a no
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("nothing was changed; run `tokrec setup` again when you are ready, or `tokrec setup ADDRESS` for one server")
	}
	return nil
}

// apply changes the config and the schedule last, and both or neither.
func (p setupPlan) apply(w *workspace) error {
	ctx, stop := interruptible()
	defer stop()
	w.printf("")
	if err := (&recordCmd{Quiet: true}).tick(ctx, w, w.config.Targets); err != nil {
		return fmt.Errorf("the first tick failed: %w", err)
	}
	for _, item := range p.items {
		if item.IsChanged {
			countEarlierRequests(ctx, w, item.Target)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.draft.Save(); err != nil {
		return err
	}
	if p.schedule != nil {
		if err := install(context.WithoutCancel(ctx), w, p.schedule, p.replaced); err != nil {
			return errors.Join(err, p.draft.Restore())
		}
	}
	w.printf("Run `tokrec` to see what was served.")
	return nil
}

// countEarlierRequests counts what a target's log held before its first tick. A failure is no reason not to record from now on.
func countEarlierRequests(ctx context.Context, w *workspace, target recorder.Target) {
	imported, err := w.recorder().ImportLog(ctx, target, func(requests int64) { w.progress("read " + plain.Count(requests, "request")) })
	w.progress("")
	switch {
	case errors.Is(err, recorder.ErrNoLog) || ctx.Err() != nil:
	case err != nil:
		w.warn("%v", err)
	case imported.Requests > 0:
		w.printf("%s: counted %s from before now.", imported.Target, plain.Count(imported.Requests, "request"))
	}
}
