package query

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/latency"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

// ProbeRow is a row of [Probes].
type ProbeRow struct {
	Target string
	store.Probe
}

// Probes lists each stored probe with the server's load at the reading before it.
func Probes(ctx context.Context, db store.DB, r Request) (*Report[ProbeRow], error) {
	return view(ctx, db, r, (*scope).probeList)
}

func (s *scope) probeList() (*Report[ProbeRow], error) {
	report := newReport(s, "Probes", probeColumns(s.Zone))
	failed := 0
	for _, t := range s.Targets {
		probes, err := s.Tx.Probes(t, s.SinceMs, s.UntilMs)
		if err != nil {
			return nil, err
		}
		for _, p := range probes {
			if !s.Includes(t.Name, p.Model, p.AtMs) || !wildcard.MatchAny(s.request.Sources, p.Source) {
				continue
			}
			report.Rows = append(report.Rows, ProbeRow{t.Name, p})
			if p.Error != "" {
				failed++
			}
		}
		if s.request.Slowest > 0 {
			report.Rows = slowest(report.Rows, s.request.Slowest)
		} else if len(report.Rows) > aggregate.MaxRows {
			return nil, aggregate.TooManyRows()
		}
	}
	switch {
	case len(report.Rows) == 0 && len(s.request.Sources) > 0:
		report.addNotes(notes.New(problem.NoRows, nil, "no probes of that source in this window; leave out --source to see which there are"))
	case len(report.Rows) == 0:
		report.addNotes(notes.New(problem.NoRows, nil, "no probes in this window. Take some with `tokrec probe`, or at every tick with `tokrec record --probe`"))
	case s.request.Slowest == 0:
		slices.SortStableFunc(report.Rows, func(a, b ProbeRow) int { return cmp.Compare(a.AtMs, b.AtMs) })
	default:
		message := "slowest first, by the whole time"
		if failed > 0 {
			message += ". The " + plain.Count(failed, "failed probe") + " cannot be ranked; leave out --slowest to see every one"
		}
		report.addNotes(notes.New(notes.Method, nil, message))
	}
	showModelIfNeeded(report, func(r *ProbeRow) (target, model string) { return r.Target, r.Model })
	footnoteErrors(report)
	return report, nil
}

// footnoteErrors numbers the reasons for failure, which are too long for a table's row and mostly repeat.
func footnoteErrors(report *Report[ProbeRow]) {
	marks := map[string]string{}
	for _, r := range report.Rows {
		if r.Error != "" && marks[r.Error] == "" {
			marks[r.Error] = "(" + strconv.Itoa(len(marks)+1) + ")"
			text := marks[r.Error] + " " + r.Error
			report.addNotes(notes.Note{Kind: notes.FailedProbes, Message: text, Text: text})
		}
	}
	report.columns = append(report.columns, render.NewColumn("", "Failed", render.Text, func(r *ProbeRow) render.Cell {
		return render.Cell{Known: len(marks) > 0, Text: marks[r.Error]}
	}))
}

func slowest(rows []ProbeRow, count int) []ProbeRow {
	slices.SortStableFunc(rows, func(a, b ProbeRow) int { return cmp.Compare(b.EndToEndUs, a.EndToEndUs) })
	return rows[:min(count, len(rows))]
}

func probeColumns(zone *time.Location) []render.ColumnOf[ProbeRow] {
	type R = ProbeRow
	ms := func(name, title string, us func(*R) int64) render.ColumnOf[R] {
		return render.FloatColumn(name, title, render.Millis, func(r *R) *float64 { return knownPer(us(r), 1000) })
	}
	return []render.ColumnOf[R]{
		render.TimeColumn("time", "Time", func(r *R) time.Time { return time.UnixMilli(r.AtMs).In(zone) }).AsKey(),
		render.TextColumn("target", "Target", func(r *R) string { return r.Target }).AsKey(),
		render.TextColumn("model", "", func(r *R) string { return r.Model }),
		render.TextColumn("source", "Source", func(r *R) string { return r.Source }),
		ms("ttft_ms", "TTFT\nms", func(r *R) int64 { return r.TTFTUs }),
		ms("tpot_ms", "TPOT\nms", func(r *R) int64 { return r.TPOTUs }),
		ms("e2e_ms", "Whole\nms", func(r *R) int64 { return r.EndToEndUs }),
		ms("max_gap_ms", "Max gap\nms", func(r *R) int64 { return r.MaxGapUs }),
		render.CountColumn("prompt_tokens", "", func(r *R) *int64 { return known(r.PromptTokens) }),
		render.CountColumn("generation_tokens", "", func(r *R) *int64 { return known(r.GenerationTokens) }),
		render.FloatColumn("prefill_tokens_per_second", "", render.Rate, func(r *R) *float64 { return knownPer(r.PrefillTokensPerHour, 3600) }),
		render.FloatColumn("decode_tokens_per_second", "", render.Rate, func(r *R) *float64 { return knownPer(r.DecodeTokensPerHour, 3600) }),
		render.CountColumn("running", "Running", func(r *R) *int64 { return known(r.Running) }),
		render.CountColumn("waiting", "Waiting", func(r *R) *int64 { return known(r.Waiting) }),
		render.FloatColumn("kv_cache", "KV\ncache", render.Share, func(r *R) *float64 { return knownPer(r.KVCacheBasisPoints, 10_000) }),
		render.ProseColumn("error", "", func(r *R) string { return r.Error }),
	}
}

// LatencyOf is [Latency] for probes at hand instead of a ledger's.
func LatencyOf(runs []ProbeRow, zone *time.Location) *Report[LatencyRow] {
	report := &Report[LatencyRow]{columns: latencyColumns(Request{})}
	if len(runs) > 0 {
		report.Since = time.UnixMilli(runs[0].AtMs).In(zone)
		report.Until = time.UnixMilli(runs[len(runs)-1].AtMs + 1).In(zone)
	}
	var groups []Group
	rows := map[Group]*aggregate.Row{}
	for i, run := range runs {
		group := Group{PeriodStart: report.Since, PeriodEnd: report.Until, Target: run.Target, Model: run.Model}
		if rows[group] == nil {
			groups = append(groups, group)
			rows[group] = &aggregate.Row{}
		}
		rows[group].Probes = append(rows[group].Probes, &runs[i].Probe)
	}
	for _, group := range groups {
		report.Rows = append(report.Rows, latencyRows(Request{}, group, rows[group])...)
	}
	report.addNotes(latency.MarkNotes(percentilesOf(report.Rows))...)
	return report
}

// WriteRunsJSON writes probes at hand as {"runs": [as in Probes], "rows": [as in Latency]}.
func WriteRunsJSON(w io.Writer, runs []ProbeRow, zone *time.Location) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, "{\n  \"runs\": ")
	if err := render.JSONRows(out, render.SheetOf(runs, nil, probeColumns(zone))); err != nil {
		return err
	}
	fmt.Fprint(out, ",\n  \"rows\": ")
	if err := render.JSONRows(out, LatencyOf(runs, zone).sheet()); err != nil {
		return err
	}
	fmt.Fprint(out, "\n}\n")
	return out.Flush()
}
