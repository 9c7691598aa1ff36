package query

import (
	"github.com/tokrec/tokrec/store"
)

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
