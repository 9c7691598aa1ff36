package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/show"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
)

type importCmd struct {
	Files   []string `arg:"" name:"file" help:"JSON Lines, plain or gzipped; - is standard input."`
	Model   []string `sep:"none" placeholder:"NAME=MODEL" help:"The real name of the model that the lines call NAME; repeatable."`
	Prefix  string   `placeholder:"TEXT" help:"Goes before each target's name, to tell hosts apart."`
	SkipBad bool     `help:"Pass over bad lines instead of stopping at the first."`
	Replace bool     `help:"Rebuild each target's imported history from these files alone."`
}

func (*importCmd) Help() string {
	return `Lines may come in any order, and importing one again changes nothing. Each has ts, model, and any of prompt_tokens_total, generation_tokens_total, request_success_total and num_requests_running.

Examples:

  tokrec import usage.jsonl usage.jsonl.1.gz
  tokrec import --model brain=Qwen/Qwen3-32B usage.jsonl
  ssh lab2 cat usage.jsonl | tokrec import --prefix lab2/ -`
}

func (c *importCmd) Run(a *app) error {
	w, err := a.workspace()
	if err != nil {
		return err
	}
	options := recorder.ImportOptions{
		Prefix: c.Prefix, SkipBad: c.SkipBad, Replace: c.Replace, Models: map[string]string{},
		OnProgress: func(lines int) { w.progress("read " + plain.Count(lines, "line")) },
	}
	for _, pair := range c.Model {
		name, model, _ := strings.Cut(pair, "=")
		if name == "" || model == "" {
			return usagef("--model: %q is not NAME=MODEL; write it like brain=Qwen/Qwen3-32B", pair)
		}
		if earlier := options.Models[name]; earlier != "" && earlier != model {
			return usagef("--model: %s is given two real names; import each model's files by themselves", name)
		}
		options.Models[name] = model
	}
	var files []recorder.ImportFile
	for _, path := range c.Files {
		if path == "-" {
			files = append(files, recorder.ImportFile{Name: "standard input", Content: w.stdin})
			continue
		}
		f, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("cannot import: %w; nothing was stored", err)
		}
		defer f.Close()
		files = append(files, recorder.ImportFile{Name: path, Content: f})
	}

	imported, err := w.recorder().Import(context.Background(), files, options)
	w.progress("")
	if err != nil {
		return err
	}
	for _, warning := range imported.Warnings {
		w.warn("%s", warning)
	}
	return show.Import(w.stdout, imported, w.config.ZoneOrSystem(), w.style())
}
