package engine

import (
	"errors"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// These limits bound what one answer adds to the file. Real servers have up to
// 35 bounds in a histogram, and the same ones on all series of a metric.
const (
	maxModels  = 1000
	maxSources = 1000
	maxBounds  = 1000
	maxLayouts = 32
)

// maxExact is the highest count that a float64 holds exactly.
const maxExact = 1 << 53

// isCount reports whether a value is between 0 and maxExact, which NaN is not.
func isCount(value float64) bool { return value >= 0 && value <= maxExact }

// CheckLimits refuses sources whose figures would overflow when they are added
// up, or which would add too many models or columns to the file.
func CheckLimits(sources []observed.Source) error {
	var fieldTotals [64]int64
	var samples, sumsMs int64
	var layouts layoutSet
	models := map[string]bool{}
	for _, source := range sources {
		if source.Reading == nil {
			continue
		}
		for _, model := range source.Reading.Models {
			models[model.Label] = true
		}
		for _, c := range source.Reading.Counters {
			fieldTotals[c.Field] += c.Value
			if fieldTotals[c.Field] > maxExact {
				return errTooHigh
			}
		}
		for _, h := range source.Reading.Histograms {
			samples += h.Count()
			sumsMs += max(h.SumMs, 0)
			if samples > maxExact || sumsMs > maxExact {
				return errTooHigh
			}
			if err := layouts.add(h.BoundsNs); err != nil {
				return err
			}
		}
	}
	if len(models) > maxModels {
		return errTooManyModels
	}
	return nil
}

var (
	errTooHigh       = errors.New("the answer's series add up to over 2^53, which is no real count")
	errTooManyModels = errors.New("the answer names over 1,000 models")
)

// layoutSet holds the different sets of bounds seen so far. Each set adds columns to the file.
type layoutSet [][]int64

func (l *layoutSet) add(boundsNs []int64) error {
	if slices.ContainsFunc(*l, func(known []int64) bool { return slices.Equal(known, boundsNs) }) {
		return nil
	}
	*l = append(*l, boundsNs)
	if len(*l) > maxLayouts {
		return errors.New("the answer's histograms have over 32 different sets of bounds")
	}
	return nil
}
