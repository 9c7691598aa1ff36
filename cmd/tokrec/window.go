package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/query"
)

// windowFlags choose what a query, an export or a report is about.
type windowFlags struct {
	Since         string        `group:"Window" placeholder:"TIME" help:"The start: 90m, 7d, yesterday, \"yesterday 22:00\", 2026-11-01, RFC 3339, or all."`
	Until         string        `group:"Window" placeholder:"TIME" help:"The end, which is not included. Default: now."`
	Month         string        `group:"Window" placeholder:"MONTH" help:"A whole month: 2026-11, this or last."`
	TZ            string        `group:"Window" name:"tz" placeholder:"ZONE" help:"An IANA zone. Default: the config's, or the system's."`
	Target        []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only these targets; repeatable, * allowed."`
	Model         []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only these models; repeatable, * allowed."`
	Owner         []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only what these owners have or share; repeatable, * allowed."`
	IncludeProbes bool          `group:"Figures" help:"Leave probes' tokens and requests in the figures."`
	Price         *config.Price `group:"Figures" placeholder:"PRICES" help:"Instead of the configured prices, per million tokens: prompt=3,cached=0.3,generation=15."`
}

type groupFlags struct {
	By   []string        `group:"Rows" placeholder:"NAME" help:"Any of owner, target, model and one of hour, day, week, month; or none. Default: target,model."`
	Step config.Duration `group:"Rows" placeholder:"15m" help:"Periods of a fixed length, from --since."`
}

// request applies the flags. defaults gives the window for when no flag does.
func (f windowFlags) request(w *workspace, groups groupFlags, defaults windowFlags) (r query.Request, err error) {
	r = query.Request{
		Now: w.now(), Models: f.Model, Owners: f.Owner, IncludeProbes: f.IncludeProbes,
		Billing: w.config.Billing, Step: time.Duration(groups.Step),
	}
	if r.Targets, err = targets.Filter(context.Background(), w.db, f.Target); err != nil {
		return r, err
	}
	if f.TZ == "" {
		r.Zone = w.config.ZoneOrSystem()
	} else if r.Zone, err = config.LoadZone(f.TZ); err != nil {
		return r, usagef("--tz: %w", err)
	}
	if f.Price != nil {
		r.Prices = []query.Price{f.Price.Price}
	}
	for _, name := range groups.By {
		r.By = append(r.By, query.Dimension(strings.TrimSpace(name)))
	}

	sinceIsDefault := f.Month+f.Since == ""
	switch {
	case f.Month != "" && f.Since+f.Until != "":
		return r, usagef("--month is a whole window; leave out --since and --until")
	case sinceIsDefault && f.Until == "":
		f.Month, f.Since = defaults.Month, defaults.Since
	case sinceIsDefault:
		f.Since = cmp.Or(defaults.Since, "all")
	}
	now := wholeSecond(r.Now.In(r.Zone))
	if f.Month != "" {
		if r.Since, r.Until, err = query.ParseMonth(f.Month, now); err != nil {
			return r, usagef("--month: %w", err)
		}
	}
	if f.Since != "" && f.Since != "all" {
		if r.Since, err = query.ParseTime(f.Since, now); err != nil {
			return r, usagef("--since: %w", err)
		}
	}
	if f.Until != "" {
		if r.Until, err = query.ParseTime(f.Until, now); err != nil {
			return r, usagef("--until: %w", err)
		}
	}
	if sinceIsDefault && !r.Until.IsZero() && !r.Since.Before(r.Until) {
		return r, usagef("--until %s is before the default start, %s ago; give --since too", f.Until, f.Since)
	}
	return r, checkRequest(r)
}

// wholeSecond rounds up as the default end of a window is, so that "24h" is
// exactly that; but never into the next day, which would move "today".
func wholeSecond(now time.Time) time.Time {
	whole := now.Truncate(time.Second)
	if next := whole.Add(time.Second); next.Day() == now.Day() {
		return next
	}
	return whole
}

func checkRequest(r query.Request) error {
	if err := r.Check(); err != nil {
		return usagef("%w", err)
	}
	return nil
}
