package htmlreport

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

func (p *periods) unknownSeries(name string) page.Series {
	return page.Series{Name: name, Cells: make([]render.Cell, len(p.timeline.Periods))}
}

// busiestFirst returns the names that some rows have, by their tokens.
func busiestFirst(rows []*aggregate.Row, name func(*aggregate.Row) string) []string {
	tokens := map[string]int64{}
	for _, r := range rows {
		tokens[name(r)] += r.Tokens()
	}
	return slices.SortedFunc(maps.Keys(tokens), func(a, b string) int {
		return cmp.Or(cmp.Compare(tokens[b], tokens[a]), cmp.Compare(a, b))
	})
}

// tokenChart stacks the busiest models, and the rest as one.
func (p *periods) tokenChart(lanes []page.Lane) page.Chart {
	models := busiestFirst(p.models, func(r *aggregate.Row) string { return r.Model })
	chart := page.Chart{Title: "Tokens per " + p.resolution.name + ", by model", Kind: render.Count, Lanes: lanes}
	for _, model := range models[:min(len(models), page.Colours)] {
		chart.Series = append(chart.Series, p.unknownSeries(model))
	}
	last := len(chart.Series) - 1
	if len(models) > page.Colours {
		chart.Series[last].Name = plain.Count(len(models)-last, "other model")
	}

	bySeries := make([]int64, len(chart.Series))
	byPeriod := make([]int64, len(p.timeline.Periods))
	for _, r := range p.models {
		period, ok := p.indexOf(r)
		if !ok || r.IsGap() {
			continue
		}
		series := slices.Index(models[:last], r.Model)
		if series < 0 {
			series = last
		}
		cell := &chart.Series[series].Cells[period]
		cell.Known = true
		cell.Int += r.Tokens()
		bySeries[series] += r.Tokens()
		byPeriod[period] += r.Tokens()
	}
	for i, tokens := range bySeries {
		chart.Series[i].Detail = page.Short(float64(tokens))
	}
	chart.Caption = "No tokens were counted."
	if most := slices.Max(byPeriod); most > 0 {
		chart.Caption = "Prompt and generated tokens together. Busiest: " +
			p.timeline.Periods[slices.Index(byPeriod, most)].Label + ", with " + page.Short(float64(most)) + "."
	}
	return chart
}

// rate is a count for each of so many seconds. It is unknown in a period for most
// of which no server that has the count was observed.
func (p *periods) rate(field store.Field, seconds float64) []page.Series {
	series := p.unknownSeries("")
	for _, r := range p.models {
		period, ok := p.indexOf(r)
		isObserved := r.SpanMs > 0 && 2*r.CoveredMs >= r.SpanMs
		if ok && isObserved && r.Count(field) != nil {
			total := p.totals[period]
			series.Cells[period] = render.FloatCell(total.Per(total.Count(field), seconds))
		}
	}
	return []page.Series{series}
}

// joinedLoad joins the servers' figures. A mean over all their readings would rise when an idle one went down.
func (p *periods) joinedLoad(name string, join func(a, b float64) float64, get func(*aggregate.Row) *float64) page.Series {
	series := p.unknownSeries(name)
	for _, r := range p.servers {
		if period, ok := p.indexOf(r); ok && get(r) != nil {
			series.Cells[period] = render.Cell{Known: true, Float: join(series.Cells[period].Float, *get(r))}
		}
	}
	return series
}

func (p *periods) trafficCharts() []page.Chart {
	sum := func(a, b float64) float64 { return a + b }
	meanOf := func(gauge store.Field) func(*aggregate.Row) *float64 {
		return func(r *aggregate.Row) *float64 {
			mean, _ := r.Gauge(gauge)
			return mean
		}
	}
	fullestKVCache := func(r *aggregate.Row) *float64 {
		_, basisPoints := r.Gauge(store.KVCacheBasisPoints)
		if basisPoints == nil {
			return nil
		}
		return new(float64(*basisPoints) / 10_000)
	}
	return []page.Chart{{
		Title: "Requests a minute", Caption: "Finished, on all servers that count them.", Kind: render.Rate,
		Series: p.rate(store.Requests, 60),
	}, {
		Title: "Generated tokens a second", Caption: "On all servers together.", Kind: render.Rate,
		Series: p.rate(store.GenerationTokens, 1),
	}, {
		Title: "Requests in progress", Caption: "The servers' means, added up.", Kind: render.Rate,
		Series: []page.Series{p.joinedLoad("Running", sum, meanOf(store.Running)), p.joinedLoad("Waiting", sum, meanOf(store.Waiting))},
	}, {
		Title: "KV cache in use", Caption: "The fullest reading of any server.", Kind: render.Share,
		Series: []page.Series{p.joinedLoad("", math.Max, fullestKVCache)},
	}}
}

// speedCharts draw a line for each of the busiest servers, since speeds of different models do not add up.
func (p *periods) speedCharts() (charts []page.Chart) {
	const mostLines = 4
	timed := slices.DeleteFunc(slices.Clone(p.servers), func(r *aggregate.Row) bool { return r.Ratio(tally.DecodeTokensPerSecond) == nil })
	targets := busiestFirst(timed, func(r *aggregate.Row) string { return r.Target })
	var whose string
	if len(targets) > mostLines {
		targets = targets[:mostLines]
		whose = " The busiest " + plain.Count(mostLines, "server") + "."
	}
	for _, speed := range []struct {
		title, caption string
		ratio          tally.Ratio
	}{
		{"Decode speed", "Tokens a second that one request was given.", tally.DecodeTokensPerSecond},
		{"Prefill speed", "Prompt tokens computed in a second of work.", tally.PrefillTokensPerSecond},
	} {
		chart := page.Chart{Title: speed.title, Caption: speed.caption + whose, Kind: render.Rate}
		for _, target := range targets {
			chart.Series = append(chart.Series, p.unknownSeries(target))
		}
		for _, r := range timed {
			line := slices.Index(targets, r.Target)
			if period, ok := p.indexOf(r); ok && line >= 0 {
				chart.Series[line].Cells[period] = render.FloatCell(r.Ratio(speed.ratio))
			}
		}
		charts = append(charts, chart)
	}
	return charts
}
