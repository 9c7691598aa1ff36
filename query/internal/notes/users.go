package notes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/users"
)

// mostCutShare is how much of the weights a window may cut with no note. An hour of a day is less.
const mostCutShare = 0.05

// ofUsers returns the problems of a table whose tokens are divided among users.
func ofUsers(t *aggregate.Table) (all []problem.Problem) {
	division := t.Users
	if division == nil {
		return nil
	}
	if division.WeightTokens == 0 {
		all = append(all, problem.New(problem.NoWeights))
	}
	if float64(division.CutTokens) > mostCutShare*float64(division.WeightTokens) {
		all = append(all, problem.New(problem.WeightsCut))
	}
	// A target with no weights is taken to have no gateway, unless none has any: then the weights are missing.
	anyHasWeights := slices.ContainsFunc(slices.Collect(maps.Values(division.Balances)), func(b *users.Balance) bool { return b.WeightTokens > 0 })
	var excessTokens int64
	var shrunk []string
	// A filter by owner can leave out a target whose unattributed tokens are that owner's, so all of the scope is looked at.
	for _, target := range t.Scope.Targets {
		balance := division.Balances[target.Name]
		if balance == nil || balance.WeightTokens == 0 && anyHasWeights {
			continue
		}
		if balance.ExcessTokens > 0 {
			excessTokens += balance.ExcessTokens
			shrunk = append(shrunk, target.Name)
		}
		share := float64(balance.ServedTokens-balance.AttributedTokens) / float64(max(balance.ServedTokens, 1))
		unattributed := problem.New(problem.Unattributed, render.Percent(share)).On(target.Name).Touching(share)
		if unattributed.StopsBill() && t.Scope.Billing.NamesUsers(t.Scope.Window()) {
			all = append(all, unattributed)
		}
	}
	all = append(all, problem.New(problem.WeightsShrunk, plain.Count(excessTokens, "token")).OnEach(shrunk)...)
	return append(all, unmatchedWeights(division.Unmatched)...)
}

// unmatchedWeights names the addresses or models with the most tokens first.
func unmatchedWeights(tokensByName map[string]int64) []problem.Problem {
	if len(tokensByName) == 0 {
		return nil
	}
	var allTokens int64
	for _, tokens := range tokensByName {
		allTokens += tokens
	}
	names := slices.SortedFunc(maps.Keys(tokensByName), func(a, b string) int {
		return cmp.Or(cmp.Compare(tokensByName[b], tokensByName[a]), cmp.Compare(a, b))
	})
	return []problem.Problem{problem.New(problem.WeightsUnmatched, plain.Count(allTokens, "token"), plain.List(names))}
}
