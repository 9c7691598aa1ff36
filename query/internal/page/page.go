// Package page writes figures, charts and tables as one HTML file that needs no
// script and no network. It knows no ledger.
package page

import (
	"bufio"
	_ "embed"
	"io"
	"regexp"
	"strings"

	"github.com/tokrec/tokrec/query/internal/render"
)

//go:embed style.css
var stylesheet markup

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
	// Covers come first, and each is printed on a sheet of its own.
	Covers []Page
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

// head forbids scripts and requests, so that even a slip in escaping could do no harm.
const head markup = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">`

// hatching fills the time in which nothing was read.
const hatching markup = `<svg class="defs" aria-hidden="true">` +
	`<pattern id="hatch" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">` +
	`<rect width="1.4" height="5"/></pattern></svg>`

// Write writes the page.
func (p *Page) Write(out io.Writer) error {
	w := writer{bufio.NewWriter(out)}
	first := p
	if len(p.Covers) == 1 {
		first = &p.Covers[0]
	}
	w.printf("%s\n<title>%s, %s</title>\n<style>\n%s</style>\n</head>\n<body>\n%s\n", head, first.Title, first.Subtitle, stylesheet, hatching)
	for i := range p.Covers {
		w.printf(`<article class="cover">` + "\n")
		w.body(&p.Covers[i])
		w.printf("</article>\n")
	}
	w.printf("<main>\n")
	w.body(p)
	w.printf("</main>\n<footer>%s</footer>\n</body>\n</html>\n", prose(p.Footer))
	return w.out.Flush()
}

func (w writer) body(p *Page) {
	w.printf("<header><h1>%s <span>%s</span></h1><p>%s</p></header>\n", p.Title, prose(p.Subtitle), prose(p.Scope))
	for _, notice := range p.Notices {
		w.printf(`<p class="notice">%s</p>`+"\n", withCommands(sentence(notice)))
	}
	w.figures(p.Figures)
	for _, section := range p.Sections {
		w.section(section, &p.Timeline)
	}
}

func (w writer) figures(figures []Figure) {
	if len(figures) == 0 {
		return
	}
	w.printf(`<dl class="figures">` + "\n")
	for _, f := range figures {
		w.printf(`<div%s><dt>%s</dt><dd><b>%s</b> %s</dd><dd>%s</dd></div>`+"\n",
			classIf(f.Flagged, "flagged"), f.Label, f.Value, f.Unit, prose(f.Detail))
	}
	w.printf("</dl>\n")
}

func (w writer) section(s Section, timeline *Timeline) {
	var charts []Chart
	for _, c := range s.Charts {
		c = c.withoutUnknownSeries()
		if len(c.Series) > 0 {
			charts = append(charts, c)
		}
	}
	hasTable := s.Table != nil && s.Table.Rows > 0
	if len(charts) == 0 && !hasTable {
		return
	}
	w.printf("<section><h2>%s</h2>\n", s.Title)
	if len(charts) > 0 {
		w.printf(`<div class="charts">` + "\n")
		for _, c := range charts {
			w.chart(c, timeline)
		}
		w.printf("</div>\n")
	}
	if hasTable {
		w.table(s.Table)
	}
	if len(s.Notes) > 0 {
		w.printf(`<ul class="notes">` + "\n")
		for _, note := range s.Notes {
			w.printf("<li>%s</li>\n", withCommands(note))
		}
		w.printf("</ul>\n")
	}
	w.printf("</section>\n")
}

// sentence ends a warning with a full stop. Its first word may be a name, so it gets a label instead of a capital.
func sentence(notice string) string {
	if strings.HasSuffix(notice, ".") {
		return notice
	}
	return "Warning: " + notice + "."
}

// withCommands sets a note's `tokrec ...` and --flags as code. Other backticks may be part of a name, and stay.
func withCommands(note string) markup {
	command := regexp.MustCompile("`(tokrec [^`]*)`|\\B(--[a-z][a-z-]+)")
	return markup(command.ReplaceAllString(string(prose(note)), "<code>$1$2</code>"))
}
