package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/query/internal/users"
)

// Unattributed is the user, and the team, of the tokens that no gateway accounts for.
const Unattributed = users.Unattributed

// largestUsers returns a table by user and some other names, whose rows with the
// most tokens come first. It is blank if no token of the window is attributed.
func (s *scope) largestUsers(spec aggregate.Spec, by ...Dimension) (*aggregate.Table, error) {
	if !s.Tx.HasWeights() {
		return &aggregate.Table{}, nil
	}
	table, err := s.withoutPeriods(append(by, User)...).aggregate(spec)
	if err != nil || !slices.ContainsFunc(table.Rows, isOfUser) {
		return &aggregate.Table{}, err
	}
	slices.SortStableFunc(table.Rows, func(a, b *aggregate.Row) int { return cmp.Compare(b.Tokens(), a.Tokens()) })
	return table, nil
}

func isOfUser(row *aggregate.Row) bool { return row.User != users.Unattributed }

// userShares returns, for each owner or else under "", a list like "alice 61%, 3 others 31%, unattributed 8%".
func (s *scope) userShares(mostNamed int, by ...Dimension) (map[string]string, error) {
	table, err := s.largestUsers(aggregate.Spec{Fields: tally.TokenFields(), CountsOnly: true}, by...)
	if err != nil {
		return nil, err
	}
	byOwner := map[string][]*aggregate.Row{}
	for _, row := range table.Rows {
		byOwner[row.Owner] = append(byOwner[row.Owner], row)
	}
	lists := map[string]string{}
	for owner, rows := range byOwner {
		if slices.ContainsFunc(rows, isOfUser) {
			lists[owner] = listShares(rows, mostNamed)
		}
	}
	return lists, nil
}

func listShares(rows []*aggregate.Row, mostNamed int) string {
	named := slices.DeleteFunc(slices.Clone(rows), func(row *aggregate.Row) bool { return !isOfUser(row) })
	var items []string
	add := func(name string, tokens int64) {
		if tokens > 0 {
			items = append(items, name+" "+render.WholePercent(tokens, sumTokens(rows)))
		}
	}
	shown := len(named)
	if shown > mostNamed+1 {
		shown = mostNamed
	}
	for _, row := range named[:shown] {
		add(plain.Excerpt(row.User), row.Tokens())
	}
	add(plain.Count(len(named)-shown, "other"), sumTokens(named[shown:]))
	add("unattributed", sumTokens(rows)-sumTokens(named))
	return strings.Join(items, ", ")
}

func sumTokens(rows []*aggregate.Row) (tokens int64) {
	for _, row := range rows {
		tokens += row.Tokens()
	}
	return tokens
}

// userSection returns the HTML page's table of the largest users, which is empty where there are none.
// Given dimensions, it returns all rows by those instead.
func (s *scope) userSection(by []Dimension) (page.Section, error) {
	if len(by) > 0 {
		usage, err := s.by(by...).usage()
		if err != nil {
			return page.Section{}, err
		}
		return page.Section{Title: "Who used it", Table: usage.sheet(), Notes: usage.Notes}, nil
	}
	const mostListed = 10
	table, err := s.largestUsers(usageSpec())
	if err != nil || len(table.Rows) == 0 {
		return page.Section{}, err
	}
	section := page.Section{Title: "Largest users", Notes: []string{"The servers' tokens, divided by what a gateway shows for each user."}}
	if len(table.Rows) > mostListed {
		section.Notes = append(section.Notes,
			fmt.Sprintf("The %d largest of %s. `tokrec query usage --by user` lists them all.", mostListed, plain.Int(int64(len(table.Rows)))))
		table.Rows = table.Rows[:mostListed]
	}
	newRow := func(group Group, r *aggregate.Row) UsageRow { return newUsageRow(group, r, table) }
	section.Table = groupedReport(s.by(User), table, "", newRow, usageColumns(table)...).sheet()
	return section, nil
}
