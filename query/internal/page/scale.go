package page

import (
	"math"
	"strconv"

	"github.com/tokrec/tokrec/query/internal/render"
)

// scale is a chart's vertical axis. Its first tick is the bottom and its last the top.
type scale struct {
	ticks []float64
	isLog bool
}

// scaleFor holds values from least to most. Times that span orders of magnitude
// get a logarithmic scale, on which one slow night does not flatten all the rest.
func scaleFor(kind render.Kind, least, most float64) scale {
	switch {
	case kind == render.Share:
		return scale{ticks: []float64{0, 0.5, 1}}
	case most <= 0:
		return scale{ticks: []float64{0, 1}}
	case kind == render.Millis && least > 0 && most > 30*least:
		s := scale{isLog: true}
		for power := int(math.Floor(math.Log10(least))); len(s.ticks) == 0 || s.top() < most; power++ {
			s.ticks = append(s.ticks, math.Pow10(power))
		}
		return s
	}
	const mostSteps = 5
	decade := math.Pow10(int(math.Floor(math.Log10(most / mostSteps))))
	step := 10 * decade
	for _, factor := range []float64{5, 2, 1} {
		if factor*decade*mostSteps >= most {
			step = factor * decade
		}
	}
	if kind == render.Count {
		step = max(step, 1)
	}
	s := scale{ticks: []float64{0}}
	for s.top() < most {
		s.ticks = append(s.ticks, float64(len(s.ticks))*step)
	}
	return s
}

func (s scale) top() float64 { return s.ticks[len(s.ticks)-1] }

// y returns a value's distance from the top, in percent.
func (s scale) y(value float64) float64 {
	if s.isLog {
		return 100 * math.Log(s.top()/value) / math.Log(s.top()/s.ticks[0])
	}
	return 100 - 100*value/s.top()
}

func tickLabel(kind render.Kind, value float64) string {
	switch {
	case value == 0:
		return "0"
	case kind == render.Share:
		return Short(100*value) + "%"
	case kind == render.Millis && value >= 1000:
		return Short(value/1000) + " s"
	case kind == render.Millis:
		return Short(value) + " ms"
	}
	return Short(value)
}

// Short returns a number in three digits at most: 0.25, 950, 1.5k, 115M.
func Short(value float64) string {
	suffixes := []string{"", "k", "M", "B", "T"}
	for value >= 999.5 && len(suffixes) > 1 {
		value /= 1000
		suffixes = suffixes[1:]
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64) + suffixes[0]
}
