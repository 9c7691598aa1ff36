package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

type recordCmd struct {
	Targets []string        `arg:"" optional:"" name:"target" help:"[NAME=]ADDRESS, a configured name, or [NAME=]@FILE for a saved scrape. Default: all configured, or else those of the schedule or the last tick."`
	Quiet   bool            `short:"q" help:"For cron: print only what needs a person, once, when it begins."`
	Strict  bool            `help:"Exit 3 unless every target is up or asleep."`
	Probe   bool            `help:"After the readings are stored, send each target that is up one small probe."`
	Log     string          `placeholder:"PATH" help:"Count one target's usage from its log: a file, journal:UNIT or journal-user:UNIT."`
	Timeout config.Duration `placeholder:"10s" help:"The time allowed for each target."`
	Every   config.Duration `placeholder:"30s" help:"Keep going until SIGINT or SIGTERM, for containers."`
	At      string          `placeholder:"TIME" help:"The time of a saved scrape. Default: now."`

	TrustRestarts bool `help:"Take every fall in saved scrapes for a restart, also where they look like several servers'."`
}

func (*recordCmd) Help() string {
	return `A server that is down is data, not an error. TOKREC_API_KEY is the key for targets given by address.

Examples:

  tokrec record :8000
  tokrec record :8080 --log llama.log
  tokrec record brain=http://gpu1:8000 unix:///run/llama.sock
  tokrec record --probe --every 1m
  tokrec record brain=@scrape.txt --at "2026-11-01 08:00"`
}

// limitHeap keeps the garbage collector from doubling a large heap. The limit is
// what each server would need at the limit of series, so an ordinary tick never
// nears it. There is none if the user has set one, or the servers cannot be counted yet.
func limitHeap(resolved []recorder.Target) {
	const bytesPerServer, leastServers = 36 << 20, 8
	if os.Getenv("GOMEMLIMIT") == "" && !slices.ContainsFunc(resolved, config.HasReplicas) {
		debug.SetMemoryLimit(bytesPerServer * int64(max(len(resolved), leastServers)))
	}
}

// limitThreads runs a tick of a few servers on one processor. It mostly waits for
// them, and waking other threads cost it a twelfth of its CPU time for no gain.
func limitThreads(resolved []recorder.Target) {
	const fewServers = 8
	if len(resolved) <= fewServers && !slices.ContainsFunc(resolved, config.HasReplicas) {
		runtime.GOMAXPROCS(1)
	}
}

func (c *recordCmd) Run(a *app) error {
	postponeFirstCollection()
	w, err := a.recordingWorkspace()
	if err != nil {
		return err
	}
	if len(c.Targets)+len(w.config.Targets) == 0 {
		if err := c.takeUsualTargets(w); err != nil {
			return err
		}
	}
	if err := checkOneTargetForLog(w, c.Log, c.Targets); err != nil {
		return err
	}
	resolved, resolveErr := w.resolver("record").Resolve(context.Background(), c.Targets)
	// A stale name or a wrong price is reported after the tick, since tokens
	// that go unrecorded meanwhile may be lost.
	mistakes := errors.Join(resolveErr, w.billingError())
	if len(resolved) == 0 {
		return mistakes
	}
	if err := c.applyFlags(w, resolved); err != nil {
		return err
	}
	if !c.Quiet && len(c.Targets) > 0 {
		for _, warning := range targets.DoubleCountWarnings(w.config, resolved) {
			w.warn("%s", warning)
		}
	}
	limitHeap(resolved)
	limitThreads(resolved)
	ctx, stop := interruptible()
	defer stop()
	if c.Every == 0 {
		return errors.Join(mistakes, c.tick(ctx, w, resolved))
	}
	if mistakes != nil {
		w.printError(mistakes)
	}
	return errors.Join(mistakes, c.tickUntilDone(ctx, w, resolved))
}

// takeUsualTargets takes the scheduled tick's targets, config and log. With no schedule it takes the last tick's targets.
func (c *recordCmd) takeUsualTargets(w *workspace) (err error) {
	ctx := context.Background()
	entry, _ := schedule.Find(ctx, w.db.Path) // a scheduler that cannot be read leaves the last tick to go by
	if entry == nil {
		c.Targets, err = targets.OfLastTick(ctx, w.db)
		return err
	}
	c.Targets = entry.Targets
	c.Log = cmp.Or(c.Log, entry.Log)
	if entry.Config != "" {
		w.config, err = config.Load(entry.Config)
	}
	if err != nil {
		return usagef("%w", err)
	}
	return nil
}

func checkOneTargetForLog(w *workspace, log string, args []string) error {
	if log != "" && cmp.Or(len(args), len(w.config.Targets)) > 1 {
		return usagef("--log is the log of one server; name its target alone, or give each target a log in the config")
	}
	return nil
}

// absoluteLog returns the value of --log with its path, if it is one, made absolute.
func absoluteLog(log string) string {
	if log == "" || config.IsJournal(log) {
		return log
	}
	return paths.Absolute(expandHome(log))
}

func (c *recordCmd) applyFlags(w *workspace, resolved []recorder.Target) error {
	savedAt, err := c.savedAt(w)
	if err != nil {
		return err
	}
	if c.Every != 0 && c.Strict {
		return usagef("--strict is for a single tick; leave it out, or --every")
	}
	for i := range resolved {
		t := &resolved[i]
		switch {
		case c.At != "" && t.Saved == nil:
			return usagef("--at is the time of a saved scrape; give every target as @FILE, or leave it out")
		case c.TrustRestarts && t.Saved == nil:
			return usagef("--trust-restarts is for saved scrapes, since a running server is asked again; leave it out")
		case c.Every != 0 && t.Saved != nil:
			return usagef("a saved scrape is read once; leave out --every")
		case c.Log != "" && t.Saved != nil:
			return usagef("--log is for a running server; give its address in place of the saved scrape")
		case c.Log != "" && config.HasReplicas(*t):
			return usagef("--log is the log of one server, and %s has replicas; leave it out", targets.Label(*t))
		}
		t.TrustRestarts = c.TrustRestarts
		t.Timeout = cmp.Or(time.Duration(c.Timeout), t.Timeout)
		t.Log = cmp.Or(absoluteLog(c.Log), t.Log)
		t.Probe = t.Probe || c.Probe
		t.SavedAt = savedAt
	}
	return nil
}

// savedAt returns the time that --at gives, or the zero time.
func (c *recordCmd) savedAt(w *workspace) (time.Time, error) {
	if c.At == "" {
		return time.Time{}, nil
	}
	at, err := w.parseTime("--at", c.At)
	switch {
	case err != nil:
		return at, err
	case at.Year() < 2000:
		return at, usagef("--at: %s is before there were LLM servers; check the year", c.At)
	case at.After(w.now().Add(store.ClockSlack)):
		w.warn("--at %s is in the future, and later readings get timestamps after it; if that is a mistake, run `tokrec db rewind`", c.At)
	}
	return at, nil
}

// tickUntilDone goes on after an error that may pass, such as a full disk or a held lock.
func (c *recordCmd) tickUntilDone(ctx context.Context, w *workspace, resolved []recorder.Target) error {
	ticker := time.Tick(time.Duration(c.Every))
	for ctx.Err() == nil {
		err := c.tick(ctx, w, resolved)
		if errors.Is(err, recorder.ErrBadTarget) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			w.printError(err)
		}
		select {
		case <-ticker:
		case <-ctx.Done():
		}
	}
	return nil
}

func (c *recordCmd) tick(ctx context.Context, w *workspace, resolved []recorder.Target) error {
	outcomes, err := w.recorder().Record(ctx, resolved...)
	if len(outcomes) > 0 && !c.Quiet {
		show.Tick(w.stdout, outcomes, w.style())
	}
	for _, outcome := range outcomes {
		c.printWarnings(w, outcome)
		if outcome.Err != nil {
			err = errors.Join(err, fmt.Errorf("%s was not recorded: %w", outcome.Target, outcome.Err))
		}
	}
	if err != nil {
		return err
	}
	if missing := len(outcomes) - show.Reachable(outcomes); c.Strict && missing > 0 {
		return checkFailedf("--strict wants every target up or asleep, and misses %d of %d", missing, len(outcomes))
	}
	return nil
}

// printWarnings prints an outcome's problems, but for those that the tick's lines show. With --quiet it prints only the announced ones.
func (c *recordCmd) printWarnings(w *workspace, outcome recorder.Outcome) {
	problems := outcome.Announced
	if !c.Quiet {
		problems = slices.DeleteFunc(outcome.Problems, func(p problem.Problem) bool { return p.Kind == problem.Unreadable || p.Detail == outcome.Detail })
	}
	for _, p := range problems {
		w.warn("%s", p)
	}
}
