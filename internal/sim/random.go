package sim

import (
	"math"
	"math/rand/v2"
)

// logNormal draws a factor whose median is 1.
func logNormal(rng *rand.Rand, sigma float64) float64 { return math.Exp(sigma * rng.NormFloat64()) }

// poisson draws a count, by the normal approximation for a large mean.
func poisson(rng *rand.Rand, mean float64) int64 {
	if mean > 12 {
		return int64(max(0, math.Round(mean+math.Sqrt(mean)*rng.NormFloat64())))
	}
	var count int64
	for elapsed := rng.ExpFloat64(); elapsed < mean; elapsed += rng.ExpFloat64() {
		count++
	}
	return count
}

// gamma draws with a scale of 1 and a shape of at least 1, by the method of
// Marsaglia and Tsang.
func gamma(rng *rand.Rand, shape float64) float64 {
	d := shape - 1.0/3
	for {
		x := rng.NormFloat64()
		root := 1 + x/math.Sqrt(9*d)
		if v := root * root * root; v > 0 && -rng.ExpFloat64() < x*x/2+d*(1-v+math.Log(v)) {
			return d * v
		}
	}
}
