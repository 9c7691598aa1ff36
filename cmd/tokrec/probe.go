package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
)

type probeCmd struct {
	Targets []string `arg:"" optional:"" name:"target" help:"[NAME=]ADDRESS or a configured name. Default: all configured."`
	Runs    int      `default:"7" help:"Timed runs."`
	Warmup  int      `default:"1" help:"Runs before those, which are not stored."`
	Format  string   `default:"table" enum:"table,json,metric" help:"One of ${enum}."`
	Show    bool     `help:"Stream the reply to standard error, and show the server's load at the first token."`
	Label   string   `placeholder:"NAME" help:"The source under which the runs are stored. Default: manual."`
	NoStore bool     `help:"Write nothing; a recorder then sees these requests as usage."`

	MaxTokens   int             `group:"Request" default:"64" help:"The reply's length."`
	PromptWords int             `group:"Request" default:"32" help:"The prompt's length, in fresh random words."`
	Prompt      string          `group:"Request" placeholder:"TEXT" help:"This prompt instead."`
	Model       string          `group:"Request" placeholder:"NAME" help:"Default: the server's first."`
	API         string          `group:"Request" name:"api" default:"chat" enum:"chat,completions" help:"One of ${enum}."`
	NoStream    bool            `group:"Request" help:"Ask for the reply in one piece; only the whole time is then known."`
	Temperature float64         `group:"Request" default:"0" help:"The sampling temperature."`
	Timeout     config.Duration `group:"Request" default:"120s" help:"The time allowed for each run."`

	serverFlags
}

func (*probeCmd) Help() string {
	return `The runs are stored for "tokrec query latency", and their tokens are kept out of usage. Exit 3 if a run failed.

Examples:

  tokrec probe :8000
  tokrec probe :8000 --runs 1 --warmup 0 --show --prompt "Name three rivers."
  tokrec probe :8000 --wait 2m --server-log llama.log --no-stream --format metric
  tokrec probe :8099 --launch "llama-server -m model.gguf --port 8099"`
}

func (c *probeCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	targets, err := w.targets("probe", c.Targets)
	if err != nil {
		return err
	}
	if err := c.check(len(targets)); err != nil {
		return err
	}
	return c.withServers(w, targets, func(ctx context.Context) error {
		var runs []query.ProbeRow
		var failure error
		for _, target := range targets {
			done, err := w.recorder().Probe(ctx, target, c.options(w))
			for _, run := range done {
				runs = append(runs, query.ProbeRow{Target: run.Target, Probe: run.Probe})
			}
			if failure = errors.Join(failure, err); ctx.Err() != nil {
				return ctx.Err()
			}
		}
		if len(runs) == 0 {
			return failure
		}
		return cmp.Or(c.print(w, runs), failure, checkRuns(runs))
	})
}

func (c *probeCmd) check(targets int) error {
	const maxPromptWords = 10_000_000
	switch {
	case c.Runs < 1 || c.MaxTokens < 1 || c.PromptWords < 1 || c.PromptWords > maxPromptWords:
		return usagef("--runs, --max-tokens and --prompt-words must be 1 or more, and the last at most 10,000,000")
	case c.Warmup < 0 || !(c.Temperature >= 0 && c.Temperature <= 100):
		return usagef("--warmup and --temperature cannot be negative")
	case targets > 1 && (c.Launch != "" || c.Format == "metric"):
		return usagef("--launch and --format metric are for one target; name it")
	case c.Label == "tick" || c.Label == "server":
		return usagef("--label %s is the name of another source; choose a different one", c.Label)
	case c.Label != plain.Text(c.Label):
		return usagef("--label cannot hold control characters")
	}
	return nil
}

func (c *probeCmd) options(w *workspace) recorder.ProbeOptions {
	o := recorder.ProbeOptions{
		Runs: c.Runs, Warmup: c.Warmup, MaxTokens: c.MaxTokens, Prompt: c.Prompt, PromptWords: c.PromptWords,
		Model: c.Model, Completions: c.API == "completions", NoStream: c.NoStream, Temperature: c.Temperature,
		Timeout: time.Duration(c.Timeout), Label: c.Label, NoStore: c.NoStore || c.Launch != "",
	}
	if c.Show {
		o.OnText = func(text string) { fmt.Fprint(w.stderr, plain.Lines(text)) }
	}
	printer := show.RunPrinter{Style: w.style()}
	o.OnRun = func(run recorder.ProbeRun) {
		if run.AtFirstToken != nil {
			fmt.Fprintf(w.stderr, "\nAt the first token: %s\n", show.Load(*run.AtFirstToken))
		}
		if c.Format == "table" {
			printer.Print(w.stdout, run)
		} else if run.Error != "" {
			w.warn("%s: %s", run.Target, show.Failure(run))
		}
	}
	return o
}

func (c *probeCmd) print(w *workspace, runs []query.ProbeRow) error {
	zone := w.config.ZoneOrSystem()
	switch c.Format {
	case "json":
		return query.WriteRunsJSON(w.stdout, runs, zone)
	case "metric":
		show.Metrics(w.stdout, runs)
		return nil
	}
	w.say("")
	return query.LatencyOf(runs, zone).Write(w.stdout, query.Table, w.queryStyle())
}

func checkRuns(runs []query.ProbeRow) error {
	failed := slices.DeleteFunc(slices.Clone(runs), func(run query.ProbeRow) bool { return run.Error == "" })
	if len(failed) > 0 {
		return unmetf("%d of %s failed: %s", len(failed), plain.Count(len(runs), "run"), failed[0].Error)
	}
	return nil
}
