package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
)

type importCmd struct {
	Files   []string `arg:"" optional:"" name:"file" help:"JSON Lines, plain or gzipped; - is standard input."`
	Model   []string `sep:"none" placeholder:"NAME=MODEL" help:"The real name of the model that the source calls NAME; repeatable."`
	Prefix  string   `placeholder:"TEXT" help:"Goes before each target's name, to tell hosts or clusters apart."`
	SkipBad bool     `help:"Pass over bad lines instead of stopping at the first."`
	Replace bool     `help:"Rebuild each target's imported history from this source alone."`
	Users   string   `placeholder:"FILE" help:"A CSV file of who used what, from a gateway, to divide the servers' tokens by; - is standard input."`
	LogOf   string   `placeholder:"NAME" help:"Count what this target's log, or llama-swap's records, held before its first tick."`

	TrustRestarts bool `help:"Take every fall of a counter for a restart, also where the counters look like several servers'."`

	prometheusFlags `group:"From Prometheus"`
}

func (*importCmd) Help() string {
	return `Lines may come in any order, and importing one again changes nothing. Each has ts, model, and any of prompt_tokens_total, generation_tokens_total, request_success_total, prompt_tokens_cached_total, process_start_time_seconds and num_requests_running.

With --prometheus it reads raw samples instead, and each run goes on from the last.

The file of --users has the columns time, user, prompt_tokens, generation_tokens, target or model, and optionally team. It replaces the weights of the targets and days that it covers.

With --log-of it counts the requests in a recorded target's log, in place of its opening balance.

Examples:

  tokrec import --log-of attic
  tokrec import usage.jsonl usage.jsonl.1.gz
  tokrec import --model brain=Qwen/Qwen3-32B usage.jsonl
  ssh lab2 cat usage.jsonl | tokrec import --prefix lab2/ -
  tokrec import --prometheus http://prometheus:9090 --match '{cluster="a"}'
  tokrec import --users november.csv`
}

func (c *importCmd) Run(a *app) error {
	if err := c.checkOneSource(); err != nil {
		return err
	}
	models, err := parseModelNames(c.Model)
	if err != nil {
		return err
	}
	w, err := a.workspace()
	if err != nil {
		return err
	}
	switch {
	case c.LogOf != "":
		return c.importLog(w)
	case c.Users != "":
		return c.importUsers(w)
	}
	unit := "line"
	run := c.importFiles
	if c.Prometheus != "" {
		unit = "step"
		run = c.importPrometheus
	}
	imported, err := run(w, recorder.ImportOptions{
		Prefix: c.Prefix, Models: models, Replace: c.Replace, TrustRestarts: c.TrustRestarts, SkipBad: c.SkipBad,
	})
	w.progress("")
	for _, warning := range imported.Warnings {
		w.warn("%s", warning)
	}
	if err != nil {
		return err
	}
	return show.Import(w.stdout, imported, unit, w.config.ZoneOrSystem(), w.style())
}

func (c *importCmd) checkOneSource() error {
	switch {
	case c.LogOf != "" && !reflect.DeepEqual(*c, importCmd{LogOf: c.LogOf}):
		return usagef("--log-of takes no files and no other flag of import; leave them out")
	case c.Users != "" && !reflect.DeepEqual(*c, importCmd{Users: c.Users}):
		return usagef("--users takes one file, and no other flag of import; give it alone")
	case c.LogOf != "" || c.Users != "":
	case c.Prometheus != "" && len(c.Files) > 0:
		return usagef("give either files or --prometheus, not both")
	case c.Prometheus != "" && c.SkipBad:
		return usagef("--skip-bad is only for files; leave it out")
	case c.Prometheus == "" && len(c.Files) == 0:
		return usagef("name the files to import, or give --prometheus URL or --log-of NAME (see `tokrec import --help`)")
	case c.Prometheus == "" && !reflect.ValueOf(c.prometheusFlags).IsZero():
		return usagef("--match, --name-label, --step, --since, --until, --header, --ca-file and --timeout are only for --prometheus; files are imported whole")
	}
	return nil
}

// parseModelNames reads the values of --model.
func parseModelNames(pairs []string) (map[string]string, error) {
	models := map[string]string{}
	for _, pair := range pairs {
		name, model, _ := strings.Cut(pair, "=")
		if name == "" || model == "" {
			return nil, usagef("--model: %q is not NAME=MODEL; write it like brain=Qwen/Qwen3-32B", pair)
		}
		if earlier := models[name]; earlier != "" && earlier != model {
			return nil, usagef("--model: %s is given two real names; import each model's history by itself", name)
		}
		models[name] = model
	}
	return models, nil
}

func (c *importCmd) importFiles(w *workspace, options recorder.ImportOptions) (recorder.Imported, error) {
	var files []recorder.ImportFile
	for _, path := range c.Files {
		name, content, err := w.openImport(path)
		if err != nil {
			return recorder.Imported{}, err
		}
		defer content.Close()
		files = append(files, recorder.ImportFile{Name: name, Content: content})
	}
	options.OnLines = func(lines int) { w.progress("read " + plain.Count(lines, "line")) }
	return w.recorder().Import(context.Background(), files, options)
}

// openImport opens a file, or standard input for "-". name is for messages.
func (a *app) openImport(path string) (name string, _ io.ReadCloser, _ error) {
	if path == "-" {
		return "standard input", io.NopCloser(a.stdin), nil
	}
	file, err := os.Open(expandHome(path))
	if err != nil {
		return "", nil, fmt.Errorf("cannot import: %w; nothing was stored", err)
	}
	return path, file, nil
}

func (c *importCmd) importLog(w *workspace) error {
	ctx := context.Background()
	name, err := targets.Existing(ctx, w.db, c.LogOf)
	if err != nil {
		return err
	}
	resolved, err := w.resolver("import --log-of").Resolve(ctx, []string{name})
	if err != nil {
		return err
	}
	imported, err := w.recorder().ImportLog(ctx, resolved[0], func(requests int64) { w.progress("read " + plain.Count(requests, "request")) })
	w.progress("")
	if err != nil {
		return err
	}
	show.LogImport(w.stdout, imported, w.config.ZoneOrSystem(), w.style())
	return nil
}
