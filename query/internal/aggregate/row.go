package aggregate

import (
	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Row is the figures of one key in one period.
type Row struct {
	// Key is shared by the rows of all periods.
	*Key
	// Period is clipped to the window.
	Period timerange.Range
	tally.Sum
	// Probes are those sent in the period, if the spec asks for them.
	Probes []*store.Probe
	// Targets is the number of targets that have a part in the row.
	Targets int
	// SpanMs is the time that should have been observed, added up over the targets, and CoveredMs the time that was.
	SpanMs, CoveredMs int64
	// UpHours is the time that replicas were up. It is worked out only where there is an hourly price.
	UpHours float64

	estimatedTokens int64
	// flows are held only while peakPerSecond is worked out.
	flows         []tally.Flow
	peakPerSecond float64
	charge        charge
	// attempts spans the first and last attempts of the row's targets.
	attempts  timerange.Range
	pausedMs  int64
	canChange bool
	// memberIndex is the row's place among the members of the target that was added last.
	memberIndex int
	// lastCommon is that of the latest divided cell that the row has a part of, or nil.
	lastCommon *tally.Sum
}

// charge is what some usage costs.
type charge struct {
	amount decimal.Decimal
	// currency is empty where there are no prices.
	currency           string
	isUnknown          bool
	hasMixedCurrencies bool
}

func (c *charge) add(other charge) {
	if c.currency == "" {
		c.currency = other.currency
	}
	if other.currency != "" && other.currency != c.currency {
		c.hasMixedCurrencies = true
	}
	c.isUnknown = c.isUnknown || other.isUnknown || c.hasMixedCurrencies
	if !other.amount.IsZero() {
		c.amount = c.amount.Add(other.amount)
	}
}

// IsRead is false for a row that has only probes.
func (r *Row) IsRead() bool { return r.Targets > 0 }

// IsFinal reports whether no tick can change the row.
func (r *Row) IsFinal() bool { return r.IsRead() && !r.canChange }

// EstimatedTokens returns the tokens that may belong to another row: those of
// intervals that the row's edges cut, and those that were recorded as estimated.
func (r *Row) EstimatedTokens() int64 { return min(r.estimatedTokens, r.Tokens()) }

// Cost returns the exact cost, if the spec asks for it. It is nil if there are no
// prices, if some tokens have none, if the row spans two currencies, or if it is zero only for lack of records.
func (r *Row) Cost() *decimal.Decimal {
	if r.charge.currency == "" || r.charge.isUnknown || r.HasOnlyTokenless() && r.charge.amount.IsZero() {
		return nil
	}
	return new(r.charge.amount)
}

// Currency returns that of the row's cost. It is empty if there are no prices.
func (r *Row) Currency() string { return r.charge.currency }

// Coverage returns the share of the row's time that was observed, or nil if none of it was due.
func (r *Row) Coverage() *float64 {
	if r.SpanMs == 0 {
		return nil
	}
	return new(float64(r.CoveredMs) / float64(r.SpanMs))
}

// IsGap reports whether a chart should show the row as not observed rather than as idle.
func (r *Row) IsGap() bool { return isGap(r.Tokens(), r.SpanMs, r.CoveredMs) }

func isGap(tokens, spanMs, coveredMs int64) bool { return tokens == 0 && 2*coveredMs < max(spanMs, 1) }

// Seconds returns the length of the period, clipped to the first and last attempt of the row's
// targets, less the time in which they were retired.
func (r *Row) Seconds() float64 { return float64(r.Period.Within(r.attempts).Ms()-r.pausedMs) / 1000 }

// Per returns the mean of a count for each of so many seconds, or nil if that is unknown.
// It is unknown too if over a hundredth of the tokens were served at some time before the row's.
func (r *Row) Per(count *int64, seconds float64) *float64 {
	if count == nil || r.Seconds() == 0 || r.UndatedTokens > r.Tokens()/100 {
		return nil
	}
	return new(float64(*count) * seconds / r.Seconds())
}

// PeakPer returns the highest count for each of so many seconds, or nil if that
// is unknown. field must be the spec's Peak.
func (r *Row) PeakPer(field store.Field, seconds float64) *float64 {
	if !r.Known.Has(field) || r.Seconds() == 0 || r.lastCommon != nil {
		return nil
	}
	peak := r.peakPerSecond * seconds
	mean := r.Per(r.Count(field), seconds)
	switch {
	case mean != nil:
		// A peak is taken over a minute, so in a shorter row it would fall below the mean.
		return new(max(peak, *mean))
	case peak == 0:
		return nil // all of the count is undated
	}
	return &peak
}
