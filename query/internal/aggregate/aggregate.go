// Package aggregate adds a ledger's intervals up into rows of figures. It holds no wording and no formatting.
//
// [Run] cuts the window into slices, at the periods' edges and wherever a price or
// an owner begins. It then reads the targets side by side (readers.go), each into a
// cell for each slice and model (cells.go), and adds each cell to the rows that it
// belongs to (fold.go), if need be user by user (users.go). Last, it finds peak rates (peaks.go), and marks the rows that a
// tick could still change (finality.go).
package aggregate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/users"
	"github.com/tokrec/tokrec/store"
)

// Spec says which rows and figures a report needs, so that no more than that is decoded.
type Spec struct {
	Grouping Grouping
	// Fields are read beside the tokens and restarts, which every row has.
	Fields  store.FieldSet
	Metrics []store.Metric
	// Peak, unless 0, is the field whose peak rate is wanted.
	Peak store.Field
	// Probes and Cost ask for [Row.Probes] and [Row.Cost].
	Probes, Cost bool
	// Owners asks for [Table.Unowned] to be right where an owner names users, however the rows are grouped.
	Owners bool
	// IncludeProbes and CountsOnly are as in [tally.Options].
	IncludeProbes, CountsOnly bool
	// WholeWindow is set where the table is one batch of a longer report, whose columns it must fill.
	WholeWindow timerange.Range
}

// Table is the rows of a scope.
type Table struct {
	Scope *Scope
	Spec  Spec
	// Rows are in order of period, and then of the grouping's keys.
	Rows []*Row
	// Total is the window as one row.
	Total Row
	// Targets are those that have rows.
	Targets []*TargetPart
	// OpenTargets are those that keep the total from being final. Some may have no rows.
	OpenTargets []string
	// Currency is empty unless the spec asks for cost and there are prices.
	Currency string
	// HasHourlyPrice says that the rows have UpHours.
	HasHourlyPrice bool

	// Unpriced lists the models with tokens that no price covers, and Unowned those with usage that has no owner.
	Unpriced, Unowned []billing.ModelOnTarget
	// Undiscounted lists the models that have a price for cached tokens, but did not report any.
	Undiscounted []billing.ModelOnTarget

	// Users is nil unless the rows depend on who the users were.
	Users *users.Division

	aggregator *aggregator
}

// EstimatedInRows adds up the rows' estimated tokens. That is more than the total has, which only the window's edges cut.
func (t *Table) EstimatedInRows() (tokens int64) {
	for _, row := range t.Rows {
		tokens += row.EstimatedTokens()
	}
	return tokens
}

// HasMixedCurrencies reports whether the window has costs in more than one currency.
func (t *Table) HasMixedCurrencies() bool { return t.Total.charge.hasMixedCurrencies }

// TargetPart is what is known of one target in a table, beside its figures.
type TargetPart struct {
	Target   *store.Target
	Coverage *Coverage
	// Models are those that have a part in the total.
	Models []string
	// LeftOut are the events in the window that pass the filter and tell of usage in no row; see [leftout.Events].
	LeftOut []store.Event
	// Lacking are the fields that the target served tokens without reporting.
	Lacking store.FieldSet
	// Requests are the target's, and TokenlessRequests those of them whose tokens nothing records.
	Requests, TokenlessRequests int64
	// PromptTokens are the target's, and UnsplitPromptTokens those of them whose cached part is unknown.
	PromptTokens, UnsplitPromptTokens int64

	// members are the target's rows in the period that was added last.
	members []member
}

// aggregator holds the work in progress of one [Run].
type aggregator struct {
	scope *Scope
	spec  Spec
	table *Table

	// edgesMs are the periods' edges. cutsMs are the slices' edges: those, and the changes of tariff.
	edgesMs, cutsMs []int64
	// tariffCutsMs are the first edge, the changes of tariff and the last edge.
	tariffCutsMs []int64

	rowCount int
	// gateways are set with the table's Users. No filter applies to them.
	gateways []*store.Target
	// firstUserSlice is the number that the first slice has in Users, which can begin earlier.
	firstUserSlice int

	// placing guards the three maps below, since targets are read side by side.
	placing    sync.Mutex
	groups     map[Key]*group
	placements map[placementID]*placement
	// priceOrder has the time at which each price first held for a row.
	priceOrder map[billing.Rates]int64
}

// Run adds up the scope's intervals. It stops when ctx is cancelled.
func Run(ctx context.Context, scope *Scope, spec Spec) (*Table, error) {
	a := &aggregator{
		scope: scope, spec: spec,
		groups: map[Key]*group{}, placements: map[placementID]*placement{}, priceOrder: map[billing.Rates]int64{},
	}
	a.table = &Table{Scope: scope, Spec: spec, Total: Row{Key: &Key{}, Period: scope.Window()}, aggregator: a}
	if spec.Cost {
		a.table.Currency = scope.Billing.Currency(scope.Window())
		a.table.HasHourlyPrice = scope.Billing.HasHourlyPrice(spec.WholeWindow.Hull(scope.Window()))
	}
	if err := a.cutWindow(); err != nil {
		return nil, err
	}
	if err := a.divideAmongUsers(); err != nil {
		return nil, err
	}
	if err := a.addTargets(ctx); err != nil {
		return nil, err
	}
	if err := a.findPeaks(); err != nil {
		return nil, err
	}
	a.table.Rows = a.sortedRows()
	if a.table.Users != nil {
		a.finishUsers()
	}
	return a.table, cmp.Or(a.markOpenRows(), ctx.Err())
}

func (a *aggregator) addTargets(ctx context.Context) error {
	scope := *a.scope
	sliceCount := len(a.cutsMs) - 1
	// Each reader holds a cell of some 300 bytes for each slice.
	const mostSlicesSideBySide = 30_000
	if sliceCount > mostSlicesSideBySide {
		scope.SideBySide = false
	}
	return scope.ReadTargets(ctx, func(own *Scope) TargetReader {
		return &cellReader{aggregator: a, scope: own, cells: make(cells, sliceCount)}
	})
}

// PeriodEdgesMs returns the edges of the periods in which the scope's targets can have rows.
func (s *Scope) PeriodEdgesMs(g Grouping) ([]int64, error) {
	var lastMs int64
	for _, t := range s.Targets {
		lastMs = max(lastMs, s.SpanEndMs(t))
	}
	periods := calendar.Periods{SinceMs: s.SinceMs, UntilMs: s.UntilMs, Zone: s.Zone, Unit: g.Unit, StepMs: g.StepMs}
	edgesMs, err := periods.EdgesMs(cmp.Or(s.Attempts.FirstAttemptMs, s.UntilMs), lastMs, MaxRows)
	if errors.Is(err, calendar.ErrTooMany) {
		return nil, TooManyRows()
	}
	return edgesMs, err
}

func (a *aggregator) cutWindow() error {
	edgesMs, err := a.scope.PeriodEdgesMs(a.spec.Grouping)
	if err != nil {
		return err
	}
	a.edgesMs = edgesMs
	if a.leastRows() > MaxRows {
		return TooManyRows()
	}
	whole := timerange.Range{FromMs: edgesMs[0], UntilMs: edgesMs[len(edgesMs)-1]}
	changesMs := a.scope.Billing.ChangesMs(whole)
	a.tariffCutsMs = slices.Concat([]int64{whole.FromMs}, changesMs, []int64{whole.UntilMs})
	a.cutsMs = timerange.MergeCuts(edgesMs, changesMs)
	return nil
}

// leastRows returns how many rows there will be at least, so that a report that
// is plainly too long is refused before any work.
func (a *aggregator) leastRows() (rows int) {
	filter := a.scope.Filter
	if !a.spec.Grouping.Has(ByTarget) || len(filter.Models)+len(filter.Owners) > 0 {
		return 0
	}
	for _, t := range a.scope.Targets {
		if span := t.Span(); span.LastReadingMs != 0 {
			rows += timerange.IndexAt(a.edgesMs, span.LastAttemptMs) - timerange.IndexAt(a.edgesMs, span.FirstAttemptMs)
		}
	}
	return rows
}

func (a *aggregator) sliceRange(slice int) timerange.Range {
	return timerange.Range{FromMs: a.cutsMs[slice], UntilMs: a.cutsMs[slice+1]}
}

// periodOf returns the index of the period that a slice lies in.
func (a *aggregator) periodOf(slice int) int {
	if len(a.cutsMs) == len(a.edgesMs) {
		return slice
	}
	return timerange.IndexAt(a.edgesMs, a.cutsMs[slice])
}
