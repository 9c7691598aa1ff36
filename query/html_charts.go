package query

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/store"
)

func (p *periods) unknownSeries(name string) page.Series {
	return page.Series{Name: name, Cells: make([]render.Cell, len(p.timeline.Periods))}
}

// seriesOf takes a cell from each row. Periods with no row are unknown.
func seriesOf[Row grouped](p *periods, name string, rows []Row, cell func(Row) render.Cell) page.Series {
	s := p.unknownSeries(name)
	for _, r := range rows {
		if period, ok := p.indexOf(r.group()); ok {
			s.Cells[period] = cell(r)
		}
	}
	return s
}

func tokensOf(r UsageRow) int64 {
	return *cmp.Or(r.PromptTokens, new(int64)) + *cmp.Or(r.GenerationTokens, new(int64))
}

// tokenChart stacks the busiest models, and the rest as one.
func (p *periods) tokenChart(lanes []page.Lane) page.Chart {
	byModel := map[string]int64{}
	for _, r := range p.usage {
		byModel[r.Model] += tokensOf(r)
	}
	models := slices.SortedFunc(maps.Keys(byModel), func(a, b string) int {
		return cmp.Or(cmp.Compare(byModel[b], byModel[a]), cmp.Compare(a, b))
	})
	chart := page.Chart{Title: "Tokens per " + p.grain.name + ", by model", Kind: render.Count, Lanes: lanes}
	chart.Series = make([]page.Series, min(len(models), page.Colours))
	last := len(chart.Series) - 1
	for i := range chart.Series {
		chart.Series[i] = p.unknownSeries(models[i])
	}
	if len(models) > page.Colours {
		chart.Series[last].Name = plain.Count(len(models)-last, "other model")
	}

	bySeries, byPeriod := make([]int64, len(chart.Series)), make([]int64, len(p.timeline.Periods))
	for _, r := range p.usage {
		isUnobserved := r.bar().isGap || r.Coverage == nil && tokensOf(r) == 0
		if period, ok := p.indexOf(r.Group); ok && !isUnobserved {
			series := slices.Index(models[:last], r.Model)
			if series < 0 {
				series = last
			}
			cell := &chart.Series[series].Cells[period]
			cell.Known, cell.Int = true, cell.Int+tokensOf(r)
			bySeries[series] += tokensOf(r)
			byPeriod[period] += tokensOf(r)
		}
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

// rate is unknown in a period for most of which no server that has the count was observed.
func (p *periods) rate(count func(UsageRow) *int64, rate func(SummaryRow) *float64) []page.Series {
	isObserved := make([]bool, len(p.timeline.Periods))
	for _, r := range p.usage {
		if period, ok := p.indexOf(r.Group); ok && count(r) != nil && r.Coverage != nil && *r.Coverage >= 0.5 {
			isObserved[period] = true
		}
	}
	s := seriesOf(p, "", p.summary, func(r SummaryRow) render.Cell { return render.FloatCell(rate(r)) })
	for period := range s.Cells {
		s.Cells[period].Known = s.Cells[period].Known && isObserved[period]
	}
	return []page.Series{s}
}

// joinedLoad joins the servers' figures. A mean over all their readings would rise when an idle one went down.
func (p *periods) joinedLoad(name string, join func(a, b float64) float64, get func(LoadRow) *float64) page.Series {
	s := p.unknownSeries(name)
	for _, r := range p.load {
		if period, ok := p.indexOf(r.Group); ok && get(r) != nil {
			s.Cells[period] = render.Cell{Known: true, Float: join(s.Cells[period].Float, *get(r))}
		}
	}
	return s
}

func (p *periods) trafficCharts() []page.Chart {
	sum := func(a, b float64) float64 { return a + b }
	return []page.Chart{{
		Title: "Requests a minute", Caption: "Finished, on all servers that count them.", Kind: render.Rate,
		Series: p.rate(func(r UsageRow) *int64 { return r.Requests }, func(r SummaryRow) *float64 { return r.RequestsPerMinute }),
	}, {
		Title: "Generated tokens a second", Caption: "On all servers together.", Kind: render.Rate,
		Series: p.rate(func(r UsageRow) *int64 { return r.GenerationTokens }, func(r SummaryRow) *float64 { return r.GenerationTokensPerSecond }),
	}, {
		Title: "Requests in progress", Caption: "The servers' means, added up.", Kind: render.Rate,
		Series: []page.Series{
			p.joinedLoad("Running", sum, func(r LoadRow) *float64 { return r.RunningMean }),
			p.joinedLoad("Waiting", sum, func(r LoadRow) *float64 { return r.WaitingMean }),
		},
	}, {
		Title: "KV cache in use", Caption: "The fullest reading of any server.", Kind: render.Share,
		Series: []page.Series{p.joinedLoad("", math.Max, func(r LoadRow) *float64 { return r.KVCacheMax })},
	}}
}

// chartedLatency keeps real traffic and one kind of probe: probes of different sizes do not compare.
func (p *periods) chartedLatency() []LatencyRow {
	probes := store.FromManual
	if slices.ContainsFunc(p.latency, func(r LatencyRow) bool { return r.Source == store.FromTick }) {
		probes = store.FromTick
	}
	return slices.DeleteFunc(slices.Clone(p.latency), func(r LatencyRow) bool { return r.Source != store.FromServer && r.Source != probes })
}

// latencyCharts takes the window's rows by target, to say whose latencies are drawn.
func (p *periods) latencyCharts(byTarget []LatencyRow) (charts []page.Chart) {
	charted := p.chartedLatency()
	for _, source := range []string{store.FromServer, store.FromTick, store.FromManual} {
		for _, chart := range []struct {
			title   string
			metrics []string
		}{{"Time to first token", []string{"ttft"}}, {"Time per further token", []string{"tpot", "itl"}}} {
			isOther := func(r LatencyRow) bool {
				return r.Source != source || r.Count == 0 || !slices.Contains(chart.metrics, r.Metric)
			}
			var targets []string
			for _, r := range slices.DeleteFunc(slices.Clone(byTarget), isOther) {
				targets = appendNew(targets, r.Target)
			}
			rows := slices.DeleteFunc(slices.Clone(charted), isOther)
			charts = append(charts, page.Chart{
				Title: chart.title, Caption: "Of " + describeSource(source) + " on " + notes.List(targets) + ".", Kind: render.Millis,
				Series: []page.Series{
					seriesOf(p, "Median", rows, func(r LatencyRow) render.Cell { return r.Percentiles[0].cell() }),
					seriesOf(p, "95th percentile", rows, func(r LatencyRow) render.Cell { return r.Percentiles[1].cell() }),
				},
			})
		}
	}
	return charts
}
