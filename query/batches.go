package query

import (
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/store"
)

// rowsPerBatch is about how many rows a report in batches holds at a time.
const rowsPerBatch = 20_000

// InBatches returns a report function, such as [Usage], whose memory does not grow with the number of periods.
//
// Where there are many rows, its report has no Rows. [Report.EachRow] and [Report.Write]
// then read them, a batch of periods at a time, for as long as the context lasts. Only CSV and
// JSON can be written so. The file is closed between batches, so a tick can land
// meanwhile and add to rows that are not final, but not to the total.
func InBatches[Row any](
	ask func(context.Context, store.DB, Request) (*Report[Row], error),
) func(context.Context, store.DB, Request) (*Report[Row], error) {
	return func(ctx context.Context, db store.DB, r Request) (*Report[Row], error) {
		_, isGrouped := any(new(Row)).(grouped)
		hasShortPeriods := r.Step != 0 || r.grouping().Unit == calendar.Hour
		if !isGrouped || !hasShortPeriods {
			return ask(ctx, db, r)
		}
		plan, err := view(ctx, db, r, planBatches)
		if err != nil {
			return nil, err
		}
		if len(plan.edgesMs)*plan.targets <= rowsPerBatch {
			return ask(ctx, db, r)
		}

		// The window as one period has the same total, notes, and columns for programs.
		report, err := ask(ctx, db, plan.request.withoutPeriods())
		if err != nil || len(report.Rows) == 0 {
			return report, err
		}
		periodsPerBatch := max(1, rowsPerBatch/len(report.Rows))
		report.Rows = nil
		report.eachBatch = func(visit func([]Row) error) error {
			report.estimatedInRows = 0
			for first := 0; first < len(plan.edgesMs)-1; first += periodsPerBatch {
				batch, err := ask(ctx, db, plan.part(first, first+periodsPerBatch))
				if err != nil {
					return err
				}
				report.estimatedInRows += batch.estimatedInRows
				if err := visit(batch.Rows); err != nil {
					return err
				}
			}
			report.renewEstimatedNote()
			return nil
		}
		return report, nil
	}
}

// batchPlan is a request with a fixed window, and the edges of its periods.
type batchPlan struct {
	request Request
	edgesMs []int64
	targets int
}

func planBatches(s *scope) (batchPlan, error) {
	edgesMs, err := s.PeriodEdgesMs(s.request.grouping())
	return batchPlan{s.fixedRequest(), edgesMs, len(s.Targets)}, err
}

// part returns the request for the periods from first up to, but not including, end.
func (p batchPlan) part(first, end int) Request {
	r := p.request
	r.Since = time.UnixMilli(p.edgesMs[first])
	r.Until = time.UnixMilli(p.edgesMs[min(end, len(p.edgesMs)-1)])
	r.wholeWindow = timerange.Range{FromMs: p.request.Since.UnixMilli(), UntilMs: p.request.Until.UnixMilli()}
	return r
}

func (r Request) withoutPeriods() Request {
	r.Step = 0
	if slices.Contains(r.By, Hour) {
		r.By = slices.DeleteFunc(slices.Clone(r.By), func(by Dimension) bool { return by == Hour })
		if len(r.By) == 0 {
			r.By = []Dimension{None}
		}
	}
	return r
}

// EachRow visits the rows in order, also those of a report from [InBatches].
func (r *Report[Row]) EachRow(visit func(Row)) error {
	visitAll := func(rows []Row) error {
		for _, row := range rows {
			visit(row)
		}
		return nil
	}
	if r.eachBatch != nil {
		return r.eachBatch(visitAll)
	}
	return visitAll(r.Rows)
}
