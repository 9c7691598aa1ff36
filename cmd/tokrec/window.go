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

// windowFlags choose what a query, an export, a report or a check is about.
type windowFlags struct {
	Since         string        `group:"Window" placeholder:"TIME" help:"The start: 90m, 7d, 3mo, 1y, 22:00, yesterday, \"tuesday 22:00\", 2026-11-01, RFC 3339, or all."`
	Until         string        `group:"Window" placeholder:"TIME" help:"The end, which is not included. Default: now."`
	Month         string        `group:"Window" placeholder:"MONTH" help:"A whole month: 2026-11, this or last."`
	TZ            string        `group:"Window" name:"tz" placeholder:"ZONE" help:"An IANA zone. Default: the config's, or the system's."`
	Target        []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only these targets; repeatable, * allowed."`
	Model         []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only these models; repeatable, * allowed."`
	Owner         []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only what these owners have or share; repeatable, * allowed."`
	User          []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only these users' part of the usage, by a gateway's weights; repeatable, * allowed."`
	Team          []string      `group:"Figures" sep:"none" placeholder:"NAME" help:"Only these teams' part of it; repeatable, * allowed."`
	IncludeProbes bool          `group:"Figures" help:"Leave probes' tokens and requests in the figures."`
	Price         *config.Price `group:"Figures" placeholder:"PRICES" help:"Instead of the configured prices: the name of an [[api]], or per million tokens prompt=3,cached=0.3,generation=15 (input= and output= also work)."`
}

type groupFlags struct {
	By   []string        `group:"Rows" placeholder:"NAME" help:"Any of owner, team, user, target, model, price and one of hour, day, week, month; or none. Default: target,model."`
	Step config.Duration `group:"Rows" placeholder:"15m" help:"Periods of a fixed length, from --since."`
}

// request applies the flags. defaults gives the window for when no flag does.
func (f windowFlags) request(w *workspace, groups groupFlags, defaults windowFlags) (r query.Request, err error) {
	r = query.Request{
		Now: w.now(), Zone: w.config.ZoneOrSystem(), Models: f.Model, Owners: f.Owner, Users: f.User, Teams: f.Team, IncludeProbes: f.IncludeProbes,
		Billing: w.config.Billing, APIs: w.config.APIs, Step: time.Duration(groups.Step),
	}
	if f.TZ != "" {
		r.Zone, err = config.LoadZone(f.TZ)
		if err != nil {
			return r, usagef("--tz: %w", err)
		}
	}
	if f.Price != nil {
		price, err := w.config.PriceOf(*f.Price)
		if err != nil {
			return r, usagef("--price: %w", err)
		}
		r.Prices = []query.Price{price}
	}
	for _, name := range groups.By {
		r.By = append(r.By, query.Dimension(strings.TrimSpace(name)))
	}
	now := wholeSecond(r.Now.In(r.Zone))
	r.Since, r.Until, err = f.window(defaults, now)
	if err != nil {
		return r, err
	}
	if f.month(defaults) != "" {
		r, err = w.monthRequest(r, f.TZ != "")
		if err != nil {
			return r, err
		}
	}
	if f.untilLeavesADayOut(r.Until, now) {
		year, month, day := r.Until.Date()
		w.warn("--until %s ends the window as that day begins; to include the day, write --until %s",
			f.Until, time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC).Format(time.DateOnly))
	}
	if err := checkRequest(r); err != nil {
		return r, err
	}
	r.Targets, err = targets.Filter(context.Background(), w.db, f.Target)
	return r, err
}

// month returns the month that is the window, or "" if the window is not given as one.
func (f windowFlags) month(defaults windowFlags) string {
	if f.Month+f.Since+f.Until == "" {
		return defaults.Month
	}
	return f.Month
}

// window returns the window's ends, of which each is zero if it is open.
func (f windowFlags) window(defaults windowFlags, now time.Time) (since, until time.Time, err error) {
	if f.Month != "" && f.Since+f.Until != "" {
		return since, until, usagef("--month is a whole window; leave out --since and --until")
	}
	if month := f.month(defaults); month != "" {
		since, until, err = query.ParseMonth(month, now)
		if err != nil {
			return since, until, usagef("--month: %w", err)
		}
		return since, until, nil
	}
	if start := cmp.Or(f.Since, defaults.Since, "all"); start != "all" {
		since, err = query.ParseTime(start, now)
		if err != nil {
			return since, until, usagef("--since: %w", err)
		}
	}
	if f.Until != "" {
		until, err = query.ParseTime(f.Until, now)
		if err != nil {
			return since, until, usagef("--until: %w", err)
		}
		if f.Since == "" && !since.Before(until) {
			return since, until, usagef("--until %s is before the default start, %s ago; give --since too", f.Until, defaults.Since)
		}
	}
	return since, until, nil
}

// untilLeavesADayOut reports whether --until names a day and no time, which people
// often take to include that day. The first of a month and "today" are the usual
// ways to end a window on purpose, and scripts that use them stay quiet.
func (f windowFlags) untilLeavesADayOut(until, now time.Time) bool {
	text := strings.ToLower(strings.TrimSpace(f.Until))
	_, err := time.Parse(time.DateOnly, text)
	isDayName := text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz") == "" && text != "now" && text != "today"
	return (err == nil || isDayName) && until.Day() != 1 && until.Before(now)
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
