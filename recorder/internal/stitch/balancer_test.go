package stitch

import (
	"flag"
	"math"
	"math/rand/v2"
	"testing"
)

var balancers = flag.Int("balancers", 100, "the number of random balancers")

// balancedDay returns the tokens that a day behind a random balancer is counted
// as in final rows, and those that its replicas served. They have no identity.
func balancedDay(seed int) (counted, served int64) {
	random := rand.New(rand.NewPCG(uint64(seed), 2))
	tokensPerTick := int64(math.Pow(10, 2+3.5*random.Float64()))
	counters := make([]int64, 2+random.IntN(7))
	for i := range counters {
		ticksOld := 12 + random.Int64N(30*288)
		counters[i] = ticksOld * tokensPerTick
	}
	takesTurns := random.IntN(2) == 0
	longestStay := 1 + random.IntN(6)
	// Half the balancers are there from the first reading, and half come after some hours.
	turn, ticksLeft := 0, 1+random.IntN(2)*random.IntN(48)

	r := newRig()
	for range 288 {
		for i := range counters {
			tokens := random.Int64N(2 * tokensPerTick)
			counters[i] += tokens
			served += tokens
		}
		if ticksLeft == 0 {
			turn++
			if !takesTurns {
				turn += random.IntN(len(counters) - 1)
			}
			turn %= len(counters)
			ticksLeft = 1 + random.IntN(longestStay)
		}
		ticksLeft--
		r.read(anonymous(counters[turn]))
	}
	for _, row := range r.Batch.Intervals {
		if row.EndMs <= r.FinalMs {
			counted += tokens(&row)
		}
	}
	return counted, served
}

func TestABalancerWithNoIdentityIsAtMostALittleTooHigh(t *testing.T) {
	const allowedShare, allowedTokens = 0.12, 1_500_000
	var tooHigh int
	var worstTokens, worstShare, countedShares float64
	for seed := range *balancers {
		counted, served := balancedDay(seed)
		excess := float64(counted - served)
		if excess > allowedShare*float64(served)+allowedTokens {
			t.Errorf("seed %d: %d tokens were counted, of %d", seed, counted, served)
		}
		if excess > 0 {
			tooHigh++
		}
		worstTokens = max(worstTokens, excess)
		worstShare = max(worstShare, (excess-allowedTokens)/float64(served))
		countedShares += min(float64(counted)/float64(served), 1)
	}
	t.Logf("%d of %d were too high: by %.0f tokens at most, and by %.1f%% at most beyond 1.5 million; the mean counted is %.0f%%",
		tooHigh, *balancers, worstTokens, 100*worstShare, 100*countedShares/float64(*balancers))
}
