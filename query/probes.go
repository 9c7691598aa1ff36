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
	report := newReport(s, "Probes", probeColumns(s.zone()))
	failed := 0
	for _, t := range s.targets {
		probes, err := s.tx.Probes(t, s.sinceMs, s.untilMs)
		if err != nil {
			return nil, err
		}
		for _, p := range probes {
			if !passes(s.Models, p.Model) || !passes(s.Sources, p.Source) {
				continue
			}
			if report.Rows = append(report.Rows, ProbeRow{t.Name, p}); p.Error != "" {
				failed++
			}
		}
		if s.Slowest > 0 {
			report.Rows = slowest(report.Rows, s.Slowest)
		} else if len(report.Rows) > maxRows {
			return nil, errTooManyRows()
		}
	}
	switch {
	case len(report.Rows) == 0 && len(s.Sources) > 0:
		report.Notes = []string{"No probes of that source in this window; leave out --source to see which there are."}
	case len(report.Rows) == 0:
		report.Notes = []string{"No probes in this window. Take some with `tokrec probe`, or at every tick with `tokrec record --probe`."}
	case s.Slowest == 0:
		slices.SortStableFunc(report.Rows, func(a, b ProbeRow) int { return cmp.Compare(a.AtMs, b.AtMs) })
	default:
		report.Notes = []string{"Slowest first, by the whole time."}
		if failed > 0 {
			report.Notes[0] += " The " + plain.Count(failed, "failed probe") + " cannot be ranked; leave out --slowest to see every one."
		}
	}
	nameSeveralModels(report)
	footnoteErrors(report)
	return report, nil
}

// nameSeveralModels gives the table a model column only where a target does not imply one.
func nameSeveralModels(report *Report[ProbeRow]) {
	models := map[string]string{}
	for _, r := range report.Rows {
		if model, seen := models[r.Target]; seen && model != r.Model {
			report.columns[slices.IndexFunc(report.columns, func(c column[ProbeRow]) bool { return c.Name == "model" })].Title = "Model"
			return
		}
		models[r.Target] = r.Model
	}
}

// footnoteErrors numbers the reasons for failure, which are too long for a table's row and mostly repeat.
func footnoteErrors(report *Report[ProbeRow]) {
	marks := map[string]string{}
	for _, r := range report.Rows {
		if r.Error != "" && marks[r.Error] == "" {
			marks[r.Error] = "(" + strconv.Itoa(len(marks)+1) + ")"
			report.Notes = append(report.Notes, marks[r.Error]+" "+r.Error)
		}
	}
	report.columns = append(report.columns, newColumn("", "Failed", render.Text, func(r *ProbeRow) render.Cell {
		return render.Cell{Known: len(marks) > 0, Text: marks[r.Error]}
	}))
}

func slowest(rows []ProbeRow, count int) []ProbeRow {
	slices.SortStableFunc(rows, func(a, b ProbeRow) int { return cmp.Compare(b.EndToEndUs, a.EndToEndUs) })
	return rows[:min(count, len(rows))]
}

func probeColumns(zone *time.Location) []column[ProbeRow] {
	type R = ProbeRow
	ms := func(name, title string, us func(*R) int64) column[R] {
		return floatColumn(name, title, render.Millis, func(r *R) *float64 { return knownPer(us(r), 1000) })
	}
	return []column[R]{
		timeColumn("time", "Time", func(r *R) time.Time { return time.UnixMilli(r.AtMs).In(zone) }).key(),
		textColumn("target", "Target", func(r *R) string { return r.Target }).key(),
		textColumn("model", "", func(r *R) string { return r.Model }),
		textColumn("source", "Source", func(r *R) string { return r.Source }),
		ms("ttft_ms", "TTFT\nms", func(r *R) int64 { return r.TTFTUs }),
		ms("tpot_ms", "TPOT\nms", func(r *R) int64 { return r.TPOTUs }),
		ms("e2e_ms", "Whole\nms", func(r *R) int64 { return r.EndToEndUs }),
		ms("max_gap_ms", "Max gap\nms", func(r *R) int64 { return r.MaxGapUs }),
		countColumn("prompt_tokens", "", func(r *R) *int64 { return known(r.PromptTokens) }),
		countColumn("generation_tokens", "", func(r *R) *int64 { return known(r.GenerationTokens) }),
		floatColumn("prefill_tokens_per_second", "", render.Rate, func(r *R) *float64 { return knownPer(r.PrefillTokensPerHour, 3600) }),
		floatColumn("decode_tokens_per_second", "", render.Rate, func(r *R) *float64 { return knownPer(r.DecodeTokensPerHour, 3600) }),
		countColumn("running", "Running", func(r *R) *int64 { return known(r.Running) }),
		countColumn("waiting", "Waiting", func(r *R) *int64 { return known(r.Waiting) }),
		floatColumn("kv_cache", "KV\ncache", render.Share, func(r *R) *float64 { return knownPer(r.KVCacheBasisPoints, 10_000) }),
		proseColumn("error", "", func(r *R) string { return r.Error }),
	}
}

// LatencyOf is [Latency] for probes at hand instead of a ledger's.
func LatencyOf(runs []ProbeRow, zone *time.Location) *Report[LatencyRow] {
	report := &Report[LatencyRow]{columns: latencyColumns(Request{})}
	if len(runs) > 0 {
		report.Since, report.Until = time.UnixMilli(runs[0].AtMs).In(zone), time.UnixMilli(runs[len(runs)-1].AtMs+1).In(zone)
	}
	var rows []*row
	for i, run := range runs {
		group := Group{PeriodStart: report.Since, PeriodEnd: report.Until, Target: run.Target, Model: run.Model}
		at := slices.IndexFunc(rows, func(r *row) bool { return r.Group == group })
		if at < 0 {
			at, rows = len(rows), append(rows, &row{Group: group})
		}
		rows[at].probes = append(rows[at].probes, &runs[i].Probe)
	}
	for _, r := range rows {
		report.Rows = append(report.Rows, latencyRows(Request{}, r)...)
	}
	report.Notes = fewSamplesNotes(percentilesOf(report.Rows))
	return report
}

// WriteRunsJSON writes probes at hand as {"runs": [as in Probes], "rows": [as in Latency]}.
func WriteRunsJSON(w io.Writer, runs []ProbeRow, zone *time.Location) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, "{\n  \"runs\": ")
	render.JSONRows(out, sheetOf(runs, nil, probeColumns(zone)))
	fmt.Fprint(out, ",\n  \"rows\": ")
	render.JSONRows(out, LatencyOf(runs, zone).sheet())
	fmt.Fprint(out, "\n}\n")
	return out.Flush()
}
