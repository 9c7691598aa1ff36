// Package query answers questions about a ledger, over any window and in any zone.
//
// Each report is a function that takes a [Request] and returns typed rows, in
// which a nil figure is unknown, not zero. [Report.Write] renders them.
package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/query/internal/calendar"
)

// Request says what to report on. The zero value is all history, by target and model.
type Request struct {
	// The window is [Since, Until). A zero Since is the first attempt, and a zero Until is now.
	Since, Until time.Time
	// Now is the present; the zero time means the system's.
	Now time.Time
	// Zone is where days are cut and times are shown; nil means time.Local.
	Zone *time.Location

	// By groups the rows: any of Owner, Target and Model, and one period; or None.
	// Empty means Target and Model.
	By []Dimension
	// Step makes periods of a fixed length from Since.
	Step time.Duration
	// Targets and Models keep only the names that match one of them; * matches any text.
	Targets, Models []string
	// IncludeProbes leaves probes' tokens and requests in the figures.
	IncludeProbes bool
	Billing       Billing

	// Activity adds each summary row's tokens over time, for a table's sparkline.
	Activity bool
	// Percentiles are those of [Latency]; empty means 50, 95 and 99.
	Percentiles []float64
	// Sources and Metrics filter [Latency] as Targets does; Sources also filters [Probes].
	Sources, Metrics []string
	// Slowest, unless 0, keeps only so many of [Probes], slowest first.
	Slowest int
}

// Dimension is something to group rows by.
type Dimension string

// The dimensions. Weeks begin on Monday.
const (
	None   Dimension = "none"
	Owner  Dimension = "owner"
	Target Dimension = "target"
	Model  Dimension = "model"
	Hour   Dimension = "hour"
	Day    Dimension = "day"
	Week   Dimension = "week"
	Month  Dimension = "month"
)

// Check says what is wrong with a request, without looking at a ledger.
func (r Request) Check() error {
	var periods int
	for i, d := range r.By {
		switch {
		case slices.Contains(r.By[:i], d):
			return fmt.Errorf("rows are grouped by %s twice; leave one out", d)
		case d == Hour || d == Day || d == Week || d == Month:
			periods++
		case d == None && len(r.By) > 1:
			return errors.New("rows cannot be grouped by none and by something else; leave one out")
		case d != None && d != Owner && d != Target && d != Model:
			return fmt.Errorf("rows cannot be grouped by %q; choose from owner, target, model, hour, day, week, month or none", d)
		}
	}
	until := cmp.Or(r.Until, r.now())
	switch {
	case periods > 1 || periods == 1 && r.Step != 0:
		return errors.New("rows can have only one kind of period; choose one of hour, day, week, month or a step")
	case r.Step != 0 && r.Step < time.Millisecond:
		return errors.New("a step must be 1ms at least")
	case !r.Since.IsZero() && !r.Since.Before(until):
		return fmt.Errorf("the window starts at %s and ends at %s; give a start before the end",
			r.Since.Format(time.RFC3339), until.In(r.Since.Location()).Format(time.RFC3339))
	case r.Slowest < 0:
		return errors.New("the number of slowest probes cannot be negative")
	}
	for i, p := range r.Percentiles {
		if !(p > 0 && p <= 100) || slices.Contains(r.Percentiles[:i], p) {
			return fmt.Errorf("the percentile %v is out of range or repeated; give each once, above 0 and up to 100", p)
		}
	}
	return nil
}

// now is rounded up to a second, so that a window prints as it is and holds a reading just taken.
func (r Request) now() time.Time { return ceilSecond(cmp.Or(r.Now, time.Now())) }

func ceilSecond(t time.Time) time.Time { return t.Truncate(time.Second).Add(time.Second) }

func (r Request) zone() *time.Location { return cmp.Or(r.Zone, time.Local) }

// names returns the dimensions that are names, in order.
func (r Request) names() []Dimension {
	if len(r.By) == 0 {
		return []Dimension{Target, Model}
	}
	return slices.DeleteFunc(slices.Clone(r.By), func(d Dimension) bool { return d != Owner && d != Target && d != Model })
}

func (r Request) unit() calendar.Unit {
	for _, d := range r.By {
		if d == Hour || d == Day || d == Week || d == Month {
			return calendar.Unit(d)
		}
	}
	return ""
}

func (r Request) hasPeriods() bool { return r.Step != 0 || r.unit() != "" }

// ParseTime reads a time in now's zone: a length of time ago (90m, 7d), now,
// today or yesterday with an optional time of day, a date with an optional time
// of day, or RFC 3339.
func ParseTime(text string, now time.Time) (time.Time, error) {
	return calendar.ParseTime(text, now)
}

// ParseMonth returns the window of a month in now's zone: 2026-11, "this" or "last".
func ParseMonth(text string, now time.Time) (since, until time.Time, err error) {
	return calendar.ParseMonth(text, now)
}

// ParseDuration reads a length of time such as 90m, 1h30m, 7d or 2w.
func ParseDuration(text string) (time.Duration, error) { return calendar.ParseDuration(text) }
