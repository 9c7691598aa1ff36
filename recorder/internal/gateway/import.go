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
	"unicode"

	"golang.org/x/text/unicode/norm"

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
	c := collector{
		servers: known, zone: o.Zone, targets: map[string]string{}, users: map[place]map[string]bool{}, covered: map[placeOnDay]bool{},
		sums: weightSums{indexes: map[store.WeightKey]uint64{}, periods: map[timerange.Range]packedSums{}},
	}
	if err := readRows(content, now.In(o.Zone), c.add); err != nil {
		return Imported{}, err
	}
	if c.rows == 0 {
		return Imported{}, errors.New("it has no rows below its header")
	}

	return c.summary(), db.Edit(ctx, c.replace)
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

// placeOf returns a weight's target, or else its model, on its day.
func (c *collector) placeOf(w *store.Weight) placeOnDay {
	at := placeOnDay{place{target: w.Target}, wallclock.Day(w.FromMs, c.zone).FromMs}
	if w.Target == "" {
		at.model = w.Model
	}
	return at
}

// replace stores the file's weights. It deletes those of the same day and target, those that name
// a model which the file has for that day, and those that could go only where the file's do.
func (c *collector) replace(tx *store.Tx) error {
	isWhollyCovered, err := c.whollyCovered(tx)
	if err != nil {
		return err
	}
	isReplaced := func(w *store.Weight) bool {
		at := c.placeOf(w)
		return c.covered[at] || c.covered[placeOnDay{place{model: w.Model}, at.dayMs}] || isWhollyCovered[at]
	}
	return tx.ReplaceWeights(c.days, isReplaced, c.sums.all)
}

// whollyCovered says, of each target and each model, whether the file speaks for all that it served on a day.
func (c *collector) whollyCovered(tx *store.Tx) (map[placeOnDay]bool, error) {
	scan := store.Scan{CutsMs: []int64{c.days.FromMs}, Fields: store.Fields(store.UncachedTokens, store.CachedTokens, store.GenerationTokens)}
	for atMs := c.days.FromMs; atMs < c.days.UntilMs; {
		atMs = wallclock.Day(atMs, c.zone).UntilMs
		scan.CutsMs = append(scan.CutsMs, atMs)
	}
	isWhollyCovered := map[placeOnDay]bool{}
	for _, t := range readServers(tx) {
		err := tx.Scan(t, scan, func(i *store.Interval) {
			if i.Values[store.UncachedTokens]+i.Values[store.CachedTokens]+i.Values[store.GenerationTokens] == 0 {
				return
			}
			for _, dayMs := range scan.CutsMs[timerange.IndexAt(scan.CutsMs, i.StartMs) : timerange.IndexAt(scan.CutsMs, max(i.StartMs, i.EndMs-1))+1] {
				ofTarget, ofModel := placeOnDay{place{target: t.Name}, dayMs}, placeOnDay{place{model: i.Model}, dayMs}
				for _, at := range []placeOnDay{ofTarget, ofModel} {
					soFar, isSeen := isWhollyCovered[at]
					isWhollyCovered[at] = (soFar || !isSeen) && (c.covered[ofTarget] || c.covered[ofModel])
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return isWhollyCovered, nil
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
	at := c.placeOf(&w)
	if c.users[at.place] == nil {
		c.users[at.place] = map[string]bool{}
	}
	c.users[at.place][w.User] = true
	if len(c.users[at.place]) > maxUsers {
		return fmt.Errorf("%s has over 10,000 users; import teams or keys as the users", plain.Text(at.target+at.model))
	}
	c.rows++
	if !c.covered[at] {
		c.covered[at] = true
		c.days = c.days.Hull(wallclock.Day(at.dayMs, c.zone))
	}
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
	for _, key := range c.sums.names {
		teams[key.Team] = true
	}
	imported.Warnings = append(warnOfLookalikes("users", all), warnOfLookalikes("teams", teams)...)
	slices.Sort(imported.Targets)
	slices.Sort(imported.Models)
	return imported
}

// warnOfLookalikes warns of the first two names that a person would read as one. To a gateway those are two, so they stay apart.
func warnOfLookalikes(what string, names map[string]bool) []string {
	fold := func(r rune) rune {
		if unicode.IsPunct(r) || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}
	spellings := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		folded := strings.Map(fold, norm.NFKC.String(name))
		if other, found := spellings[folded]; found {
			return []string{fmt.Sprintf("the %s %q and %q differ only by case, width or punctuation, and are kept apart; "+
				"if they are one, spell them alike and import again", what, other, name)}
		}
		spellings[folded] = name
	}
	return nil
}
