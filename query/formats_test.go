package query_test

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
)

func TestWrite_NamesStayText(t *testing.T) {
	for _, test := range []struct{ name, inCSV, inMarkdown string }{
		{"=cmd|x", "'=cmd|x", `=cmd\|x`},
		{"+1", "'+1", "+1"},
		{"@sum(1)", "'@sum(1)", "@sum(1)"},
		{`a,"b";=c`, `a,"b";=c`, `a,"b";=c`},
		{"two\nlines", "two\nlines", `two\\nlines`},
		{"通义千问", "通义千问", "通义千问"},
		{"<b>[x](y)*_`", "<b>[x](y)*_`", "\\<b\\>\\[x\\](y)\\*\\_\\`"},
		{"\x1b[2J\u202e", "\x1b[2J\u202e", `\\x1b\[2J\\u202e`},
	} {
		t.Run(test.inMarkdown, func(t *testing.T) {
			s := newSite(t)
			s.server("brain", sim.VLLM, test.name)
			s.tick("10:00", "brain")
			request := s.between("09:00", "11:00", query.Owner, query.Model)
			request.Billing.Owners = []query.Ownership{{Name: test.name}}
			report := reportOf(s, query.Usage, request)

			records, err := csv.NewReader(strings.NewReader(textOf(s, report, query.CSV, query.Style{}))).ReadAll()
			if err != nil || len(records) != 2 || records[1][2] != test.inCSV || records[1][3] != test.inCSV {
				t.Errorf("the CSV reads as %q, %v", records, err)
			}
			var parsed struct{ Rows, Opening []struct{ Model string } }
			err = json.Unmarshal([]byte(textOf(s, report, query.JSON, query.Style{})), &parsed)
			if err != nil || parsed.Rows[0].Model != test.name || parsed.Opening[0].Model != test.name {
				t.Errorf("the JSON reads as %q, %v", parsed, err)
			}
			s.wantLine(strings.Split(textOf(s, report, query.Markdown, query.Style{}), "\n"), "| "+test.inMarkdown+" | "+test.inMarkdown+" | 0 |")
			for _, format := range []query.Format{query.Table, query.CSV, query.JSON, query.Markdown} {
				out := textOf(s, report, format, query.Style{Terminal: true})
				if strings.ContainsFunc(out, func(r rune) bool { return plain.IsActive(r) && r != '\n' && r != '\r' }) {
					t.Errorf("a terminal would act on %q", out)
				}
			}
		})
	}
}

func TestWrite_CSVHasTheDocumentedColumnsAndCRLF(t *testing.T) {
	s := newPair(t)
	r := s.between("08:00", "09:00")
	const group = "period_start,period_end,target,model,"
	for want, got := range map[string]string{
		group + "prompt_tokens,generation_tokens,requests,generation_tokens_per_second,decode_tokens_per_second," +
			"requests_per_minute,ttft_p50_ms,ttft_p95_ms,ttft_source,restarts,coverage," +
			"traffic_ttft_p50_ms,traffic_ttft_p95_ms,cost,currency": csvOf(s, query.Summary, r),
		group + "prompt_tokens,cached_tokens,generation_tokens,requests,probe_tokens,estimated_tokens," +
			"restarts,coverage,final,cost,currency": csvOf(s, query.Usage, r),
		group + "seconds,prompt_tokens_per_second,generation_tokens_per_second,peak_generation_tokens_per_second," +
			"prefill_tokens_per_second,decode_tokens_per_second,draft_acceptance": csvOf(s, query.Throughput, r),
		group + "requests,requests_per_minute,peak_requests_per_minute,finished_length,aborted,failed," +
			"mean_prompt_tokens,mean_generation_tokens,max_context_tokens,over_context": csvOf(s, query.Requests, r),
		group + "running_mean,running_max,waiting_mean,waiting_max,kv_cache_max,preemptions," +
			"queue_mean_ms,prefill_mean_ms,decode_mean_ms": csvOf(s, query.Load, r),
		"time,until,target,model,kind,metric,value_ms,usual_ms,cause,detail,source": csvOf(s, query.Incidents, r),
		"time,until,target,model,version,model_file,prompt_tokens,generation_tokens," +
			"prefill_tokens_per_second,decode_tokens_per_second": csvOf(s, query.Runs, r),
		"time,until,target,kind,detail": csvOf(s, query.Events, r),
	} {
		if got != want+"\r\n" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func csvOf[Row any](s *site, ask reportFunc[Row], r query.Request) string {
	return textOf(s, reportOf(s, ask, r), query.CSV, query.Style{})
}

// newUneven is busy from 10:00, less so from 10:10, idle from 10:20, unobserved from 10:30, and barely used from 10:40.
func newUneven(t *testing.T) (*site, query.Request) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Prompt: 70_000})
	s.tick("10:10", "brain")
	brain.Serve(sim.Request{Prompt: 30_000})
	s.tick("10:20", "brain")
	s.tick("10:30", "brain")
	s.at("10:40")
	brain.Restart()
	brain.Serve(sim.Request{Prompt: 100})
	s.tick("11:00", "brain")
	return s, s.between("10:00", "11:00")
}

func TestTable_SparklineTellsGapsFromZerosFromLittle(t *testing.T) {
	s, request := newUneven(t)
	request.Activity = true
	report := reportOf(s, query.Summary, request)
	for style, want := range map[query.Style]string{
		{Unicode: true}:            " ████▄▄▄▄▁▁▁▁····▂▂▂▂▂▂▂▂\n",
		{Unicode: true, Width: 76}: " ██▄▄▁▁··▂▂▂▂\n",
		{}:                         " ####====____....--------\n",
	} {
		s.wantLine([]string{textOf(s, report, query.Table, style)}, want)
	}
}

func TestTable_BarsTellGapsFromZerosFromLittle(t *testing.T) {
	s, request := newUneven(t)
	request.By = []query.Dimension{query.None}
	report := reportOf(s, query.Usage, stepped(request, 10*time.Minute))
	report.Notes = nil
	want := `Usage, Mon 2026-11-02 10:00 to Mon 2026-11-02 11:00 (UTC)

               Prompt  of which  Generated
From           tokens    cached     tokens  Requests  Coverage  Tokens
────────────  ───────  ────────  ─────────  ────────  ────────  ────────────────
Nov 02 10:00   70,000         0          0         1      100%  ████████████████
Nov 02 10:10   30,000         0          0         1      100%  ██████▉
Nov 02 10:20        0         0          0         0      100%
Nov 02 10:30        0         0          0         0        0%  ················
Nov 02 10:40       50         0          0         0      100%  ▏
Nov 02 10:50       50         0          0         1      100%  ▏
────────────  ───────  ────────  ─────────  ────────  ────────  ────────────────
Total         100,100         0          0         3     83.3%
`
	if diff := cmp.Diff(want, textOf(s, report, query.Table, query.Style{Unicode: true, Width: 80})); diff != "" {
		t.Error(diff)
	}
}

func TestTable_TellsTheTwoHoursOfALongNightApart(t *testing.T) {
	s := newSite(t)
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	s.clock.Set(time.Date(2026, 10, 25, 0, 0, 0, 0, time.UTC))
	s.server("brain", sim.VLLM, "qwen")
	s.record(false, "brain")
	report := reportOf(s, query.Usage, query.Request{Now: s.clock.Now().Add(90 * time.Minute), Zone: berlin, By: []query.Dimension{query.Hour}})
	lines := strings.Split(textOf(s, report, query.Table, query.Style{}), "\n")
	s.wantLine(lines, "Oct 25 02:00  ")
	s.wantLine(lines, "Oct 25 02:00 CET ")
}

func TestTable_EveryReportFitsAndIsASCIIWhereAsked(t *testing.T) {
	s := newSite(t)
	names := []string{"gpu-node-17.cluster.example.org", "attic"}
	long := s.server(names[0], sim.VLLM, "unsloth/Meta-Llama-3.1-405B-Instruct-bnb-4bit-with-a-long-tail")
	s.server(names[1], sim.LlamaCpp, "gemma")
	s.tick("10:00", names...)
	long.Restart()
	long.Serve(sim.Request{Prompt: 98_765_432_100, Generation: 1_000_000, Decode: time.Hour})
	s.tick("11:30", names...)
	for _, by := range [][]query.Dimension{nil, {query.Day}, {query.Hour, query.Owner, query.Target, query.Model}} {
		r := s.between("09:00", "12:00", by...)
		r.Activity = true
		r.Billing = query.Billing{
			Prices: []query.Price{{Prompt: priceOf("3"), Generation: priceOf("15")}}, Owners: []query.Ownership{{Name: "computational-biology"}},
		}
		wantFit(s, query.Summary, r)
		wantFit(s, query.Usage, r)
		wantFit(s, query.Throughput, r)
		wantFit(s, query.Requests, r)
		wantFit(s, query.Load, r)
		wantFit(s, query.Events, r)
	}
}

func wantFit[Row any](s *site, ask reportFunc[Row], r query.Request) {
	s.t.Helper()
	report := reportOf(s, ask, r)
	for style, width := range map[query.Style]int{{}: 100, {Unicode: true}: 100, {Width: 80}: 80} {
		for line := range strings.SplitSeq(textOf(s, report, query.Table, style), "\n") {
			if table.Width(line) > width || !style.Unicode && strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
				s.t.Errorf("by %v, %q does not suit %+v", r.By, line, style)
			}
		}
	}
}
