package htmlreport

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/statement"
)

// Statements are those of all owners, and what is known of their month.
type Statements struct {
	All []statement.Statement
	// Users holds, by owner, a list of its largest users with their shares of its tokens.
	Users map[string]string
	// IsNoBill says that they are of a part of the usage, or at other prices.
	IsFinal, IsNoBill bool
	// ClosedAt is zero for an open month. The fields after it describe the closing, and IsWaived may be nil.
	ClosedAt time.Time
	IsForced bool
	IsWaived func(target string) bool
	Note     string
}

// statementPages returns a page for each statement whose owner passes the filter.
func (b *builder) statementPages(month string) (pages []page.Page) {
	for _, s := range b.Statements.All {
		if wildcard.MatchAny(b.Scope.Filter.Owners, s.Owner) {
			pages = append(pages, page.Page{
				Title: "Statement for " + cmp.Or(s.Owner, "no owner"), Subtitle: month, Scope: b.Window,
				Figures:  []page.Figure{b.totalFigure(s), b.Statements.monthFigure(s)},
				Sections: []page.Section{b.chargesSection(s)},
			})
		}
	}
	return pages
}

func (b *builder) totalFigure(s statement.Statement) page.Figure {
	if s.Total == nil {
		return page.Figure{Label: "Total", Value: "unknown", Detail: "some usage has no price, or was not counted", Flagged: true}
	}
	return page.Figure{
		Label: "Total", Value: plain.Grouped(s.Total.StringFixed(2)), Unit: b.models.Currency, Detail: "for " + plain.Count(s.Tokens, "token"),
	}
}

// monthFigure says whether a statement can still change, and what its month was closed in spite of.
func (month Statements) monthFigure(s statement.Statement) page.Figure {
	const label = "The month is"
	switch {
	case month.IsNoBill:
		return page.Figure{Label: "This is", Value: "no bill", Detail: "it was made with a filter, other prices or probes", Flagged: true}
	case month.ClosedAt.IsZero() && month.IsFinal:
		return page.Figure{Label: label, Value: "open", Detail: "usage is final, but prices and owners can still change", Flagged: true}
	case month.ClosedAt.IsZero():
		return page.Figure{Label: label, Value: "open", Detail: "the amounts can still change", Flagged: true}
	}
	var waived []string
	for _, line := range s.Lines {
		for _, target := range line.Targets {
			if month.IsWaived != nil && month.IsWaived(target) {
				waived = plain.AppendNew(waived, target)
			}
		}
	}
	detail := "since " + month.ClosedAt.Format("2 January 2006")
	reason := cmp.Or(month.Note, "no reason was given")
	if month.IsForced {
		detail += ", in spite of problems: " + reason
	} else if len(waived) > 0 {
		detail += ", with a waiver for " + plain.List(waived) + ": " + reason
	}
	return page.Figure{Label: label, Value: "closed", Detail: detail}
}

func (b *builder) chargesSection(s statement.Statement) page.Section {
	type L = statement.Line
	number := func(title string, text func(*L) string) render.ColumnOf[L] {
		return render.NewColumn("", title, render.Price, func(l *L) render.Cell {
			if l.Item == "" {
				return render.Cell{Known: true} // the total has only an amount
			}
			return render.TextCell(text(l))
		})
	}
	// Only the first of a model's lines has its name, which is often long.
	names := map[*L]string{}
	for i := range s.Lines {
		if i == 0 || describeModels(s.Lines[i]) != describeModels(s.Lines[i-1]) {
			names[&s.Lines[i]] = describeModels(s.Lines[i])
		}
	}
	columns := []render.ColumnOf[L]{
		render.NewColumn("", "Model and server", render.Text, func(l *L) render.Cell { return render.Cell{Known: true, Text: names[l]} }).AsKey(),
		render.TextColumn("", "Item", b.describeItem).AsKey(),
		number("Served", func(l *L) string { return describeQuantity(l.Served, l.Item) }),
		number("Share", describeShare),
		number("Billed", func(l *L) string { return describeQuantity(l.Billed, l.Item) }),
		number("Unit price, "+b.models.Currency, describePrice),
		render.MoneyColumn("", "Amount, "+b.models.Currency, func(l *L) *decimal.Decimal { return l.Amount }),
	}
	section := page.Section{
		Title: "Charges", Table: render.SheetOf(s.Lines, &L{Amount: s.Total}, columns),
		Notes: []string{"Billed is this owner's share of what was served. Amounts are rounded to cents so that the lines add up to " +
			"the total, and all owners' totals to the month's. An amount can therefore be a cent from the exact cost, which `tokrec export` gives."},
	}
	if users := b.Statements.Users[s.Owner]; users != "" {
		section.Notes = slices.Insert(section.Notes, 0, "Largest users, by tokens: "+users+".")
	}
	return section
}

func describeModels(l statement.Line) string {
	return notes.ModelName(describeNames(l.Targets, "server"), describeNames(l.Models, "model"))
}

func describeNames(names []string, noun string) string {
	if len(names) == 1 {
		return names[0]
	}
	return plain.Count(len(names), noun)
}

func (b *builder) describeItem(l *statement.Line) string {
	if l.FromMs == 0 {
		return string(l.Item)
	}
	return string(l.Item) + " from " + b.Scope.Time(l.FromMs).Format("2 Jan")
}

func describeQuantity(quantity float64, item statement.Item) string {
	var decimals int
	switch {
	case item == statement.Hours:
		decimals = 3
	case item == statement.Unpriced && quantity == 0:
		return ""
	}
	return plain.Grouped(strconv.FormatFloat(quantity, 'f', decimals, 64))
}

func describeShare(l *statement.Line) string {
	if l.Served == 0 {
		return ""
	}
	return render.Percent(l.Billed / l.Served)
}

// describePrice keeps every digit of a price, and gives two decimals at least.
func describePrice(l *statement.Line) string {
	if l.Price == nil {
		return ""
	}
	price := plain.Grouped(l.Price.StringFixed(max(2, -l.Price.Exponent())))
	if l.Item == statement.Hours {
		return price + " an hour"
	}
	return price + " per 1M"
}
