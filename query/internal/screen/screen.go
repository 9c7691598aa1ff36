// Package screen lays the overview out for a terminal of 24 lines.
package screen

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// Days is how many days, today included, the table of models is about.
const Days = 14

// height leaves a terminal of 24 lines one for the command and one for the next prompt.
const height = 22

// Screen is what the overview shows, from top to bottom.
type Screen struct {
	Recording Headline
	// Periods end with all time.
	Periods []Period
	// APIs have their prices in Currency, which is empty for the default.
	APIs     []API
	Currency string
	// Models are in order of their tokens, the most first.
	Models []Model
	// Users lists the largest of those days, and is empty where there are none.
	Users       string
	News, Notes []string
}

// Headline is a state, such as "Recording", and what there is to say of it. The zero value shows nothing.
type Headline struct {
	State, Detail string
	IsAmiss       bool
}

// Period is a row of the first table.
type Period struct {
	Label string
	*aggregate.Row
}

// API is a column of the first table, with what each period would have cost at someone else's prices.
type API struct {
	Name  string
	Price billing.Price
}

// Model is a row of the second table.
type Model struct {
	*aggregate.Row
	Days []aggregate.Step
}

// HasUsage is false if no reading passes the filters. The notes then say why.
func (s *Screen) HasUsage() bool { return s.Periods[len(s.Periods)-1].IsRead() }

// Write writes the screen. The models get the lines that the other parts leave. If that
// is too few, the periods lose their spare columns rather than go on in a second table.
func (s *Screen) Write(w io.Writer, style render.Style) error {
	const linesAroundModels, fewestModels = 2, 3
	var headline, periods, models string
	if s.Recording.State != "" {
		headline = s.Recording.text(style)
	}
	remarks := slices.Concat(s.News, s.Notes)
	if s.Users != "" {
		remarks = slices.Insert(remarks, 0, "Users: "+s.Users+".")
	}
	text := func() string {
		parts := []string{headline, periods, models, paragraphs(remarks, style)}
		return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
	}
	roomForModels := func() int { return height - strings.Count(text(), "\n") - linesAroundModels }
	if s.HasUsage() {
		periods = tableText(s.periodColumns(style), style)
		if roomForModels() < min(len(s.Models), fewestModels) {
			periods = tableText(withSpares(s.periodColumns(style)), style)
		}
	}
	if len(s.Models) > 0 {
		models = tableText(modelColumns(s.Models, max(roomForModels(), fewestModels), style), style)
	}
	_, err := io.WriteString(w, text())
	return err
}

// withSpares lets the periods' columns be left out from the right, but for the tokens and their coverage.
func withSpares(columns []table.Column) []table.Column {
	for i := range columns {
		if !slices.Contains([]string{"", "Prompt", "Generated", "Coverage"}, columns[i].Title) {
			columns[i].Spare = i
		}
	}
	return columns
}

func (h Headline) text(style render.Style) string {
	colour := table.Green
	if h.IsAmiss {
		colour = table.Yellow
	}
	return strings.Replace(paragraphs([]string{h.State + ": " + h.Detail + "."}, style), h.State, style.Paint(colour, h.State), 1)
}

func paragraphs(texts []string, style render.Style) string {
	var out strings.Builder
	for _, text := range texts {
		fmt.Fprintln(&out, strings.Join(table.Paragraph(plain.Text(text), style.Columns()), "\n"))
	}
	return out.String()
}

func tableText(columns []table.Column, style render.Style) string {
	var out bytes.Buffer
	style.Compact = true
	_ = table.Write(&out, columns, false, style.Style) // a buffer takes every write
	return out.String()
}

// addFigures appends a column, unless no row has a text for it. An empty text is shown as unknown.
func addFigures[Row any](columns []table.Column, title string, rows []Row, style render.Style, text func(Row) string) []table.Column {
	unknown := table.Cell{Text: style.Choose("–", "-"), Colour: table.Faint}
	column := table.Column{Title: plain.Text(title), Right: true}
	for _, row := range rows {
		cell := table.Cell{Text: text(row)}
		if cell.Text == "" {
			cell = unknown
		}
		column.Cells = append(column.Cells, cell)
	}
	if !slices.ContainsFunc(column.Cells, func(cell table.Cell) bool { return cell != unknown }) {
		return columns
	}
	return append(columns, column)
}

func (s *Screen) periodColumns(style render.Style) []table.Column {
	columns := []table.Column{{Key: true}}
	for _, p := range s.Periods {
		columns[0].Cells = append(columns[0].Cells, table.Cell{Text: p.Label})
	}
	add := func(title string, text func(Period) string) {
		columns = addFigures(columns, title, s.Periods, style, func(p Period) string {
			if isUnobserved := p.Tokens() == 0 && p.CoveredMs == 0 && p.SpanMs > 0; isUnobserved || !p.IsRead() {
				return ""
			}
			return text(p)
		})
	}
	add("Prompt", func(p Period) string { return count(p.PromptTokens()) })
	add("Cached", cachedText)
	add("Generated", func(p Period) string { return count(p.Count(store.GenerationTokens)) })
	add("Requests", func(p Period) string { return count(p.Count(store.Requests)) })
	if slices.ContainsFunc(s.Periods, func(p Period) bool { return p.CoveredMs < p.SpanMs-p.SpanMs/100 }) {
		add("Coverage", coverageText)
	}
	add("Cost", func(p Period) string { return money(p.Cost(), p.Currency()) })
	for _, api := range s.APIs {
		add("As "+api.Name, func(p Period) string {
			if cost, ok := api.Price.TokenCost(&p.Counts); ok && p.PromptTokens() != nil {
				return money(&cost, s.Currency)
			}
			return ""
		})
	}
	return columns
}

// coverageText agrees with the column of the other reports.
func coverageText(p Period) string {
	if share := p.Coverage(); share != nil {
		return render.Percent(*share)
	}
	return ""
}

// cachedText returns the cached tokens and their share of the prompt: "1,500  75%".
func cachedText(p Period) string {
	cached, prompt := p.Count(store.CachedTokens), p.PromptTokens()
	if cached == nil || prompt == nil {
		return ""
	}
	percent := render.WholePercent(*cached, *prompt)
	if p.Lacking.Has(store.CachedTokens) {
		percent = "" // some of the prompt is from servers that do not tell
	}
	return fmt.Sprintf("%s %4s", count(cached), percent)
}

// modelColumns returns a table of at most so many rows. If there are more models, its last row sums up the rest.
func modelColumns(models []Model, mostRows int, style render.Style) []table.Column {
	allTokens := sumOf(models).Tokens()
	if len(models) > mostRows {
		models = append(slices.Clone(models[:mostRows-1]), sumOf(models[mostRows-1:]))
	}
	columns := []table.Column{{Title: "Model", Key: true, Name: true}}
	days := table.Column{Title: fmt.Sprintf("Last %d days", Days)}
	for _, m := range models {
		columns[0].Cells = append(columns[0].Cells, table.Cell{Text: plain.Text(m.Model)})
		days.Cells = append(days.Cells, table.Cell{Text: render.SparklineOf(aggregate.Levels(m.Days), style), Colour: table.Cyan})
	}
	columns = addFigures(columns, "Share", models, style, func(m Model) string { return render.WholePercent(m.Tokens(), allTokens) })
	columns = addFigures(columns, "Tokens/s", models, style, func(m Model) string {
		if speed := m.Ratio(tally.DecodeTokensPerSecond); speed != nil {
			return plain.Number(*speed)
		}
		return ""
	})
	columns = addFigures(columns, "Largest context", models, style, contextText)
	return append(columns, days)
}

// contextText returns the tokens of a model's largest request, and how many did not fit: "31,250 (4 too long)".
func contextText(m Model) string {
	text := count(m.LargestContext())
	if tooLong := m.Counts.Of(store.OverContext); tooLong > 0 && text != "" {
		return fmt.Sprintf("%s (%s too long)", text, plain.Int(tooLong))
	}
	return text
}

// sumOf returns one row for several models. It has only their counts, since a speed is one model's.
func sumOf(models []Model) Model {
	sum := Model{Row: &aggregate.Row{Key: &aggregate.Key{Model: fmt.Sprintf("%d others", len(models))}}, Days: make([]aggregate.Step, Days)}
	for _, m := range models {
		sum.Merge(&tally.Sum{Counts: m.Counts})
		for day, step := range m.Days {
			sum.Days[day].Add(step)
		}
	}
	return sum
}

// count returns a count exactly if it is under a million, and otherwise to three digits: 1.23M, 45.6B.
func count(n *int64) string {
	switch {
	case n == nil:
		return ""
	case *n < 1e6:
		return plain.Int(*n)
	case *n < 999.5e6:
		return plain.Number(float64(*n)/1e6) + "M"
	case *n < 999.5e9:
		return plain.Number(float64(*n)/1e9) + "B"
	}
	return plain.Number(float64(*n)/1e12) + "T"
}

func money(amount *decimal.Decimal, currency string) string {
	if amount == nil {
		return ""
	}
	text := render.Human(render.Money, render.Cell{Known: true, Text: amount.String()}, render.Style{})
	if currency != "" && currency != "USD" {
		return text + " " + plain.Text(currency)
	}
	return strings.Replace("$"+text, "$<", "<$", 1)
}
