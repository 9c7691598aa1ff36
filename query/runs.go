package query

import (
	"cmp"
	"context"
	"time"

	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/runs"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// RunRow is a row of [Runs]. Its times and figures are those of the whole run, also outside the window.
type RunRow struct {
	// Until is the run's last reading.
	Time, Until   time.Time
	Target, Model string
	// Version and ModelFile are empty where the server did not tell them.
	Version, ModelFile             string
	PromptTokens, GenerationTokens *int64
	// The speeds are per second of work, as in [ThroughputRow]. Those of a run that served only probes are the probes'.
	PrefillTokensPerSecond, DecodeTokensPerSecond *float64

	// prefillBefore and decodeBefore are the speeds of the model's latest earlier run that has one.
	prefillBefore, decodeBefore *float64
}

// Runs lists each process that served a model, or each period in which a
// target's replicas ran the same thing. The rows are by target, model and time.
func Runs(ctx context.Context, db store.DB, r Request) (*Report[RunRow], error) {
	return view(ctx, db, r, (*scope).runs)
}

func (s *scope) runs() (*Report[RunRow], error) {
	var rows []RunRow
	for _, target := range s.Targets {
		if err := s.ctx.Err(); err != nil {
			return nil, err
		}
		all, err := runs.Of(s.Tx, target, s.request.IncludeProbes)
		if err != nil {
			return nil, err
		}
		var previous RunRow
		for _, run := range all {
			row := s.newRunRow(target.Name, run)
			row.follow(&previous)
			previous = row
			if run.FromMs < s.UntilMs && run.UntilMs >= s.SinceMs && s.Includes(target.Name, run.Model, max(run.FromMs, s.SinceMs)) {
				rows = append(rows, row)
			}
		}
	}
	report := newReport(s, "Runs", runColumns(rows))
	report.Rows = rows
	showModelIfNeeded(report, func(r *RunRow) (target, model string) { return r.Target, r.Model })
	if len(rows) == 0 {
		report.addNotes(notes.ForNoRows(&s.Scope))
	} else {
		report.addNotes(notes.New(notes.Method, nil,
			"speeds are those that one request saw, so they also fall with load. Each is compared with the model's run before"))
	}
	return report, nil
}

func (s *scope) newRunRow(target string, run *runs.Run) RunRow {
	return RunRow{
		Time: s.Time(run.FromMs), Until: s.Time(run.UntilMs), Target: target, Model: run.Model,
		Version: run.Version, ModelFile: run.ModelFile,
		PromptTokens: run.Usage.PromptTokens(), GenerationTokens: run.Usage.Count(store.GenerationTokens),
		PrefillTokensPerSecond: run.Speed(tally.PrefillTokensPerSecond),
		DecodeTokensPerSecond:  run.Speed(tally.DecodeTokensPerSecond),
	}
}

// follow takes the speeds to compare with from the run before, or from an earlier one if that served nothing.
func (r *RunRow) follow(previous *RunRow) {
	if previous.Model != r.Model {
		return
	}
	r.prefillBefore = cmp.Or(previous.PrefillTokensPerSecond, previous.prefillBefore)
	r.decodeBefore = cmp.Or(previous.DecodeTokensPerSecond, previous.decodeBefore)
}

func runColumns(rows []RunRow) []render.ColumnOf[RunRow] {
	type R = RunRow
	pointers := make([]*R, len(rows))
	for i := range rows {
		pointers[i] = &rows[i]
	}
	speed := func(name, title string, now, before func(*R) *float64) render.ColumnOf[R] {
		return withChange(render.FloatColumn(name, title, render.Rate, now), pointers, func(r *R) render.Cell { return render.FloatCell(before(r)) })
	}
	prefill := speed("prefill_tokens_per_second", "Prefill\ntokens/s",
		func(r *R) *float64 { return r.PrefillTokensPerSecond }, func(r *R) *float64 { return r.prefillBefore })
	decode := speed("decode_tokens_per_second", "Decode\ntokens/s",
		func(r *R) *float64 { return r.DecodeTokensPerSecond }, func(r *R) *float64 { return r.decodeBefore })
	return []render.ColumnOf[R]{
		render.TimeColumn("time", "", func(r *R) time.Time { return r.Time }),
		render.TimeColumn("until", "", func(r *R) time.Time { return r.Until }),
		render.TextColumn("target", "Target", func(r *R) string { return r.Target }).AsKey(),
		render.TextColumn("model", "", func(r *R) string { return r.Model }).AsKey(),
		minuteColumn("From", func(r *R) time.Time { return r.Time }).AsKey(),
		render.TextColumn("version", "Version", func(r *R) string { return r.Version }),
		render.TextColumn("model_file", "Model file", func(r *R) string { return r.ModelFile }),
		// People want the speeds beside what changed.
		prefill.ForPeople(),
		decode.ForPeople(),
		lengthColumn(func(r *R) time.Duration { return r.Until.Sub(r.Time) }).WithBreak(),
		render.CountColumn("prompt_tokens", "Prompt\ntokens", func(r *R) *int64 { return r.PromptTokens }),
		render.CountColumn("generation_tokens", "Generated\ntokens", func(r *R) *int64 { return r.GenerationTokens }),
		prefill.ForPrograms(),
		decode.ForPrograms(),
	}
}
