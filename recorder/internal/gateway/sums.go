package gateway

import (
	"cmp"
	"slices"

	"github.com/tokrec/tokrec/store"
)

// weightSums adds up the weights that have the same key. It holds each set of names once,
// which takes a quarter of the memory that whole weights would. The zero value is ready to use.
type weightSums struct {
	names map[store.WeightKey]*store.WeightKey
	sums  []weightSum
	// merged is how many sums there were after the last merge.
	merged int
}

type weightSum struct {
	// names is a key with no times.
	names                          *store.WeightKey
	fromMs, untilMs                int64
	promptTokens, generationTokens int64
}

func (s *weightSums) add(w store.Weight) {
	if w.PromptTokens+w.GenerationTokens == 0 {
		return
	}
	if s.names == nil {
		s.names = map[store.WeightKey]*store.WeightKey{}
	}
	names := store.WeightKey{User: w.User, Team: w.Team, Target: w.Target, Model: w.Model}
	if s.names[names] == nil {
		s.names[names] = new(names)
	}
	s.sums = append(s.sums, weightSum{s.names[names], w.FromMs, w.UntilMs, w.PromptTokens, w.GenerationTokens})
	const leastToMerge = 100_000
	if len(s.sums) > max(2*s.merged, leastToMerge) {
		s.merge()
	}
}

// merge leaves one sum for each key. They are sorted, so that ties are divided alike whatever a file's order.
func (s *weightSums) merge() {
	slices.SortFunc(s.sums, func(a, b weightSum) int {
		if order := cmp.Or(cmp.Compare(a.fromMs, b.fromMs), cmp.Compare(a.untilMs, b.untilMs)); order != 0 {
			return order
		}
		x, y := a.names, b.names
		return cmp.Or(cmp.Compare(x.User, y.User), cmp.Compare(x.Team, y.Team), cmp.Compare(x.Target, y.Target), cmp.Compare(x.Model, y.Model))
	})
	merged := s.sums[:0]
	for _, sum := range s.sums {
		last := len(merged) - 1
		if last < 0 || merged[last].names != sum.names || merged[last].fromMs != sum.fromMs || merged[last].untilMs != sum.untilMs {
			merged = append(merged, sum)
			continue
		}
		merged[last].promptTokens += sum.promptTokens
		merged[last].generationTokens += sum.generationTokens
	}
	s.sums = merged
	s.merged = len(merged)
}

// all yields the sums as weights.
func (s *weightSums) all(yield func(store.Weight) bool) {
	for _, sum := range s.sums {
		w := store.Weight{WeightKey: *sum.names, PromptTokens: sum.promptTokens, GenerationTokens: sum.generationTokens}
		w.FromMs = sum.fromMs
		w.UntilMs = sum.untilMs
		if !yield(w) {
			return
		}
	}
}
