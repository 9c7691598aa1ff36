package render

import (
	"math"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/table"
)

// SparklineLevels is how many levels a sparkline is given. Each width that it is drawn at divides it.
const SparklineLevels = 48

// chartOf returns what draws a column, or nil if it is no chart.
func chartOf(s *Sheet, column int, style Style) *table.Chart {
	switch s.Columns[column].Kind {
	case Bar:
		return &table.Chart{Widths: []int{6, 8, 12, 16, 20, 24}, Draw: func(row, width int) string {
			if row == s.Rows {
				return ""
			}
			return bar(s.Cell(row, column), width, style)
		}}
	case Sparkline:
		return &table.Chart{Widths: []int{8, 12, 16, 24}, Draw: func(row, width int) string {
			return SparklineOf(pooled(s.Cell(row, column).Levels, width), style)
		}}
	}
	return nil
}

// gapMark is drawn for time that was not observed.
func (s Style) gapMark() string { return s.Choose("·", ".") }

// bar draws any amount above zero as something, zero as nothing, and a gap as dots.
func bar(cell Cell, width int, style Style) string {
	if !cell.Known {
		return strings.Repeat(style.gapMark(), width)
	}
	if !style.Unicode {
		return strings.Repeat("#", steps(cell.Float, width))
	}
	eighths := steps(cell.Float, width*8)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}

// steps rounds a share to one of so many steps, and to the lowest only if it is zero.
func steps(share float64, count int) int {
	if share <= 0 {
		return 0
	}
	return max(1, int(math.Round(share*float64(count))))
}

// SparklineOf scales the levels to the highest, and keeps its lowest mark for zero. A negative level is a gap.
func SparklineOf(levels []float64, style Style) string {
	marks := []rune(style.Choose("▁▂▃▄▅▆▇█", "_-=+*#"))
	var b strings.Builder
	for _, level := range levels {
		switch {
		case level < 0:
			b.WriteString(style.gapMark())
		case level == 0:
			b.WriteRune(marks[0])
		default:
			b.WriteRune(marks[steps(level/slices.Max(levels), len(marks)-1)])
		}
	}
	return b.String()
}

// pooled adds neighbouring levels up into so many. A pool is a gap if all of it is.
func pooled(levels []float64, count int) (pools []float64) {
	for pool := range slices.Chunk(levels, SparklineLevels/count) {
		sum := -1.0
		for _, level := range pool {
			if level >= 0 {
				sum = max(sum, 0) + level
			}
		}
		pools = append(pools, sum)
	}
	return pools
}
