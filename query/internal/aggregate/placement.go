package aggregate

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/users"
)

// placement says where the usage of one model of one target goes while its tariff stays the same.
type placement struct {
	tariff billing.Tariff
	// destinations has one entry unless owners share the model, and none if the filter leaves the model out.
	destinations []destination
	// kept is the portion that passes the owner filter, and so goes to the total.
	kept billing.Portion
	// isUsersOwn says that the owners are those of an entry that names the user or the team.
	isUsersOwn bool

	// key has all but the owner, and fromMs is when the tariff began.
	key    Key
	fromMs int64
	// ofUsers holds the placements of the users' parts. It is nil in those.
	ofUsers map[*users.Who]*placement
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

// placementAt returns the placement of a model at a time, for what is no user's. Any reader may call it.
func (a *aggregator) placementAt(target, model string, atMs int64) *placement {
	id := placementID{target, model, timerange.IndexAt(a.tariffCutsMs, atMs)}
	a.placing.Lock()
	defer a.placing.Unlock()
	p := a.placements[id]
	if p == nil {
		fromMs := a.tariffCutsMs[id.tariffRange]
		p = &placement{tariff: a.scope.Billing.At(target, model, fromMs), fromMs: fromMs, ofUsers: map[*users.Who]*placement{}}
		p.key = Key{User: users.Unattributed, Team: users.Unattributed, Target: target, Model: model, Price: p.tariff.Price.Rates()}
		a.setDestinations(p)
		a.placements[id] = p
	}
	return p
}

// placementOf returns the placement of a user's part of what the rest's placement is for.
func (a *aggregator) placementOf(who *users.Who, rest *placement) *placement {
	a.placing.Lock()
	defer a.placing.Unlock()
	p := rest.ofUsers[who]
	if p == nil {
		p = &placement{tariff: rest.tariff, key: rest.key, fromMs: rest.fromMs}
		p.key.User = cmp.Or(who.User, users.Unattributed)
		p.key.Team = who.Team
		if shares := a.scope.Billing.SharesOfUser(p.key.Target, p.key.Model, who.User, who.Team, p.fromMs); shares != nil {
			p.tariff.Shares = shares
			p.isUsersOwn = true
		}
		a.setDestinations(p)
		rest.ofUsers[who] = p
	}
	return p
}

// setDestinations completes a placement that has its tariff and key.
func (a *aggregator) setDestinations(p *placement) {
	key := p.key
	if f := a.scope.Filter; !wildcard.MatchAny(f.Models, key.Model) || !wildcard.MatchAny(f.Users, key.User) || !wildcard.MatchAny(f.Teams, key.Team) {
		return
	}
	if firstMs, seen := a.priceOrder[key.Price]; !seen || p.fromMs < firstMs {
		a.priceOrder[key.Price] = p.fromMs
	}
	shares := a.scope.keptShares(p.tariff)
	for _, share := range shares {
		key.Owner = share.Owner
		g := a.groupOf(a.spec.Grouping.keyOf(key))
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
