package show

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
)

// ClosedMonth writes the totals of a month that has just been closed.
func ClosedMonth(w io.Writer, name string, total *query.UsageRow) {
	prompt, generated, cost := describeTotal(total)
	fmt.Fprintf(w, "Closed %s: %s prompt and %s generated tokens, cost %s.\n", name, prompt, generated, plain.Text(cost))
}

func describeTotal(total *query.UsageRow) (prompt, generated, cost string) {
	count := func(count *int64) string {
		if count == nil {
			return "unknown"
		}
		return plain.Int(*count)
	}
	cost = "unknown"
	if total.Cost != nil {
		cost = plain.Grouped(total.Cost.StringFixed(2)) + " " + total.Currency
	}
	return count(total.PromptTokens), count(total.GenerationTokens), cost
}

// Months writes a table of the closed months, and then each month's history.
func Months(w io.Writer, months []query.MonthHistory, zone *time.Location, style table.Style) error {
	columns := []table.Column{
		{Title: "Month", Key: true}, {Title: "Prompt\ntokens", Right: true}, {Title: "Generated\ntokens", Right: true},
		{Title: "Cost", Right: true}, {Title: "Time zone"}, {Title: "Closed on"},
	}
	for _, m := range months {
		if m.Closed != nil {
			prompt, generated, cost := describeTotal(m.Total)
			addRow(columns, m.Name, prompt, generated, cost, m.Closed.Since.Location().String(), m.Closed.ClosedAt.Format(time.DateOnly))
		}
	}
	if len(columns[0].Cells) == 0 {
		fmt.Fprintln(w, "No month is closed. `tokrec close` closes last month.")
	} else if err := table.Write(w, columns, false, style); err != nil {
		return err
	}
	for _, m := range months {
		fmt.Fprintln(w)
		for _, c := range m.History {
			paragraph(w, m.Name+" was "+describeClosing(c, zone), style)
			for _, problem := range c.Problems {
				paragraph(w, "- "+problem, style)
			}
			for _, move := range c.Moved {
				paragraph(w, "- "+move.String(), style)
			}
		}
	}
	return nil
}

func describeClosing(c query.Closing, zone *time.Location) string {
	text := string(c.Action)
	if c.Action == query.Forced {
		text = "closed with --force"
	}
	text += " on " + time.UnixMilli(c.AtMs).In(zone).Format("2006-01-02 15:04")
	if c.HasUnknownCost() {
		text += ", though its cost is unknown"
	}
	if c.MinCoverage != nil {
		text += fmt.Sprintf(", with --min-coverage %v", *c.MinCoverage)
	}
	if len(c.Waived) > 0 {
		text += ", waiving " + strings.Join(c.Waived, ", ")
	}
	if c.Note != "" {
		text += ": " + c.Note
	}
	return text
}

type monthsJSON struct {
	Months []monthJSON `json:"months"`
}

type monthJSON struct {
	Month   string        `json:"month"`
	Closed  bool          `json:"closed"`
	History []closingJSON `json:"history"`
}

type closingJSON struct {
	Time        string       `json:"time"`
	Action      query.Action `json:"action"`
	Waived      []string     `json:"waived"`
	Note        string       `json:"note"`
	Problems    []string     `json:"problems"`
	MinCoverage *float64     `json:"min_coverage"`
	UnknownCost bool         `json:"unknown_cost"`
	Moved       []query.Move `json:"moved"`
}

// MonthsJSON writes each month's history, with no list that is null.
func MonthsJSON(w io.Writer, months []query.MonthHistory, zone *time.Location) error {
	out := monthsJSON{Months: []monthJSON{}}
	for _, m := range months {
		month := monthJSON{Month: m.Name, Closed: m.Closed != nil}
		for _, c := range m.History {
			month.History = append(month.History, closingJSON{
				Time: time.UnixMilli(c.AtMs).In(zone).Format(time.RFC3339), Action: c.Action, Note: c.Note,
				MinCoverage: c.MinCoverage, UnknownCost: c.HasUnknownCost(),
				Waived: append([]string{}, c.Waived...), Problems: append([]string{}, c.Problems...), Moved: append([]query.Move{}, c.Moved...),
			})
		}
		out.Months = append(out.Months, month)
	}
	return JSON(w, out)
}
