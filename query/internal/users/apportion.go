package users

import (
	"cmp"
	"math/bits"
	"slices"
)

// apportion divides an amount in proportion to some sizes, by largest remainder, so that the
// parts add up to it. A tie goes to the earlier size. If all sizes are 0, so are the parts.
func apportion(amount int64, sizes []int64) []int64 {
	total := sum(sizes)
	if amount == total {
		return slices.Clone(sizes)
	}
	parts := make([]int64, len(sizes))
	if total == 0 || amount == 0 {
		return parts
	}
	remainders := make([]uint64, len(sizes))
	order := make([]int, len(sizes))
	for i, size := range sizes {
		high, low := bits.Mul64(uint64(amount), uint64(size))
		quotient, remainder := bits.Div64(high, low, uint64(total))
		parts[i] = int64(quotient)
		remainders[i] = remainder
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(remainders[b], remainders[a]), a-b) })
	for _, i := range order[:amount-sum(parts)] {
		parts[i]++
	}
	return parts
}

// draw takes an amount out of some stocks, in proportion to what each has
// left, and returns the parts. Draws that add up to all stocks empty each exactly.
func draw(amount int64, stocks []int64) []int64 {
	parts := apportion(amount, stocks)
	for i, part := range parts {
		stocks[i] -= part
	}
	return parts
}

func sum(values []int64) (total int64) {
	for _, value := range values {
		total += value
	}
	return total
}
