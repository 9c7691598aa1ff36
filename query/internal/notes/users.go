package notes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/render"
)

// ofUsers returns the problems of a table whose tokens are divided among users.
func ofUsers(t *aggregate.Table) (all []problem.Problem) {
	division := t.Users
	if division == nil {
		return nil
	}
	if len(division.Balances)+len(division.Unmatched) == 0 {
		return []problem.Problem{problem.New(problem.NoWeights)}
	}
	var excessTokens int64
	var shrunk []string
	// A filter by owner can leave out a target whose unattributed tokens are that owner's, so all of the scope is looked at.
	for _, target := range t.Scope.Targets {
		balance := division.Balances[target.Name]
		if balance == nil {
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
