package aggregate

import (
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// member is a row, and the models that one target has in it.
type member struct {
	row    *Row
	models []string
}

// Add adds a target's probes, and the cells that were just read, to the rows and the total.
func (r *cellReader) Add(t *store.Target) error {
	if r.spec.Probes {
		if err := r.addProbes(t); err != nil {
			return err
		}
	}
	if r.part == nil {
		return nil
	}
	return r.addCells(r.part, r.cells)
}

func (a *aggregator) addCells(part *TargetPart, bySlice cells) error {
	for slice := range bySlice {
		if slice > 0 && a.periodOf(slice) != a.periodOf(slice-1) {
			a.addCoverageToMembers(part)
			part.members = part.members[:0]
		}
		for i := range bySlice[slice] {
			c := &bySlice[slice][i]
			p := a.placementAt(part.Target.Name, c.model, a.cutsMs[slice])
			if a.table.Users != nil {
				a.addUsersOfCell(part, slice, c, p)
			} else {
				a.addCell(part, slice, c, p)
			}
		}
		if a.rowCount > MaxRows {
			return TooManyRows()
		}
	}
	a.addCoverageToMembers(part)
	if len(part.Models) > 0 {
		a.addCoverage(part, member{&a.table.Total, part.Models})
		a.table.Targets = append(a.table.Targets, part)
	}
	return nil
}

// addCell adds a cell to its rows and to the total.
func (a *aggregator) addCell(part *TargetPart, slice int, c *cell, p *placement) {
	if len(p.destinations) == 0 {
		return
	}
	// Where the server showed no token counters and no later reading made up
	// for that, the tokens are not zero but unknown, and so is their cost.
	hasCounts := c.lastEndMs != 0 && c.Known&promptAndGeneration() != 0
	isUncounted := !hasCounts && len(part.Coverage.withoutCounters.Touching(a.sliceRange(slice))) > 0
	if isUncounted {
		c.Known &^= tally.TokenFields()
	}
	name := billing.ModelOnTarget{Target: part.Target.Name, Model: c.model}
	cost := a.chargeFor(name, c, p.tariff)
	if isUncounted && !p.tariff.Price.IsHourlyOnly() {
		cost.isUnknown = true
	}
	isUsed := c.Tokens() > 0 || !cost.amount.IsZero()
	if isUsed && p.tariff.Shares[0].Owner == "" {
		a.table.Unowned = appendModel(a.table.Unowned, name)
	}

	for _, d := range p.destinations {
		row := a.rowOf(d.group, a.periodOf(slice))
		row.addPortion(c, cost, d.portion)
		row.estimatedTokens += d.portion.Count(c.estimatedInRow)
		part.addMember(row, c.model)
	}
	total := &a.table.Total
	total.addPortion(c, cost, p.kept)
	total.estimatedTokens += p.kept.Count(c.estimatedInTotal)
	part.Models = plain.AppendNew(part.Models, c.model)
	part.Lacking |= c.Lacking
	part.PromptTokens += c.Counts.Of(store.UncachedTokens) + c.Counts.Of(store.CachedTokens)
	part.UnsplitPromptTokens += c.UnsplitPromptTokens
	part.Requests += c.Counts.Of(store.Requests)
	part.TokenlessRequests += c.Counts.Of(store.TokenlessRequests)
}

// appendModel appends a model unless it is listed. Targets are added one after the
// other, so only the end of the list, which has this target's models, is searched.
func appendModel(list []billing.ModelOnTarget, name billing.ModelOnTarget) []billing.ModelOnTarget {
	for i := len(list) - 1; i >= 0 && list[i].Target == name.Target; i-- {
		if list[i] == name {
			return list
		}
	}
	return append(list, name)
}

// chargeFor returns what a cell costs, and lists its model in the table if its price does not fit it.
func (a *aggregator) chargeFor(name billing.ModelOnTarget, c *cell, tariff billing.Tariff) charge {
	if a.table.Currency == "" {
		return charge{}
	}
	amount, isPriced := tariff.Price.TokenCost(&c.Counts)
	if !isPriced {
		a.table.Unpriced = appendModel(a.table.Unpriced, name)
	}
	if tariff.Price.HasCacheDiscount() && c.UnsplitPromptTokens > 0 {
		a.table.Undiscounted = appendModel(a.table.Undiscounted, name)
	}
	if !c.hourlyCost.IsZero() {
		amount = amount.Add(c.hourlyCost)
	}
	return charge{amount: amount, currency: tariff.Currency, isUnknown: !isPriced}
}

// addPortion adds a portion of a cell. Only amounts are divided: restarts, speeds
// and latencies are the server's, and so the same for all who share it.
func (r *Row) addPortion(c *cell, cost charge, portion billing.Portion) {
	r.addCommon(c)
	if portion == nil {
		r.Merge(&c.Sum)
		r.UpHours += c.upHours
		r.charge.add(cost)
		return
	}
	part := c.Sum
	for i, count := range part.Counts {
		part.Counts[i] = portion.Count(count)
	}
	part.ProbeTokens = portion.Count(part.ProbeTokens)
	part.UndatedTokens = portion.Count(part.UndatedTokens)
	r.Merge(&part)

	size := portion.Size()
	r.UpHours += c.upHours * size.InexactFloat64()
	cost.amount = cost.amount.Mul(size)
	r.charge.add(cost)
}

func (p *TargetPart) addMember(row *Row, model string) {
	at := row.memberIndex
	if at >= len(p.members) || p.members[at].row != row {
		at = len(p.members)
		row.memberIndex = at
		p.members = append(p.members, member{row: row})
	}
	p.members[at].models = plain.AppendNew(p.members[at].models, model)
}

func (a *aggregator) addCoverageToMembers(part *TargetPart) {
	for _, m := range part.members {
		a.addCoverage(part, m)
	}
}

// addCoverage weighs a target once in a row, however many of its models are in it.
// The row's time is its whole period, less what belongs to another owner or price.
func (a *aggregator) addCoverage(part *TargetPart, m member) {
	row := m.row
	span := part.Target.Span()
	attempts := timerange.Range{FromMs: span.FirstAttemptMs, UntilMs: span.LastAttemptMs}
	row.attempts = row.attempts.Hull(attempts)
	// Time counts as paused only as far as every target of the row was.
	pausedMs := part.Coverage.Paused.MsWithin(row.Period.Within(attempts))
	if row.Targets == 0 || pausedMs < row.pausedMs {
		row.pausedMs = pausedMs
	}
	row.Targets++

	isTotal := row == &a.table.Total
	// A user may have asked at any time, so their rows take all of the period.
	if a.table.Users != nil || len(a.scope.Filter.Owners) == 0 && (isTotal || !a.spec.Grouping.dependsOnBilling()) {
		row.addObserved(part.Coverage.Observed(row.Period, m.models))
		return
	}
	for i := range len(a.tariffCutsMs) - 1 {
		during := row.Period.Within(timerange.Range{FromMs: a.tariffCutsMs[i], UntilMs: a.tariffCutsMs[i+1]})
		if during.Ms() == 0 {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(m.models), func(model string) bool {
			p := a.placementAt(part.Target.Name, model, during.FromMs)
			return len(p.destinations) == 0 || !isTotal && !p.goesTo(row.Key)
		})
		if len(own) > 0 {
			row.addObserved(part.Coverage.Observed(during, own))
		}
	}
}

func (r *Row) addObserved(spanMs, coveredMs int64) {
	r.SpanMs += spanMs
	r.CoveredMs += coveredMs
}

// addProbes adds each of a target's probes to the rows of its model and time.
func (r *cellReader) addProbes(t *store.Target) error {
	probes, err := r.scope.Tx.Probes(t, r.cutsMs[0], r.cutsMs[len(r.cutsMs)-1])
	if err != nil {
		return err
	}
	for i := range probes {
		probe := &probes[i]
		destinations := r.placementAt(t.Name, probe.Model, probe.AtMs).destinations
		for _, d := range destinations {
			row := r.rowOf(d.group, timerange.IndexAt(r.edgesMs, probe.AtMs))
			row.Probes = append(row.Probes, probe)
		}
		if len(destinations) > 0 && t.Span().LastReadingMs != 0 {
			r.table.Total.Probes = append(r.table.Total.Probes, probe)
		}
	}
	return nil
}
