package aggregate

import (
	"cmp"

	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/calendar"
)

// Key says what a row is about, apart from its period. What rows are not grouped by is empty.
type Key struct {
	Owner, Target, Model string
	Team, User           string
	Price                billing.Rates
}

// Dimension is something that rows can be grouped by: a calendar period, or a part of their [Key].
type Dimension struct {
	// Name is the dimension's on the command line.
	Name string
	// Unit is empty but for a period.
	Unit calendar.Unit
	// Labels are the columns that show the dimension's value. A period has none.
	Labels []Label

	// copyValue copies the dimension's value from one key to another.
	copyValue func(to, from *Key)
	// isFromBilling says that the value can change over time, with the prices and owners.
	isFromBilling bool
}

// Label is a column that shows a part of a key.
type Label struct {
	Name, Title string
	// IsAmount says that the text is an exact decimal.
	IsAmount bool
	Text     func(Key) string
}

// The names of the dimensions that aggregation itself depends on.
const (
	ByTarget = "target"
	ByModel  = "model"
	ByOwner  = "owner"
	ByPrice  = "price"
	ByTeam   = "team"
	ByUser   = "user"
)

// Dimensions returns every dimension.
func Dimensions() []Dimension {
	return []Dimension{
		{
			Name: ByOwner, isFromBilling: true,
			Labels:    []Label{{Name: "owner", Title: "Owner", Text: func(k Key) string { return k.Owner }}},
			copyValue: func(to, from *Key) { to.Owner = from.Owner },
		},
		{
			Name:      ByTeam,
			Labels:    []Label{{Name: "team", Title: "Team", Text: func(k Key) string { return k.Team }}},
			copyValue: func(to, from *Key) { to.Team = from.Team },
		},
		{
			Name:      ByUser,
			Labels:    []Label{{Name: "user", Title: "User", Text: func(k Key) string { return k.User }}},
			copyValue: func(to, from *Key) { to.User = from.User },
		},
		{
			Name:      ByTarget,
			Labels:    []Label{{Name: "target", Title: "Target", Text: func(k Key) string { return k.Target }}},
			copyValue: func(to, from *Key) { to.Target = from.Target },
		},
		{
			Name:      ByModel,
			Labels:    []Label{{Name: "model", Title: "Model", Text: func(k Key) string { return k.Model }}},
			copyValue: func(to, from *Key) { to.Model = from.Model },
		},
		{
			Name: ByPrice, isFromBilling: true,
			Labels: []Label{
				{"prompt_price", "Prompt\nprice", true, func(k Key) string { return k.Price.Prompt }},
				{"cached_price", "Cached\nprice", true, func(k Key) string { return k.Price.Cached }},
				{"generation_price", "Generated\nprice", true, func(k Key) string { return k.Price.Generation }},
				{"hour_price", "Hour\nprice", true, func(k Key) string { return k.Price.Hour }},
			},
			copyValue: func(to, from *Key) { to.Price = from.Price },
		},
		{Name: "hour", Unit: calendar.Hour},
		{Name: "day", Unit: calendar.Day},
		{Name: "week", Unit: calendar.Week},
		{Name: "month", Unit: calendar.Month},
	}
}

// Grouping says which rows there are.
type Grouping struct {
	// Keys are the dimensions that are no period, in the order by which rows are sorted.
	Keys []Dimension
	// Unit or StepMs, if set, gives the periods. Otherwise the window is one period.
	Unit   calendar.Unit
	StepMs int64
}

// NewGrouping groups by the named dimensions. It passes over other names.
func NewGrouping(stepMs int64, names ...string) Grouping {
	g := Grouping{StepMs: stepMs}
	for _, name := range names {
		for _, d := range Dimensions() {
			switch {
			case d.Name != name:
			case d.Unit != "":
				g.Unit = d.Unit
			default:
				g.Keys = append(g.Keys, d)
			}
		}
	}
	return g
}

// HasPeriods reports whether the window is cut into periods.
func (g Grouping) HasPeriods() bool { return g.Unit != "" || g.StepMs != 0 }

// Has reports whether rows are grouped by the dimension of a name, which is no period.
func (g Grouping) Has(name string) bool {
	for _, d := range g.Keys {
		if d.Name == name {
			return true
		}
	}
	return false
}

func (g Grouping) dependsOnBilling() bool {
	for _, d := range g.Keys {
		if d.isFromBilling {
			return true
		}
	}
	return false
}

// keyOf returns the parts of a full key that rows are grouped by.
func (g Grouping) keyOf(full Key) (key Key) {
	for _, d := range g.Keys {
		d.copyValue(&key, &full)
	}
	return key
}

// compare orders keys by their labels. Amounts are ordered by their place in priceOrder.
func (g Grouping) compare(a, b Key, priceOrder map[billing.Rates]int64) int {
	for _, d := range g.Keys {
		for _, label := range d.Labels {
			if label.IsAmount && priceOrder[a.Price] != priceOrder[b.Price] {
				return cmp.Compare(priceOrder[a.Price], priceOrder[b.Price])
			}
			if order := cmp.Compare(label.Text(a), label.Text(b)); order != 0 {
				return order
			}
		}
	}
	return 0
}
