package aggregate

import (
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/billing"
)

// placement says where the usage of one model of one target goes while its tariff stays the same.
type placement struct {
	tariff billing.Tariff
	// destinations has one entry unless owners share the model, and none if the filter leaves the model out.
	destinations []destination
	// kept is the portion that passes the owner filter, and so goes to the total.
	kept billing.Portion
}

// destination is a group, and the portion of the usage that goes to it.
type destination struct {
	group   *group
	portion billing.Portion
}

type placementID struct {
	target, model string
	// tariffRange is an index into the aggregator's tariffCutsMs.
	tariffRange int
}

// placementAt returns the placement of a model at a time. Any reader may call it.
func (a *aggregator) placementAt(target, model string, atMs int64) *placement {
	id := placementID{target, model, timerange.IndexAt(a.tariffCutsMs, atMs)}
	a.placing.Lock()
	defer a.placing.Unlock()
	p := a.placements[id]
	if p == nil {
		p = a.newPlacement(target, model, a.tariffCutsMs[id.tariffRange])
		a.placements[id] = p
	}
	return p
}

func (a *aggregator) newPlacement(target, model string, atMs int64) *placement {
	p := &placement{tariff: a.scope.Billing.At(target, model, atMs)}
	if !wildcard.MatchAny(a.scope.Filter.Models, model) {
		return p
	}
	rates := p.tariff.Price.Rates()
	if firstMs, seen := a.priceOrder[rates]; !seen || atMs < firstMs {
		a.priceOrder[rates] = atMs
	}
	shares := a.scope.keptShares(p.tariff)
	for _, share := range shares {
		g := a.groupOf(a.spec.Grouping.keyOf(Key{Owner: share.Owner, Target: target, Model: model, Price: rates}))
		at := slices.IndexFunc(p.destinations, func(d destination) bool { return d.group == g })
		if at < 0 {
			at = len(p.destinations)
			p.destinations = append(p.destinations, destination{group: g})
		}
		p.destinations[at].portion = append(p.destinations[at].portion, share.Portion...)
		p.kept = append(p.kept, share.Portion...)
	}
	if len(shares) == len(p.tariff.Shares) {
		p.kept = nil
	}
	if len(p.destinations) == 1 {
		p.destinations[0].portion = p.kept
	}
	return p
}

// goesTo reports whether some of the usage goes to the rows of a key.
func (p *placement) goesTo(key *Key) bool {
	return slices.ContainsFunc(p.destinations, func(d destination) bool { return &d.group.key == key })
}

// dividesLike reports whether two placements give the same portions to the same groups.
func (p *placement) dividesLike(other *placement) bool {
	return slices.EqualFunc(p.destinations, other.destinations, func(a, b destination) bool {
		return a.group == b.group && a.portion.Size().Equal(b.portion.Size())
	})
}

// keepsLike reports whether two placements give the same portion to the total.
func (p *placement) keepsLike(other *placement) bool {
	return (len(p.destinations) == 0) == (len(other.destinations) == 0) && p.kept.Size().Equal(other.kept.Size())
}

// changesBetween reports whether a model's placements in the slices from first to last are not all alike.
func (a *aggregator) changesBetween(first, last int, target, model string, alike func(a, b *placement) bool) bool {
	if len(a.tariffCutsMs) == 2 {
		return false
	}
	for slice := first; slice < last; slice++ {
		before := a.placementAt(target, model, a.cutsMs[slice])
		after := a.placementAt(target, model, a.cutsMs[slice+1])
		if before != after && !alike(before, after) {
			return true
		}
	}
	return false
}

// changesRow reports whether a model's usage in the slices from first to last goes to different rows.
func (a *aggregator) changesRow(first, last int, target, model string) bool {
	return a.periodOf(first) != a.periodOf(last) || a.changesBetween(first, last, target, model, (*placement).dividesLike)
}
