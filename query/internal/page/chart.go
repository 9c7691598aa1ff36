package page

import (
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query/internal/render"
)

// Chart draws series over the page's timeline. Counts are stacked bars, and all other kinds are lines.
type Chart struct {
	Title, Caption string
	Kind           render.Kind
	Series         []Series
	// Lanes stand under the chart, on its time axis.
	Lanes []Lane
}

// Series has a cell for each of the timeline's periods.
type Series struct {
	// A chart's only series needs no name. Detail follows the name in the legend.
	Name, Detail string
	Cells        []render.Cell
}

// Colours is how many series a chart can tell apart. The last is grey.
const Colours = 8

func (c Chart) isStacked() bool { return c.Kind == render.Count }

func (c Chart) value(cell render.Cell) float64 {
	if c.isStacked() {
		return float64(cell.Int)
	}
	return cell.Float
}

// withoutUnknownSeries keeps all of a chart that has lanes: they say why nothing is known.
func (c Chart) withoutUnknownSeries() Chart {
	c.Series = slices.DeleteFunc(slices.Clone(c.Series), func(s Series) bool {
		return len(c.Lanes) == 0 && !slices.ContainsFunc(s.Cells, func(cell render.Cell) bool { return cell.Known })
	})
	return c
}

func (c Chart) scale() scale {
	least, most := math.Inf(1), 0.0
	for period := range c.Series[0].Cells {
		var stack float64
		for _, s := range c.Series {
			if cell := s.Cells[period]; cell.Known {
				least = min(least, c.value(cell))
				most = max(most, c.value(cell))
				stack += c.value(cell)
			}
		}
		if c.isStacked() {
			most = max(most, stack)
		}
	}
	return scaleFor(c.Kind, least, most)
}

func (w writer) chart(c Chart, t *Timeline) {
	vertical := c.scale()
	if vertical.isLog {
		c.Caption += " Logarithmic scale."
	}
	w.printf("<figure%s><figcaption><h3>%s</h3><p>%s</p></figcaption>\n", classIf(c.isStacked(), "stacked"), c.Title, prose(c.Caption))
	w.legend(c)
	w.plot(c, t, vertical)
	w.lanes(c.Lanes, t)
	w.printf("</figure>\n")
}

func (w writer) legend(c Chart) {
	if c.Series[0].Name == "" {
		return
	}
	w.printf(`<ul class="legend">`)
	for i, s := range c.Series {
		w.printf(`<li><i class="swatch c%d"></i>%s <span>%s</span></li>`, i, s.Name, s.Detail)
	}
	w.printf("</ul>\n")
}

// plot places everything in percent, and stretches only the inner drawing, so
// that text, strokes and hatching keep their size at any width.
func (w writer) plot(c Chart, t *Timeline, vertical scale) {
	w.printf(`<svg class="plot" role="img" aria-label="%s">`+"\n", c.Title+". "+c.Caption)
	w.spans("gap", t.Gaps, t)
	w.spans("incident", t.incidentSpans(), t)
	if c.isStacked() {
		w.incidentLabels(t)
	}
	for _, tick := range vertical.ticks {
		y := vertical.y(tick)
		w.printf(`<line class="grid" x2="100%%" y1="%g%%" y2="%g%%"/><text class="y" x="-8" y="%g%%" dy="4">%s</text>`+"\n",
			y, y, y, tickLabel(c.Kind, tick))
	}
	w.printf(`<svg viewBox="0 0 100 100" preserveAspectRatio="none">` + "\n")
	if c.isStacked() {
		w.bars(c, t, vertical)
	} else {
		w.lines(c, t, vertical)
	}
	w.tooltips(c, t)
	w.printf("</svg>\n")
	w.timeAxis(t)
	w.printf("</svg>\n")
}

func (w writer) bars(c Chart, t *Timeline, vertical scale) {
	stacks := make([]float64, len(t.Periods))
	for i, s := range c.Series {
		w.printf(`<path class="bars c%d" d="`, i)
		for period, cell := range s.Cells {
			if cell.Int == 0 {
				continue
			}
			left, right := t.x(t.Periods[period].From), t.x(t.Periods[period].Until)
			space := (right - left) / 10
			bottom := vertical.y(stacks[period])
			stacks[period] += c.value(cell)
			w.printf("M%g %gH%gV%gH%gz", left+space, bottom, right-space, vertical.y(stacks[period]), left+space)
		}
		w.printf(`"/>` + "\n")
	}
}

// lines breaks a line where a value is unknown, and draws a value with no neighbour as a dot.
func (w writer) lines(c Chart, t *Timeline, vertical scale) {
	for i, s := range slices.Backward(c.Series) {
		w.printf(`<path class="line c%d" d="`, i)
		var dots [][2]float64
		joinsNext := func(period int) bool {
			return period >= 0 && period+1 < len(s.Cells) && s.Cells[period].Known && s.Cells[period+1].Known &&
				t.Periods[period].Until.Equal(t.Periods[period+1].From)
		}
		for period, cell := range s.Cells {
			x, y := (t.x(t.Periods[period].From)+t.x(t.Periods[period].Until))/2, vertical.y(cell.Float)
			switch {
			case !cell.Known:
			case joinsNext(period - 1):
				w.printf("L%g %g", x, y)
			case joinsNext(period):
				w.printf("M%g %g", x, y)
			default:
				dots = append(dots, [2]float64{x, y})
			}
		}
		w.printf(`"/><path class="line dots c%d" d="`, i)
		for _, dot := range dots {
			w.printf("M%g %gh0", dot[0], dot[1])
		}
		w.printf(`"/>` + "\n")
	}
}

// tooltips give each period's exact values to a pointer that rests on it.
func (w writer) tooltips(c Chart, t *Timeline) {
	const longestName = 32
	var unit string
	if c.Kind == render.Millis {
		unit = " ms"
	}
	w.printf(`<g class="tips">`)
	for period, p := range t.Periods {
		var lines markup
		for _, s := range c.Series {
			if cell := s.Cells[period]; cell.Known {
				line := render.Human(c.Kind, cell, unicodeStyle()) + unit + cell.After
				if s.Name != "" {
					line = table.Shorten(s.Name, longestName, unicodeStyle().Style) + ": " + line
				}
				lines += "\n" + escape(line)
			}
		}
		if lines == "" {
			lines = "\nno data"
		}
		for _, incident := range t.Incidents {
			if c.isStacked() && incident.From.Before(p.Until) && incident.Until.After(p.From) {
				lines += "\n" + escape(incident.Label)
			}
		}
		w.printf(`<path d="M%g 0H%gV100H%gz"><title>%s%s</title></path>`+"\n", t.x(p.From), t.x(p.Until), t.x(p.From), p.Label, lines)
	}
	w.printf("</g>")
}

func (w writer) timeAxis(t *Timeline) {
	w.printf(`<svg y="100%%"><line class="axis" x2="100%%"/>`)
	ticks := t.ticks()
	// A narrow chart has room for every other label, and keeps those that name a day or a year.
	kept := max(slices.IndexFunc(ticks, func(tick timeTick) bool { return tick.isLandmark }), 0) % 2
	for i, tick := range ticks {
		x := t.x(tick.at)
		w.printf(`<g%s><line class="axis" x1="%g%%" x2="%g%%" y2="4"/><text class="x" x="%g%%" y="22">%s</text></g>`,
			classIf(len(ticks) > 5 && i%2 != kept, "minor"), x, x, x, tick.label)
	}
	if t.marksRestarts() {
		for _, at := range t.Restarts {
			w.printf(`<svg x="%g%%"><path class="restart" d="M0 1l4 7h-8z"/></svg>`, t.x(at))
		}
	}
	w.printf("</svg>\n")
}
