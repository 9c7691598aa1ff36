package checkpoint

import (
	"reflect"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Retime moves every timestamp in the state, as [store.Tx.Rewind] has moved those of the history.
//
// It finds them by name, so that a new one cannot be missed: a timestamp is an int64 field
// that ends in "Ms". One that ends in "ClockMs" is what some clock said, and stays, as does
// all that a server showed. A length of time stays too, since move changes only the future.
func (c *Checkpoint) Retime(move func(int64) int64) {
	c.GapsMs = nil // they were learnt from the clock's jump
	retime(reflect.ValueOf(c), move)
}

func retime(v reflect.Value, move func(int64) int64) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			retime(v.Elem(), move)
		}
	case reflect.Slice:
		for i := range v.Len() {
			retime(v.Index(i), move)
		}
	case reflect.Struct:
		retimeFields(v, move)
	}
}

func retimeFields(v reflect.Value, move func(int64) int64) {
	switch state := v.Addr().Interface().(type) {
	case *observed.Identity, *observed.SeriesCreated, *store.Histogram, *store.Target:
		return
	case interface{ Timestamps() []*int64 }: // a state whose fields are hidden
		for _, timeMs := range state.Timestamps() {
			*timeMs = move(*timeMs)
		}
		return
	}
	for field, value := range v.Fields() {
		switch {
		case !field.IsExported():
		case value.Kind() == reflect.Int64 && strings.HasSuffix(field.Name, "Ms") && !strings.HasSuffix(field.Name, "ClockMs"):
			value.SetInt(move(value.Int()))
		default:
			retime(value, move)
		}
	}
}
