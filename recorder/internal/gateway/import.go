package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wallclock"
	"github.com/tokrec/tokrec/store"
)

// Imported is what a file of users held.
type Imported struct {
	Rows, Users int
	// Targets and Models are sorted. Models are those of the rows that name no target.
	Targets, Models []string
	// First and Last lie in the first and the last day.
	First, Last time.Time
	// Warnings tell of names that may be one.
	Warnings []string
}

// Import stores a file's weights in place of those of the targets and days that it covers. All of it lands or none.
func Import(ctx context.Context, db store.DB, content io.Reader, now time.Time, o Options) (Imported, error) {
	var known servers
	err := db.View(ctx, func(tx *store.Tx) error {
		known = loadServers(tx, o.Aliases)
		return nil
	})
	if err != nil {
		return Imported{}, err
	}
	c := collector{servers: known, zone: o.Zone, targets: map[string]string{}, users: map[place]map[string]bool{}, covered: map[placeOnDay]bool{}}
	if err := readRows(content, now.In(o.Zone), c.add); err != nil {
		return Imported{}, err
	}
	if c.rows == 0 {
		return Imported{}, errors.New("it has no rows below its header")
	}

	c.sums.merge()
	err = db.Edit(ctx, func(tx *store.Tx) error { return tx.ReplaceWeights(c.days, c.covers, c.sums.all) })
	return c.summary(), err
}

// place is where a weight was served: a target, or a model on any target.
type place struct{ target, model string }

type placeOnDay struct {
	place
	dayMs int64
}

// collector adds up a file's rows.
type collector struct {
	servers servers
	zone    *time.Location
	// targets holds the name of the target that each text of the file stands for.
	targets map[string]string

	rows    int
	sums    weightSums
	users   map[place]map[string]bool
	covered map[placeOnDay]bool
	days    timerange.Range
}

// covers reports whether the file has a row for a stored weight's day, and for its target or else its model.
func (c *collector) covers(w *store.Weight) bool {
	dayMs := wallclock.Day(w.FromMs, c.zone).FromMs
	return c.covered[placeOnDay{place{target: w.Target}, dayMs}] || c.covered[placeOnDay{place{model: w.Model}, dayMs}]
}

func (c *collector) add(w store.Weight) error {
	if text := w.Target; text != "" {
		if c.targets[text] == "" {
			c.targets[text] = c.servers.find(text)
		}
		w.Target = c.targets[text]
		if w.Target == "" {
			return fmt.Errorf("the database has no server %q, only %s; give a target's name or address, or add the address to its `aliases`",
				plain.Excerpt(cmp.Or(addressKey(text), text)), cmp.Or(strings.Join(c.servers.names, ", "), "gateways"))
		}
	}
	day := wallclock.Day(w.FromMs, c.zone)
	at := placeOnDay{place{target: w.Target}, day.FromMs}
	if w.Target == "" {
		at.model = w.Model
	}
	if c.users[at.place] == nil {
		c.users[at.place] = map[string]bool{}
	}
	c.users[at.place][w.User] = true
	if len(c.users[at.place]) > maxUsers {
		return fmt.Errorf("%s has over 10,000 users; import teams or keys as the users", plain.Text(at.target+at.model))
	}
	c.rows++
	c.covered[at] = true
	c.days = c.days.Hull(day)
	c.sums.add(w)
	return nil
}

func (c *collector) summary() Imported {
	imported := Imported{Rows: c.rows, First: time.UnixMilli(c.days.FromMs).In(c.zone), Last: time.UnixMilli(c.days.UntilMs - 1).In(c.zone)}
	all := map[string]bool{}
	for at, users := range c.users {
		maps.Copy(all, users)
		if at.target != "" {
			imported.Targets = append(imported.Targets, at.target)
		} else {
			imported.Models = append(imported.Models, at.model)
		}
	}
	imported.Users = len(all)
	teams := map[string]bool{}
	for key := range c.sums.names {
		teams[key.Team] = true
	}
	imported.Warnings = append(warnOfCase("users", all), warnOfCase("teams", teams)...)
	slices.Sort(imported.Targets)
	slices.Sort(imported.Models)
	return imported
}

// warnOfCase warns of the first two names that differ only by case. To a gateway those are two, so they stay apart.
func warnOfCase(what string, names map[string]bool) []string {
	spellings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if other, found := spellings[strings.ToLower(name)]; found {
			return []string{fmt.Sprintf("the %s %q and %q differ only by case, and are kept apart; if they are one, spell them alike and import again", what, other, name)}
		}
		spellings[strings.ToLower(name)] = name
	}
	return nil
}
