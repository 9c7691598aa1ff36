package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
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
	targets, err := w.resolver("probe").Resolve(context.Background(), c.Targets)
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
			done, err := c.probe(ctx, w, target)
			for _, run := range done {
				runs = append(runs, query.ProbeRow{Target: run.Target, Probe: run.Probe})
			}
			failure = errors.Join(failure, err)
			if errors.Is(err, context.Canceled) {
				return failure
			}
		}
		if len(runs) == 0 {
			return failure
		}
		return cmp.Or(c.print(w, runs), failure, checkRuns(runs))
	})
}

func (c *probeCmd) check(targets int) error {
	const maxRuns, maxPromptWords, maxTemperature = 1_000_000, 10_000_000, 100
	switch {
	case c.Runs < 1 || c.Runs > maxRuns:
		return outOfRange("--runs", 1, maxRuns)
	case c.Warmup < 0 || c.Warmup > maxRuns:
		return outOfRange("--warmup", 0, maxRuns)
	case c.MaxTokens < 1:
		return usagef("--max-tokens must be 1 or more")
	case c.PromptWords < 1 || c.PromptWords > maxPromptWords:
		return outOfRange("--prompt-words", 1, maxPromptWords)
	case !(c.Temperature >= 0 && c.Temperature <= maxTemperature):
		return outOfRange("--temperature", 0, maxTemperature)
	case targets > 1 && c.Launch != "":
		return usagef("--launch starts one server; name its target alone")
	case targets > 1 && c.Format == "metric":
		return usagef("--format metric is for one target; name it alone, or use --format json")
	case c.ServerLog != "" && c.Wait == 0 && c.Launch == "":
		return usagef("--server-log is shown when the wait for the server fails; add --wait 2m")
	case c.Label == store.FromTick || c.Label == store.FromServer:
		return usagef("--label %s is the name of another source; choose a different one", c.Label)
	case c.Label != plain.Text(strings.TrimSpace(c.Label)):
		return usagef("--label has a control character, or a space at one end; leave that out")
	}
	return nil
}

func outOfRange(flag string, lowest, highest int64) error {
	return usagef("%s must be from %s to %s", flag, plain.Int(lowest), plain.Int(highest))
}

// probe times one target, and for a table prints its runs.
func (c *probeCmd) probe(ctx context.Context, w *workspace, target recorder.Target) ([]recorder.ProbeRun, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := recorder.ProbeOptions{
		Runs: c.Runs, Warmup: c.Warmup, MaxTokens: c.MaxTokens, Prompt: c.Prompt, PromptWords: c.PromptWords,
		Model: c.Model, Completions: c.API == "completions", NoStream: c.NoStream, Temperature: c.Temperature,
		Timeout: time.Duration(c.Timeout), Label: c.Label, NoStore: c.NoStore || c.Launch != "",
		OnProblem: func(p problem.Problem) { w.warn("%s", p) },
	}
	var lines io.Writer = w.stdout
	if c.Show {
		// The table is printed after the replies, which would otherwise land between its rows.
		buffered := new(bytes.Buffer)
		defer buffered.WriteTo(w.stdout) //nolint:errcheck // as for every line of results
		lines = buffered
		options.OnText = func(text string) { fmt.Fprint(w.stderr, plain.Lines(text)) }
	} else {
		w.progress("waiting for the first reply")
	}
	printer := show.RunPrinter{Style: w.style()}
	defer printer.End(lines)
	defer w.progress("")
	var lastError string
	options.OnRun = func(run recorder.ProbeRun) {
		w.progress("")
		if run.AtFirstToken != nil {
			fmt.Fprintf(w.stderr, "\nAt the first token: %s\n\n", show.Load(*run.AtFirstToken))
		}
		if c.Format != "table" && run.Error != "" && run.Error != lastError {
			lastError = run.Error
			w.warn("%s: %s", run.Target, show.Failure(run))
		} else if c.Format == "table" && printer.Print(lines, run) != nil {
			cancel() // the output was closed, as by `| head`
		}
	}
	return w.recorder().Probe(ctx, target, options)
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
	if len(runs)-len(failedRuns(runs)) < 2 {
		return nil // there is nothing to sum up
	}
	fmt.Fprintf(w.stdout, "%s\n\n", w.style().Paint(table.Bold, "Latency in ms"))
	return query.LatencyOf(runs, zone).Write(w.stdout, query.Table, w.queryStyle())
}

func failedRuns(runs []query.ProbeRow) []query.ProbeRow {
	return slices.DeleteFunc(slices.Clone(runs), func(run query.ProbeRow) bool { return run.Error == "" })
}

func checkRuns(runs []query.ProbeRow) error {
	if failed := failedRuns(runs); len(failed) > 0 {
		return checkFailedf("%d of %s failed: %s", len(failed), plain.Count(len(runs), "run"), failed[0].Error)
	}
	return nil
}
