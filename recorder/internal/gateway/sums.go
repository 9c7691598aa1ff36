package gateway

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// weightSums adds up the weights of a file that have the same key. Until they are
// stored it holds them packed, in about as much memory as they will take in the database.
type weightSums struct {
	// names has each key once, with no times, and indexes says where.
	names   []store.WeightKey
	indexes map[store.WeightKey]uint64
	periods map[timerange.Range]packedSums
}

// packedSums holds three varints for each sum: an index into the names, and the prompt and generated tokens.
type packedSums []byte

type weightSum struct{ names, promptTokens, generationTokens uint64 }

func (p packedSums) with(sum weightSum) packedSums {
	return binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(p, sum.names), sum.promptTokens), sum.generationTokens)
}

// unpack returns one sum for each of the names.
func (p packedSums) unpack() []weightSum {
	next := func() uint64 {
		number, length := binary.Uvarint(p)
		p = p[length:]
		return number
	}
	sums := map[uint64]weightSum{}
	for len(p) > 0 {
		names := next()
		sums[names] = weightSum{names, sums[names].promptTokens + next(), sums[names].generationTokens + next()}
	}
	return slices.Collect(maps.Values(sums))
}

func (s *weightSums) add(w store.Weight) {
	if w.PromptTokens+w.GenerationTokens == 0 {
		return
	}
	names := store.WeightKey{User: w.User, Team: w.Team, Target: w.Target, Model: w.Model}
	index, isKnown := s.indexes[names]
	if !isKnown {
		index = uint64(len(s.names))
		s.indexes[names] = index
		s.names = append(s.names, names)
	}
	packed := s.periods[w.Range()]
	// A file may have a row for each request, so those are added up before more room is taken.
	if cap(packed)-len(packed) < 3*binary.MaxVarintLen64 {
		sums := packed.unpack()
		packed = packed[:0]
		for _, sum := range sums {
			packed = packed.with(sum)
		}
		packed = slices.Grow(packed, len(packed)/2)
	}
	s.periods[w.Range()] = packed.with(weightSum{index, uint64(w.PromptTokens), uint64(w.GenerationTokens)})
}

// all yields the sums as weights. They are sorted, so that ties are divided alike whatever a file's order.
func (s *weightSums) all(yield func(store.Weight) bool) {
	byTime := func(a, b timerange.Range) int {
		return cmp.Or(cmp.Compare(a.FromMs, b.FromMs), cmp.Compare(a.UntilMs, b.UntilMs))
	}
	byNames := func(a, b weightSum) int {
		x, y := &s.names[a.names], &s.names[b.names]
		return cmp.Or(cmp.Compare(x.User, y.User), cmp.Compare(x.Team, y.Team), cmp.Compare(x.Target, y.Target), cmp.Compare(x.Model, y.Model))
	}
	for _, period := range slices.SortedFunc(maps.Keys(s.periods), byTime) {
		sums := s.periods[period].unpack()
		slices.SortFunc(sums, byNames)
		for _, sum := range sums {
			w := store.Weight{WeightKey: s.names[sum.names], PromptTokens: int64(sum.promptTokens), GenerationTokens: int64(sum.generationTokens)}
			w.FromMs = period.FromMs
			w.UntilMs = period.UntilMs
			if !yield(w) {
				return
			}
		}
	}
}
