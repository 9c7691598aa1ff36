package htmlreport

import (
	"cmp"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/statement"
)

// statementPages returns a page for each statement whose owner passes the filter.
func (b *builder) statementPages(month string) (pages []page.Page) {
	for _, s := range b.Statements {
		if wildcard.MatchAny(b.Scope.Filter.Owners, s.Owner) {
			pages = append(pages, page.Page{
				Title: "Statement for " + cmp.Or(s.Owner, "no owner"), Subtitle: month, Scope: b.Window,
				Figures:  []page.Figure{b.totalFigure(s), b.Standing},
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
	columns := []render.ColumnOf[L]{
		render.TextColumn("", "Target", func(l *L) string { return describeNames(l.Targets, "server") }).AsKey(),
		render.TextColumn("", "Model", func(l *L) string { return describeNames(l.Models, "model") }).AsKey(),
		render.TextColumn("", "Item", b.describeItem).AsKey(),
		number("Served", func(l *L) string { return describeQuantity(l.Served, l.Item) }),
		number("Share", describeShare),
		number("Billed", func(l *L) string { return describeQuantity(l.Billed, l.Item) }),
		number("Unit price, "+b.models.Currency, describePrice),
		render.MoneyColumn("", "Amount, "+b.models.Currency, func(l *L) *decimal.Decimal { return l.Amount }),
	}
	return page.Section{
		Title: "Charges", Table: render.SheetOf(s.Lines, &L{Amount: s.Total}, columns),
		Notes: []string{"Billed is this owner's share of what was served. Amounts are rounded to cents so that the lines add up to " +
			"the total, and all owners' totals to the month's. Each can so be a cent from the exact cost, which `tokrec export` gives."},
	}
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
	return string(l.Item) + " from " + b.Scope.Time(l.FromMs).Format("2\u00a0Jan")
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
