package query

import (
	"slices"

	"github.com/tokrec/tokrec/store"
)

// perSecond converts a rate per millisecond that may be nil.
func perSecond(perMs *float64) *float64 {
	if perMs == nil {
		return nil
	}
	return new(*perMs * 1000)
}

// known turns a stored figure into one that is nil if it is unknown.
func known(value int64) *int64 {
	if value == store.Unknown {
		return nil
	}
	return &value
}

// knownPer is known for a figure that is stored in a smaller unit.
func knownPer(value int64, units float64) *float64 {
	if value == store.Unknown {
		return nil
	}
	return new(float64(value) / units)
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
