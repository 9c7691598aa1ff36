// Package page writes figures, charts and tables as one HTML file that needs no
// script and no network. It knows no ledger.
package page

import (
	"bufio"
	_ "embed"
	"html/template"
	"io"
	"regexp"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/render"
)

//go:embed style.css
var stylesheet template.CSS

//go:embed page.html
var pageTemplate string

// Page is a whole document. All its strings are plain text.
type Page struct {
	// Title is the heading, and Subtitle stands beside it.
	Title, Subtitle string
	// Scope says in a line what the page is about.
	Scope string
	// Notices stand above the figures, to be read first. Each is shown as a sentence.
	Notices  []string
	Figures  []Figure
	Timeline Timeline
	Sections []Section
	Footer   string
}

// Figure is a headline figure.
type Figure struct {
	Label, Value, Unit, Detail string
	// Flagged draws the eye to a figure that is less than it should be.
	Flagged bool
}

// Section is a heading with what stands under it. One with no chart and no row is left out.
type Section struct {
	Title string
	// Charts with no known value are left out.
	Charts []Chart
	Table  *render.Sheet
	Notes  []string
}

// Write writes the page.
func (p *Page) Write(out io.Writer) error {
	parsed, err := template.New("page").Funcs(template.FuncMap{
		"stylesheet":    func() template.CSS { return stylesheet },
		"text":          plain.Text,
		"sentence":      sentence,
		"withCommands":  withCommands,
		"shownSections": shownSections,
		"tableOf":       tableOf,
		"plotSVG":       p.Timeline.plotSVG,
		"laneSVG":       p.Timeline.laneSVG,
		"marksInUse":    p.Timeline.marksInUse,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(out)
	if err := parsed.Execute(buffered, p); err != nil {
		return err
	}
	return buffered.Flush()
}

// shownSections leaves out the series, charts, tables and sections that have nothing to show.
func shownSections(sections []Section) (shown []Section) {
	for _, section := range sections {
		var charts []Chart
		for _, chart := range section.Charts {
			chart = chart.withoutUnknownSeries()
			if len(chart.Series) > 0 {
				charts = append(charts, chart)
			}
		}
		section.Charts = charts
		if section.Table != nil && section.Table.Rows == 0 {
			section.Table = nil
		}
		if charts != nil || section.Table != nil {
			shown = append(shown, section)
		}
	}
	return shown
}

// sentence ends a warning with a full stop. Its first word may be a name, so it gets a label instead of a capital.
func sentence(notice string) string {
	if strings.HasSuffix(notice, ".") {
		return notice
	}
	return "Warning: " + notice + "."
}

// withCommands sets a note's `tokrec ...` and --flags as code. Other backticks may be part of a name, and stay.
func withCommands(note string) template.HTML {
	command := regexp.MustCompile("`(tokrec [^`]*)`|\\B(--[a-z][a-z-]+)")
	return template.HTML(command.ReplaceAllString(string(escape(note)), "<code>$1$2</code>"))
}
