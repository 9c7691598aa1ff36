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
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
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

	// By groups the rows: any of Owner, Team, User, Target, Model and ByPrice, and one period; or None.
	// Empty means Target and Model.
	By []Dimension
	// Step makes periods of a fixed length from Since.
	Step time.Duration
	// Targets and Models keep only the names that match one of them; * matches any text.
	Targets, Models []string
	// Owners does the same for owners, and keeps only their share of what they share with others.
	Owners []string
	// Users and Teams keep only the part that gateways show for them. Like grouping by either, they need periods of whole days.
	Users, Teams []string
	// IncludeProbes leaves probes' tokens and requests in the figures.
	IncludeProbes bool
	// Billing holds for all time but that of closed months, which keep their own.
	Billing Billing
	// Prices, unless nil, replace all others, also those of closed months.
	Prices []Price
	// APIs each add a column to the overview's table, with what the tokens would have cost there.
	APIs []API

	// Statements opens [WriteHTML]'s page with a statement for each of the Owners, where there are prices.
	Statements bool
	// Activity adds each summary row's tokens over time, for a table's sparkline.
	Activity bool
	// Percentiles are those of [Latency]; empty means 50, 95 and 99.
	Percentiles []float64
	// Sources and Metrics filter [Latency] as Targets does; Sources also filters [Probes].
	Sources, Metrics []string
	// Slowest, unless 0, keeps only so many of [Probes], slowest first.
	Slowest int

	// wholeWindow is set in the request for one batch of a longer report.
	wholeWindow timerange.Range
}

// API is someone else's prices, to compare with. They are never on a bill.
type API struct {
	Name  string
	Price Price
}

// Dimension is something to group rows by.
type Dimension string

// The dimensions. Weeks begin on Monday.
const (
	None   Dimension = "none"
	Owner  Dimension = "owner"
	Team   Dimension = "team"
	User   Dimension = "user"
	Target Dimension = "target"
	Model  Dimension = "model"
	Hour   Dimension = "hour"
	Day    Dimension = "day"
	Week   Dimension = "week"
	Month  Dimension = "month"
	// ByPrice splits rows where the price changes.
	ByPrice Dimension = "price"
)

// Check says what is wrong with a request, without looking at a ledger.
func (r Request) Check() error {
	if err := cmp.Or(r.checkDimensions(), r.Billing.Check()); err != nil {
		return err
	}
	until := cmp.Or(r.Until, r.now())
	switch {
	case r.Step != 0 && r.Step < time.Millisecond:
		return errors.New("a step must be 1ms at least")
	case !r.Since.IsZero() && !r.Since.Before(until):
		return fmt.Errorf("the window starts at %s and ends at %s; give a start before the end",
			r.Since.Format(time.RFC3339), until.In(r.Since.Location()).Format(time.RFC3339))
	case r.ShowsUsers() && (r.Step != 0 || slices.Contains(r.By, Hour)):
		return errors.New("users and teams are known by the day, not by the hour or by a step; group by day, week or month")
	case r.Slowest < 0:
		return errors.New("the number of slowest probes cannot be negative")
	}
	for i, p := range r.Percentiles {
		isInRange := p > 0 && p <= 100
		if !isInRange || slices.Contains(r.Percentiles[:i], p) {
			return fmt.Errorf("the percentile %v is out of range or repeated; give each once, above 0 and up to 100", p)
		}
	}
	return nil
}

// ShowsUsers reports whether the request groups or filters by user or team.
func (r Request) ShowsUsers() bool {
	return len(r.Users)+len(r.Teams) > 0 || slices.Contains(r.By, User) || slices.Contains(r.By, Team)
}

func (r Request) checkDimensions() error {
	dimensions := aggregate.Dimensions()
	var names []string
	for _, d := range dimensions {
		names = append(names, d.Name)
	}
	hasPeriod := r.Step != 0
	for i, by := range r.By {
		at := slices.Index(names, string(by))
		switch {
		case slices.Contains(r.By[:i], by):
			return fmt.Errorf("rows are grouped by %s twice; leave one out", by)
		case by == None && len(r.By) > 1:
			return errors.New("rows cannot be grouped by none and by something else; leave one out")
		case by == None:
		case at < 0:
			return fmt.Errorf("rows cannot be grouped by %q; choose from %s or none", by, strings.Join(names, ", "))
		case dimensions[at].Unit != "" && hasPeriod:
			return errors.New("rows can have only one kind of period; choose one of hour, day, week, month or a step")
		case dimensions[at].Unit != "":
			hasPeriod = true
		}
	}
	return nil
}

// now returns the next whole second, which is where a window that ends now does end.
func (r Request) now() time.Time {
	return cmp.Or(r.Now, time.Now()).Truncate(time.Second).Add(time.Second)
}

func (r Request) zone() *time.Location { return cmp.Or(r.Zone, time.Local) }

func (r Request) grouping() aggregate.Grouping {
	if len(r.By) == 0 {
		return aggregate.NewGrouping(r.Step.Milliseconds(), aggregate.ByTarget, aggregate.ByModel)
	}
	var names []string
	for _, by := range r.By {
		names = append(names, string(by))
	}
	return aggregate.NewGrouping(r.Step.Milliseconds(), names...)
}

// ParseTime reads a time in now's zone: a duration ago (90m, 7d, 3mo, 1y), now,
// today or yesterday with an optional time of day, a date with an optional time
// of day, or RFC 3339.
func ParseTime(text string, now time.Time) (time.Time, error) {
	return calendar.ParseTime(text, now)
}

// ParseMonth returns the window of a month in now's zone: 2026-11, "this" or "last".
func ParseMonth(text string, now time.Time) (since, until time.Time, err error) {
	return calendar.ParseMonth(text, now)
}

// ParseDuration reads a duration such as 90m, 1h30m, 7d or 2w.
func ParseDuration(text string) (time.Duration, error) { return calendar.ParseDuration(text) }
