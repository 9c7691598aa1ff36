package show

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// RunPrinter writes one target's runs as they end.
type RunPrinter struct {
	Style   table.Style
	started bool
	number  int
}

// Print writes a run's line, and before the first a header.
func (p *RunPrinter) Print(w io.Writer, run recorder.ProbeRun) error {
	const layout = "%-7s %8s %8s %8s %8s %8s %8s %9s %9s"
	if !p.started {
		p.started = true
		title := "Probing " + run.Model + " on " + run.Target
		if run.Model == run.Target { // the server has not named its model
			title = "Probing " + run.Target
		}
		if run.Replica != "" {
			title += ", replica " + run.Replica
		}
		fmt.Fprintf(w, "%s\n\n", p.Style.Paint(table.Bold, plain.Text(title)))
		fmt.Fprintln(w, p.Style.Paint(table.Bold, fmt.Sprintf(layout, "", "TTFT", "TPOT", "Whole", "Max gap", "Prompt", "Reply", "Prefill", "Decode")))
		fmt.Fprintln(w, p.Style.Paint(table.Bold, fmt.Sprintf(layout, "Run", "ms", "ms", "ms", "ms", "tokens", "tokens", "tokens/s", "tokens/s")))
	}
	name := "warm-up"
	if !run.Warmup {
		p.number++
		name = strconv.Itoa(p.number)
	}
	if run.Error != "" {
		const indent = "\n        "
		reason := table.Wrap(plain.Text("failed: "+Failure(run)), p.Style.Columns()-len(indent))
		_, err := fmt.Fprintf(w, "%-7s %s\n", name, p.Style.Paint(table.Red, strings.Join(reason, indent)))
		return err
	}
	figure := func(value int64, units float64) string {
		switch {
		case value == store.Unknown:
			return unknown(p.Style)
		case units == 1:
			return plain.Int(value)
		}
		return plain.Number(float64(value) / units)
	}
	_, err := fmt.Fprintf(w, layout+"\n", name,
		figure(run.TTFTUs, 1000), figure(run.TPOTUs, 1000), figure(run.EndToEndUs, 1000), figure(run.MaxGapUs, 1000),
		figure(run.PromptTokens, 1), figure(run.GenerationTokens, 1),
		figure(run.PrefillTokensPerHour, 3600), figure(run.DecodeTokensPerHour, 3600))
	return err
}

// End writes a blank line after the runs, if there were any.
func (p *RunPrinter) End(w io.Writer) {
	if p.started {
		fmt.Fprintln(w)
	}
}

// Failure says why a run failed, with the server's own words.
func Failure(run recorder.ProbeRun) string {
	if run.ServerMessage == "" {
		return run.Error
	}
	return run.Error + " (the server says: " + run.ServerMessage + ")"
}

// Load describes how busy a server is.
func Load(load recorder.Load) string {
	var parts []string
	if load.Running != store.Unknown {
		parts = append(parts, plain.Int(load.Running)+" running")
	}
	if load.Waiting != store.Unknown {
		parts = append(parts, plain.Int(load.Waiting)+" waiting")
	}
	if load.KVCacheBasisPoints != store.Unknown {
		parts = append(parts, fmt.Sprintf("KV cache %.1f%% full", float64(load.KVCacheBasisPoints)/100))
	}
	if load.Slots != store.Unknown {
		parts = append(parts, fmt.Sprintf("%d of %s busy", load.BusySlots, plain.Count(load.Slots, "slot")))
	}
	if parts == nil {
		return "the server does not show its load"
	}
	return strings.Join(parts, ", ")
}

// Metrics writes one target's runs as METRIC lines, leaving out what is unknown.
func Metrics(w io.Writer, runs []query.ProbeRow) {
	metric := func(name string, value *float64) {
		if value != nil {
			fmt.Fprintf(w, "METRIC %s=%.3f\n", name, *value)
		}
	}
	rows := query.LatencyOf(runs, time.UTC).Rows
	latency := func(name string) query.LatencyRow {
		if at := slices.IndexFunc(rows, func(r query.LatencyRow) bool { return r.Metric == name }); at >= 0 {
			return rows[at]
		}
		return query.LatencyRow{}
	}
	whole := latency("e2e")
	ttft := latency("ttft").MeanMs
	tpot := latency("tpot").MeanMs
	for _, p := range whole.Percentiles {
		if p.Percent == 50 || p.Percent == 95 {
			metric(fmt.Sprintf("p%v_ms", p.Percent), p.Ms)
		}
	}
	metric("mean_ms", whole.MeanMs)
	metric("ttft_ms", ttft)
	metric("tpot_ms", tpot)
	if ttft != nil && tpot != nil {
		metric("latency_ms", new(*ttft+*tpot))
	}
	var speedSum, counted float64
	for _, run := range runs {
		if run.GenerationTokens != store.Unknown && run.EndToEndUs > 0 {
			speedSum += float64(run.GenerationTokens) * 1e6 / float64(run.EndToEndUs)
			counted++
		}
	}
	if counted > 0 {
		metric("completion_tps_mean", new(speedSum/counted))
	}
	fmt.Fprintf(w, "METRIC success_count=%d\n", whole.Count)
}
