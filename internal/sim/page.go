package sim

import (
	"math"
	"strconv"
	"strings"
)

// page writes a /metrics body in an engine's dialect.
type page struct {
	engine     Engine
	tallies    []*tally // those that have series
	omit       string   // a family to leave out
	notANumber string   // a family to give the value NaN
	body       []byte
	current    string // the family being written
}

func (p *page) write(parts ...string) {
	for _, part := range parts {
		p.body = append(p.body, part...)
	}
}

// family begins a family, to which the following samples belong.
func (p *page) family(name, kind, help string) {
	p.current = name
	if name == p.omit {
		return
	}
	if p.engine == VLLMOpenMetrics && kind == "counter" {
		name = strings.TrimSuffix(name, "_total")
	}
	if p.engine != TGI {
		p.write("# HELP ", p.spell(name), " ", help, "\n")
	}
	p.write("# TYPE ", p.spell(name), " ", kind, "\n")
}

func (p *page) spell(name string) string {
	if p.engine == VLLMOpenMetrics {
		return strings.Replace(name, ":", "_", 1)
	}
	return name
}

func (p *page) sample(suffix, labels string, value float64) {
	if p.current == p.omit {
		return
	}
	if p.current == p.notANumber && (suffix == "" || suffix == "_sum") {
		value = math.NaN()
	}
	p.write(p.spell(p.current), suffix)
	if labels != "" {
		p.write("{", strings.TrimSuffix(labels, ","), "}")
	}
	p.write(" ", p.number(value), "\n")
}

func (p *page) number(value float64) string {
	switch {
	case p.engine.isLlama():
		return strconv.FormatFloat(value, 'g', 6, 64)
	case p.engine == TGI:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case value < 1e6 && value == math.Trunc(value):
		return strconv.FormatInt(int64(value), 10) + ".0"
	default:
		return strconv.FormatFloat(value, 'g', -1, 64)
	}
}

// single writes a family of one series.
func (p *page) single(name, kind, help, labels string, value float64) {
	p.family(name, kind, help)
	p.sample("", labels, value)
}

// each writes a family with one series for each tally.
func (p *page) each(name, kind, help string, value func(*tally) float64) {
	p.family(name, kind, help)
	for _, t := range p.tallies {
		p.sample("", t.labels, value(t))
	}
}

func (p *page) histograms(name, help string, of func(*tally) *histogram) {
	p.family(name, "histogram", help)
	for _, t := range p.tallies {
		p.histogram(t.labels, of(t))
	}
}

func (p *page) histogram(labels string, h *histogram) {
	var below int64
	for i, count := range h.counts {
		below += count
		bound := "+Inf"
		if i < len(h.bounds) {
			bound = p.number(h.bounds[i])
		}
		p.sample("_bucket", `le="`+bound+`",`+labels, float64(below))
	}
	p.sample("_count", labels, float64(h.count))
	p.sample("_sum", labels, h.sum)
}

func promptOf(t *tally) float64     { return float64(t.Prompt) }
func cachedOf(t *tally) float64     { return float64(t.Cached) }
func generationOf(t *tally) float64 { return float64(t.Generation) }

func ttftOf(t *tally) *histogram           { return &t.ttft }
func itlOf(t *tally) *histogram            { return &t.itl }
func e2eOf(t *tally) *histogram            { return &t.e2e }
func queueOf(t *tally) *histogram          { return &t.queue }
func prefillOf(t *tally) *histogram        { return &t.prefill }
func decodeOf(t *tally) *histogram         { return &t.decode }
func promptSizeOf(t *tally) *histogram     { return &t.promptSize }
func generationSizeOf(t *tally) *histogram { return &t.generationSize }
