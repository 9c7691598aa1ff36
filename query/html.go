package query

import (
	"context"
	"io"
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/htmlreport"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/store"
)

// WriteHTML writes one self-contained page of headline figures, incidents, charts
// and the usage table. It takes the request's window, zone, filters and billing, and
// chooses the rows and periods itself. Of By, it takes only [Team] and [User], for a table
// of all of those. The file is closed before w is written to.
//
// The warnings, such as that the window is empty, stand at the top of the page too.
func WriteHTML(ctx context.Context, w io.Writer, db store.DB, r Request) (warnings []string, err error) {
	whoAsked := slices.DeleteFunc(slices.Clone(r.By), func(by Dimension) bool { return by != Team && by != User })
	r.By = nil
	r.Step = 0
	report, err := view(ctx, db, r, func(s *scope) (*htmlreport.Report, error) { return s.htmlReport(whoAsked) })
	if err != nil {
		return nil, err
	}
	return report.Warnings, report.Page.Write(w)
}

// htmlReport hands over the reports that the page shows as `tokrec query` does.
func (s *scope) htmlReport(whoAsked []Dimension) (*htmlreport.Report, error) {
	hasOwners := s.Billing.HasOwners(s.Window())
	detailed := s
	if hasOwners {
		detailed = s.by(Owner, Target, Model)
	}
	usage, err := detailed.usage()
	if err != nil {
		return nil, err
	}
	input := htmlreport.Input{
		Scope: &s.Scope, IncludeProbes: s.request.IncludeProbes, Window: describeWindow(usage.Since, usage.Until),
		Usage: usage.sheet(), Opening: openingSheet(usage.Opening), UsageNotes: usage.Notes, Warnings: usage.Warnings,
	}
	if hasOwners {
		byOwner, err := s.by(Owner).usage()
		if err != nil {
			return nil, err
		}
		input.UsageByOwner = byOwner.sheet()
	}
	if input.Users, err = s.userSection(whoAsked); err != nil {
		return nil, err
	}
	if s.request.Statements && s.Billing.Currency(s.Window()) != "" {
		input.Statements, err = s.statementsInput(usage.WhyNotFinal() == "")
		if err != nil {
			return nil, err
		}
	}
	if at := slices.IndexFunc(usage.notes, func(n notes.Note) bool { return n.Kind == problem.NoRows }); at >= 0 {
		input.NoRows = &usage.notes[at]
	}
	events, err := s.events()
	if err != nil {
		return nil, err
	}
	for _, e := range events.Rows {
		input.Events = append(input.Events, htmlreport.Event{Target: e.Target, Kind: e.Kind, Time: e.Time, Length: max(e.Until.Sub(e.Time), 0)})
	}
	return htmlreport.Build(s.ctx, input)
}
