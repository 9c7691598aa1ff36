package aggregate

import (
	"maps"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
)

// group is the rows of one key.
type group struct {
	key Key
	// pages hold the rows by period. A page with no row is nil, so a model that was
	// served briefly takes little memory. A map was a fifth of the time spent on adding cells.
	pages []*[periodsPerPage]*Row
}

const periodsPerPage = 64

// groupOf returns the group of a key, adding it if need be.
func (a *aggregator) groupOf(key Key) *group {
	if a.groups[key] == nil {
		a.groups[key] = &group{key: key, pages: make([]*[periodsPerPage]*Row, a.pageCount())}
	}
	return a.groups[key]
}

func (a *aggregator) pageCount() int { return len(a.edgesMs)/periodsPerPage + 1 }

// rowOf returns a group's row in a period, adding it if need be.
func (a *aggregator) rowOf(g *group, period int) *Row {
	page := g.pages[period/periodsPerPage]
	if page == nil {
		page = new([periodsPerPage]*Row)
		g.pages[period/periodsPerPage] = page
	}
	row := page[period%periodsPerPage]
	if row == nil {
		row = &Row{Key: &g.key, Period: timerange.Range{FromMs: a.edgesMs[period], UntilMs: a.edgesMs[period+1]}}
		page[period%periodsPerPage] = row
		a.rowCount++
	}
	return row
}

// sortedRows returns the rows by period, and then by key.
func (a *aggregator) sortedRows() []*Row {
	groups := slices.SortedFunc(maps.Values(a.groups), func(x, y *group) int {
		return a.spec.Grouping.compare(x.key, y.key, a.priceOrder)
	})
	rows := make([]*Row, 0, a.rowCount)
	for nth := range a.pageCount() {
		var pages []*[periodsPerPage]*Row
		for _, g := range groups {
			if g.pages[nth] != nil {
				pages = append(pages, g.pages[nth])
			}
		}
		for period := range periodsPerPage {
			for _, page := range pages {
				if page[period] != nil {
					rows = append(rows, page[period])
				}
			}
		}
	}
	return rows
}
