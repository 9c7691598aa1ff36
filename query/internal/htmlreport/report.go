// Package htmlreport decides what the HTML report shows. Package page draws it.
package htmlreport

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/incident"
	"github.com/tokrec/tokrec/query/internal/latency"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Input is what to report on, with the parts that are shown as `tokrec query` shows them.
type Input struct {
	Scope         *aggregate.Scope
	IncludeProbes bool
	// Window is the scope's, in words.
	Window string
	// UsageByOwner is nil where there are no owners.
	Usage, UsageByOwner, Opening *render.Sheet
	UsageNotes, Warnings         []string
	// Users is empty where no gateway shows any.
	Users page.Section
	// NoRows, unless nil, says why Usage is empty.
	NoRows     *notes.Note
	Events     []Event
	Statements Statements
}

// Event is a restart, an outage or the like.
type Event struct {
	Target string
	Kind   store.EventKind
	Time   time.Time
	Length time.Duration
}

// Report is a page, which no longer needs the ledger, and the warnings that stand at its top.
type Report struct {
	Page     *page.Page
	Warnings []string
}

// builder holds the work in progress of one [Build].
type builder struct {
	Input
	ctx context.Context
	// models is the window by target and model, and servers the window by target.
	models, servers *aggregate.Table
}

// percents are the percentiles that the page shows.
func percents() []float64 { return []float64{50, 95} }

// Build reads the figures and lays the page out.
func Build(ctx context.Context, input Input) (*Report, error) {
	b := &builder{Input: input, ctx: ctx}
	if err := b.readWindow(); err != nil {
		return nil, err
	}
	since, until := b.Scope.Time(b.Scope.SinceMs), b.Scope.Time(b.Scope.UntilMs)
	p := &page.Page{
		Title: "Token usage", Subtitle: describeDays(since, until), Scope: b.describeScope(), Notices: slices.Clone(b.Warnings),
		Footer: "Made by tokrec on " + b.Scope.Time(b.Scope.NowMs).Format("2 January 2006 at 15:04") + ", from the servers' own counters and logs.",
	}
	p.Covers = b.statementPages(p.Subtitle)
	periods, err := b.readPeriods()
	if err != nil {
		return nil, err
	}
	// Before any time was due to be observed there is nothing to chart, and zeros would mislead.
	if b.models.Total.Coverage() == nil || len(periods.timeline.Periods) == 0 {
		why := b.whyNoUsage()
		p.Notices = append(p.Notices, why.Text)
		p.Sections = []page.Section{b.openingSection(), b.latencySection(nil)}
		return &Report{p, append(b.Warnings, why.Message)}, nil
	}

	lanes, err := b.readLanes(&periods.timeline)
	if err != nil {
		return nil, err
	}
	found, err := incident.InScope(ctx, b.Scope)
	if err != nil {
		return nil, err
	}
	p.Figures = b.headlineFigures()
	p.Timeline = periods.timeline
	p.Timeline.Incidents = b.incidentMarks(found.Incidents)
	p.Sections = []page.Section{
		{Title: "Tokens", Charts: []page.Chart{periods.tokenChart(lanes)}},
		b.incidentSection(found.Incidents),
		{Title: "Usage by owner", Table: b.UsageByOwner},
		b.Users,
		{Title: "Usage", Table: b.Usage, Notes: append(b.UsageNotes, "Coverage is the share of the servers' time that was observed.")},
		{Title: "Traffic and load", Charts: periods.trafficCharts()},
		b.latencySection(periods),
		b.speedSection(periods),
		b.eventSection(),
	}
	return &Report{p, b.Warnings}, nil
}

func (b *builder) readWindow() (err error) {
	b.models, err = b.aggregate(b.Scope, aggregate.Spec{
		Grouping: aggregate.NewGrouping(0, aggregate.ByTarget, aggregate.ByModel),
		Fields:   tally.TokenFields() | store.Fields(store.Requests, store.PrefillMs, store.DecodeMs),
		Metrics:  latency.Histograms(shownMetrics()...), Probes: true, Cost: true,
	})
	if err != nil {
		return err
	}
	b.servers, err = b.aggregate(b.Scope, aggregate.Spec{
		Grouping: aggregate.NewGrouping(0, aggregate.ByTarget), Fields: tally.TokenFields(), CountsOnly: true,
	})
	return err
}

func (b *builder) aggregate(scope *aggregate.Scope, spec aggregate.Spec) (*aggregate.Table, error) {
	spec.IncludeProbes = b.IncludeProbes
	return aggregate.Run(b.ctx, scope, spec)
}

// readRows returns a table's rows without those that have only probes.
func readRows(table *aggregate.Table) []*aggregate.Row {
	return slices.DeleteFunc(slices.Clone(table.Rows), func(r *aggregate.Row) bool { return !r.IsRead() })
}

func (b *builder) whyNoUsage() notes.Note {
	switch {
	case b.NoRows != nil:
		return *b.NoRows
	case b.Opening.Rows == 0:
		return notes.New(problem.NoRows, nil, "no tick has run in this window yet. Try an earlier --since")
	}
	return notes.New(problem.OneReading, nil,
		"one reading so far. Usage is counted from the next one on: run `tokrec record` again, or wait for a tick if `tokrec status` shows a schedule")
}

// describeDays names the days that a window touches, as briefly as a person would.
func describeDays(since, until time.Time) string {
	const date = "2 January 2006"
	last := until.Add(-time.Millisecond)
	startsMonth := func(t time.Time) bool { return t.Add(-time.Millisecond).Month() != t.Month() }
	switch {
	case since.Year() != last.Year():
		return since.Format(date) + " – " + last.Format(date)
	case since.Month() != last.Month():
		return since.Format("2 January") + " – " + last.Format(date)
	case startsMonth(since) && startsMonth(until):
		return since.Format("January 2006")
	case since.Day() != last.Day():
		return since.Format("2") + "–" + last.Format(date)
	}
	return since.Format(date)
}

// describeScope names the filters too, so that a page of some servers is not taken for one of all.
func (b *builder) describeScope() string {
	parts := []string{b.Window}
	models := map[string]bool{}
	for _, r := range readRows(b.models) {
		models[r.Model] = true
	}
	if len(models) > 0 {
		parts = append(parts, plain.Count(len(readRows(b.servers)), "server")+", "+plain.Count(len(models), "model"))
	}
	addFilter := func(what string, patterns []string) {
		if len(patterns) > 0 {
			parts = append(parts, "only "+what+" matching "+strings.Join(patterns, " or "))
		}
	}
	addFilter("targets", b.Scope.Filter.Targets)
	addFilter("models", b.Scope.Filter.Models)
	addFilter("owners", b.Scope.Filter.Owners)
	addFilter("teams", b.Scope.Filter.Teams)
	addFilter("users", b.Scope.Filter.Users)
	if b.IncludeProbes {
		parts = append(parts, "probes included")
	}
	return strings.Join(parts, " · ")
}
