package latency

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/render"
)

// Percentile is query.Percentile, which explains the fields.
type Percentile struct {
	Percent      float64
	Ms           *float64
	Below, Above bool
	Few          bool
}

func newPercentile(percent float64, samples int64) Percentile {
	return Percentile{Percent: percent, Few: samples > 0 && samples < samplesNeeded(percent)}
}

// samplesNeeded is the least count that puts one sample on the far side of a percentile.
func samplesNeeded(percent float64) int64 {
	if percent == 100 {
		return 1
	}
	const roundingError = 1e-6 // 100 - 99.9 is not quite 0.1
	const most = 1e18
	return int64(min(math.Ceil(100/min(percent, 100-percent)-roundingError), most))
}

// Name returns a percentile's name: "p99.9".
func Name(percent float64) string { return "p" + strconv.FormatFloat(percent, 'f', -1, 64) }

// IsBound reports whether only a bound of the value is known.
func (p Percentile) IsBound() bool { return p.Below || p.Above }

// Cell marks a bound with < or >, and too few samples with *.
func (p Percentile) Cell() render.Cell {
	cell := render.FloatCell(p.Ms)
	if p.Below {
		cell.Before = "<"
	} else if p.Above {
		cell.Before = ">"
	}
	if p.Few && cell.Known {
		cell.After = "*"
	}
	return cell
}

// MarkNotes explains the marks that the percentiles' cells have.
func MarkNotes(percentiles []Percentile) (all []notes.Note) {
	var rough []float64
	for _, p := range percentiles {
		if p.Few && p.Ms != nil && !slices.Contains(rough, p.Percent) {
			rough = append(rough, p.Percent)
		}
	}
	slices.Sort(rough)
	var needs []string
	for _, percent := range rough {
		needs = append(needs, Name(percent)+" needs "+plain.Int(samplesNeeded(percent)))
	}
	if needs != nil {
		all = append(all, notes.New(notes.FewSamples, nil, "* Too few samples to rely on: "+strings.Join(needs, ", ")))
	}
	if slices.ContainsFunc(percentiles, Percentile.IsBound) {
		all = append(all, notes.New(notes.Method, nil, "< and > give the bound of the server's first or last bucket, which is all that is known"))
	}
	return all
}
