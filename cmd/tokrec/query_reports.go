package main

import (
	"context"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// queryReports lists the reports of `tokrec query`. Its help, its checks of the flags and completion all come from here.
func queryReports() []queryReport {
	return []queryReport{
		{name: overviewName, isList: true, flags: []string{"--price"}, answer: answerOverview},
		groupedReport("summary", query.Summary, "--price"),
		groupedReport("usage", query.Usage, "--price"),
		groupedReport("throughput", query.Throughput),
		groupedReport("requests", query.Requests),
		groupedReport("latency", query.Latency, "--percentiles", "--metric", "--source"),
		groupedReport("load", query.Load),
		listReport("incidents", query.Incidents),
		listReport("runs", query.Runs),
		listReport("events", query.Events),
		listReport("probes", query.Probes, "--source", "--slowest"),
	}
}

type queryReport struct {
	name string
	// isList is set for a report whose rows are not grouped.
	isList bool
	// flags are those that it takes and some other reports do not.
	flags  []string
	answer func(context.Context, *workspace, question) error
}

// question is what to print of a report.
type question struct {
	request query.Request
	// earlier, unless nil, is the request to compare with.
	earlier  *query.Request
	format   query.Format
	allNotes bool
}

type reportFunc[Row any] = func(context.Context, store.DB, query.Request) (*query.Report[Row], error)

func listReport[Row any](name string, ask reportFunc[Row], flags ...string) queryReport {
	answer := func(ctx context.Context, w *workspace, q question) error {
		report, err := ask(ctx, w.db, q.request)
		if err != nil {
			return err
		}
		return printReport(w, report, q)
	}
	return queryReport{name: name, isList: true, flags: flags, answer: answer}
}

func groupedReport[Row query.GroupedRow](name string, ask reportFunc[Row], flags ...string) queryReport {
	answer := func(ctx context.Context, w *workspace, q question) error {
		q.request.Activity = q.format == query.Table && q.earlier == nil
		askNow := ask
		if q.earlier == nil && (q.format == query.CSV || q.format == query.JSON) {
			askNow = query.InBatches(ask)
		}
		report, err := askNow(ctx, w.db, q.request)
		if err != nil {
			return err
		}
		if q.earlier != nil {
			before, err := ask(ctx, w.db, *q.earlier)
			if err != nil {
				return err
			}
			report = query.Compare(report, before)
		}
		return printReport(w, report, q)
	}
	return queryReport{name: name, flags: flags, answer: answer}
}

const overviewName = "overview"

func answerOverview(ctx context.Context, w *workspace, q question) error {
	report, err := query.Overview(ctx, w.db, q.request)
	if err != nil {
		return err
	}
	if q.format != query.Table {
		return printReport(w, report.Report, q)
	}
	style := w.queryStyle()
	style.FewNotes = !q.allNotes
	err = report.WriteScreen(w.stdout, style)
	warnOf(w, report.Report, q.format)
	return err
}

// reportNamed takes one of reportNames.
func reportNamed(name string) queryReport {
	reports := queryReports()
	return reports[slices.IndexFunc(reports, func(r queryReport) bool { return r.name == name })]
}

// reportNames is the enum of the report argument.
func reportNames() string {
	var names []string
	for _, report := range queryReports() {
		names = append(names, report.name)
	}
	return strings.Join(names, ", ")
}

func reportsThatTake(flag string) string {
	var commands []string
	for _, report := range queryReports() {
		if slices.Contains(report.flags, flag) {
			commands = append(commands, "`tokrec query "+report.name+"`")
		}
	}
	return plain.List(commands)
}
