package aggregate

import (
	"cmp"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/spread"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/calendar"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/query/internal/users"
	"github.com/tokrec/tokrec/store"
)

// ShowsUsers reports whether rows are grouped or filtered by user or team.
func (t *Table) ShowsUsers() bool {
	return t.Spec.Grouping.Has(ByUser) || t.Spec.Grouping.Has(ByTeam) || t.Scope.Filter.IsByUser()
}

// divideAmongUsers sets the table's Users if its rows depend on them.
func (a *aggregator) divideAmongUsers() error {
	s := a.scope
	showsOwners := a.spec.Owners || a.spec.Grouping.Has(ByOwner) || len(s.Filter.Owners) > 0
	ownersNeedUsers := showsOwners && s.Billing.NamesUsers(s.Window())
	if !a.table.ShowsUsers() && !ownersNeedUsers {
		return nil
	}
	everything := Scope{Tx: s.Tx, NowMs: s.NowMs}
	if err := everything.LoadTargets(s.Tx.Names()); err != nil {
		return err
	}
	a.gateways = slices.DeleteFunc(slices.Clone(everything.Targets), func(t *store.Target) bool { return !t.IsGateway || t.Retired })
	dayEdgesMs, cutsMs, err := a.cutWholeDays()
	if err != nil {
		return err
	}
	a.firstUserSlice = timerange.IndexAt(cutsMs, a.cutsMs[0])
	a.cutsMs = cutsWithin(cutsMs, a.cutsMs[0], a.cutsMs[len(a.cutsMs)-1])
	a.table.Users, err = users.Divide(s.Tx, users.Spec{
		Targets: everything.Targets, DayEdgesMs: dayEdgesMs, CutsMs: cutsMs,
		Zone: s.Zone, PresentMs: s.presentMs(), IncludeProbes: a.spec.IncludeProbes,
	})
	return err
}

// cutWholeDays returns the edges of the days to divide, and of their slices. Where the table
// is one batch of a report, they reach past it, so that each day is divided as in the whole report.
func (a *aggregator) cutWholeDays() (dayEdgesMs, cutsMs []int64, _ error) {
	report := *a.scope
	window := a.spec.WholeWindow.Hull(report.Window())
	report.SinceMs, report.UntilMs = window.FromMs, window.UntilMs
	dayEdgesMs, dayErr := report.PeriodEdgesMs(Grouping{Unit: calendar.Day})
	edgesMs, periodErr := report.PeriodEdgesMs(a.spec.Grouping)
	if err := cmp.Or(dayErr, periodErr); err != nil {
		return nil, nil, err
	}
	cutsMs = timerange.MergeCuts(edgesMs, report.Billing.ChangesMs(window))
	// Each day's hours go by that day's tokens, and shares are rounded by the day so that days add up to months.
	if a.table.HasHourlyPrice || report.Billing.HasShares(window) {
		cutsMs = timerange.MergeCuts(cutsMs, dayEdgesMs)
	}
	firstMs, lastMs := a.cutsMs[0], a.cutsMs[len(a.cutsMs)-1]
	dayEdgesMs = dayEdgesMs[timerange.IndexAt(dayEdgesMs, firstMs) : timerange.IndexAt(dayEdgesMs, lastMs-1)+2]
	return dayEdgesMs, cutsWithin(cutsMs, min(firstMs, dayEdgesMs[0]), max(lastMs, dayEdgesMs[len(dayEdgesMs)-1])), nil
}

// cutsWithin returns two times, and the cuts between them.
func cutsWithin(cutsMs []int64, fromMs, untilMs int64) []int64 {
	between := slices.DeleteFunc(slices.Clone(cutsMs), func(ms int64) bool { return ms <= fromMs || ms >= untilMs })
	return slices.Concat([]int64{fromMs}, between, []int64{untilMs})
}

// addUsersOfCell takes the users' parts out of a cell, and adds each as a cell of its own. The rest is unattributed.
func (a *aggregator) addUsersOfCell(part *TargetPart, slice int, c *cell, rest *placement) {
	target := part.Target.Name
	whole := *c
	common := new(c.TakeCommon())
	showsUsers := a.table.ShowsUsers()
	if showsUsers {
		c.common = common
	}
	add := func(who *users.Who, own cell) {
		p := a.placementOf(who, rest)
		if !showsUsers && !p.isUsersOwn {
			return // it goes to the same rows as the rest
		}
		own.model = c.model
		own.Known = c.Known
		own.Lacking = c.Lacking
		own.lastEndMs = c.lastEndMs
		own.common = common
		c.common = common
		c.subtract(&own)
		a.addCell(part, slice, &own, p)
	}

	for _, p := range a.table.Users.Of(target, c.model, a.firstUserSlice+slice) {
		add(p.Who, whole.tokensOf(p.Tokens))
	}
	if whole.upHours > 0 {
		parts, servedTokens := a.table.Users.OfDay(target, a.firstUserSlice+slice)
		var before int64
		for _, p := range parts {
			add(p.Who, whole.hoursOf(before, before+p.Sum(), servedTokens))
			before += p.Sum()
		}
	}
	if c.common == nil {
		*c = whole
	}
	if len(rest.destinations) == 0 { // any user's request may be among those with no tokens
		part.Requests += c.Counts.Of(store.Requests)
		part.TokenlessRequests += c.Counts.Of(store.TokenlessRequests)
	}
	a.addCell(part, slice, c, rest)
}

// tokensOf returns a cell with a user's tokens, and that share of what was estimated.
func (c *cell) tokensOf(tokens users.Tokens) cell {
	share := func(count int64) int64 { return spread.Before(count, 0, c.Tokens(), tokens.Sum()) }
	own := cell{estimatedInRow: share(c.estimatedInRow), estimatedInTotal: share(c.estimatedInTotal)}
	own.Counts.Set(store.UncachedTokens, tokens[users.Prompt]-tokens[users.Cached])
	own.Counts.Set(store.CachedTokens, tokens[users.Cached])
	own.Counts.Set(store.GenerationTokens, tokens[users.Generation])
	return own
}

// hoursOf returns a cell with the hours that go with some of a day's tokens, those from first
// up to end. Its cost is the difference of a running total, so that the parts add up exactly.
func (c *cell) hoursOf(first, end, servedTokens int64) cell {
	const decimals = 9
	costUpTo := func(tokens int64) decimal.Decimal {
		cost, _ := c.hourlyCost.Mul(decimal.NewFromInt(tokens)).QuoRem(decimal.NewFromInt(servedTokens), decimals)
		return cost
	}
	return cell{upHours: c.upHours * float64(end-first) / float64(servedTokens), hourlyCost: costUpTo(end).Sub(costUpTo(first))}
}

func (c *cell) subtract(part *cell) {
	for i, count := range part.Counts {
		c.Counts[i] -= count
	}
	c.estimatedInRow -= part.estimatedInRow
	c.estimatedInTotal -= part.estimatedInTotal
	if part.upHours > 0 {
		const roundingError = 1e-9
		c.hourlyCost = c.hourlyCost.Sub(part.hourlyCost)
		c.upHours -= part.upHours
		if c.upHours < roundingError {
			c.upHours = 0
		}
	}
}

// addCommon adds what the parts of a divided cell have in common, once however many of them the row has.
func (r *Row) addCommon(c *cell) {
	if c.common != nil && c.common != r.lastCommon {
		r.Merge(c.common)
		r.lastCommon = c.common
	}
}

// finishUsers makes unknown the counts that no gateway can divide, such as
// requests. It drops the rows that users have left empty, unless a period has no other.
func (a *aggregator) finishUsers() {
	total := &a.table.Total
	if filter := a.scope.Filter; !filter.IsByUser() && len(filter.Owners) == 0 {
		total.lastCommon = nil // it has every part of each cell
	}
	for _, row := range append(slices.Clip(a.table.Rows), total) {
		if row.lastCommon != nil {
			row.Known &^= store.CountFields() &^ tally.TokenFields()
		}
	}
	if g := a.spec.Grouping; !g.Has(ByUser) && !g.Has(ByTeam) && !g.Has(ByOwner) {
		return
	}
	hasUsage := map[int64]bool{}
	isEmpty := func(row *Row) bool {
		return row.lastCommon != nil && row.Known.Has(store.GenerationTokens) && row.Tokens() == 0 && row.charge.amount.IsZero()
	}
	for _, row := range a.table.Rows {
		hasUsage[row.Period.FromMs] = hasUsage[row.Period.FromMs] || !isEmpty(row)
	}
	a.table.Rows = slices.DeleteFunc(a.table.Rows, func(row *Row) bool { return isEmpty(row) && hasUsage[row.Period.FromMs] })
}
