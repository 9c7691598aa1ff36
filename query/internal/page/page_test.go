package page

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tokrec/tokrec/query/internal/render"
)

func TestScales(t *testing.T) {
	for _, c := range []struct {
		kind        render.Kind
		least, most float64
		want        string
	}{
		{render.Count, 0, 0, "0, 1"},
		{render.Count, 0, 2, "0, 1, 2"},
		{render.Count, 0, 8.1e6, "0, 2M, 4M, 6M, 8M, 10M"},
		{render.Count, 0, 2100, "0, 500, 1k, 1.5k, 2k, 2.5k"},
		{render.Rate, 0, 0.13, "0, 0.05, 0.1, 0.15"},
		{render.Share, 0, 0.02, "0, 50%, 100%"},
		{render.Millis, 400, 1400, "0, 500 ms, 1 s, 1.5 s"},
		{render.Millis, 45, 6000, "10 ms, 100 ms, 1 s, 10 s"},
		{render.Millis, 0, 6000, "0, 2 s, 4 s, 6 s"},
	} {
		s := scaleFor(c.kind, c.least, c.most)
		var labels []string
		for _, tick := range s.ticks {
			labels = append(labels, tickLabel(c.kind, tick))
		}
		if got := strings.Join(labels, ", "); got != c.want || s.y(s.ticks[0]) != 100 || s.y(s.top()) != 0 {
			t.Errorf("%g to %g has the ticks %s from %g%% to %g%%, want %s", c.least, c.most, got, s.y(s.ticks[0]), s.y(s.top()), c.want)
		}
	}
}

func TestShort(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 999: "999", 999.6: "1k", 23_583_334: "23.6M", 999_999_999: "1B", 9e15: "9000T"} {
		if got := Short(value); got != want {
			t.Errorf("Short(%g) = %s, want %s", value, got, want)
		}
	}
}

func TestTimeTicks(t *testing.T) {
	for _, c := range []struct {
		zone, from string
		length     time.Duration
		want       string
	}{
		{"UTC", "2026-11-02 12:00:05", 3 * time.Second, "12:00:05"},
		{"Asia/Kathmandu", "2026-11-02 11:17:00", day, "12:00, 16:00, 20:00, Tue 3, 04:00, 08:00"},
		{"Europe/Berlin", "2026-03-29 00:00:00", 5 * time.Hour, "Sun 29, 01:00, 03:00, 04:00, 05:00, 06:00"},
		{"America/Havana", "2026-03-06 00:00:00", 5 * day, "Fri 6, Sat 7, Sun 8, Mon 9, Tue 10, Wed 11"},
		{"UTC", "2026-11-01 00:00:00", 30 * day, "2 Nov, 9 Nov, 16 Nov, 23 Nov, 30 Nov"},
		{"UTC", "2025-12-20 00:00:00", 365 * day, "2026, Mar, May, Jul, Sep, Nov"},
		{"UTC", "2016-12-20 00:00:00", 3650 * day, "2018, 2020, 2022, 2024, 2026"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		from, _ := time.ParseInLocation(time.DateTime, c.from, zone)
		var labels []string
		for _, tick := range (&Timeline{Span: Span{from, from.Add(c.length)}}).ticks() {
			labels = append(labels, tick.label)
		}
		if got := strings.Join(labels, ", "); got != c.want {
			t.Errorf("%s from %s has the ticks %s, want %s", c.length, from, got, c.want)
		}
	}
}

// crowdedPage has every chart that a report has, each value known, and servers that fail every hour. All its text is text.
func crowdedPage(text string, periods int) *Page {
	start := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	p := &Page{
		Title: text, Subtitle: text, Scope: text, Footer: text, Notices: []string{text, "`tokrec " + text + "`"},
		Figures:  []Figure{{Label: text, Value: text, Unit: text, Detail: text}},
		Timeline: Timeline{Span: Span{start, start.AddDate(0, 0, periods)}},
	}
	series := Series{Name: text, Detail: text}
	for i := range periods {
		p.Timeline.Periods = append(p.Timeline.Periods, Period{Span{start.AddDate(0, 0, i), start.AddDate(0, 0, i+1)}, text})
		series.Cells = append(series.Cells, render.Cell{Known: true, Int: 1e9 + int64(i)*1e7, Float: 1000 + float64(i)})
	}
	lane := Lane{Name: text, Detail: text}
	for at := start; at.Before(p.Timeline.Until); at = at.Add(time.Hour) {
		lane.Down = append(lane.Down, Span{at, at.Add(time.Minute)})
		lane.Restarts = append(lane.Restarts, at)
	}
	lane.Read = lane.Down
	lane.Gaps = lane.Down
	p.Timeline.Gaps = lane.Down
	p.Timeline.Restarts = lane.Restarts
	p.Timeline.Incidents = p.Timeline.Periods[:min(periods, 100)]
	charts := []Chart{{Title: text, Caption: text, Kind: render.Count}}
	for range Colours {
		charts[0].Series = append(charts[0].Series, series)
		charts = append(charts, Chart{Title: text, Kind: render.Millis, Series: []Series{series, series}})
	}
	for range 12 {
		charts[0].Lanes = append(charts[0].Lanes, lane)
	}
	p.Sections = []Section{{Title: text, Charts: charts, Notes: []string{text}, Table: &render.Sheet{
		Columns: []render.Column{{Title: text, Key: true}, {Title: text}, {Title: text, Kind: render.Money}}, Rows: 1,
		Cell: func(int, int) render.Cell { return render.Cell{Known: true, Text: text, After: text} },
	}}}
	return p
}

func written(t *testing.T, p *Page) string {
	t.Helper()
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextAddsNoMarkup(t *testing.T) {
	structure := func(text string) string {
		page := written(t, crowdedPage(text, 2))
		var counts []int
		for _, mark := range []string{"<", ">", `"`, "'", "\x1b", "\u202e", "\xff", "%!"} {
			counts = append(counts, strings.Count(page, mark))
		}
		return fmt.Sprint(counts)
	}
	if got, want := structure("\"'><b>%d\x1b\u202e\xff"), structure("plain"); got != want {
		t.Errorf("hostile text gives %s special characters, and plain text %s", got, want)
	}
}

func TestCommandsInNotes(t *testing.T) {
	got := withCommands("a`b`c--d: see `tokrec db retire <x>` or --since all")
	if want := markup("a`b`c--d: see <code>tokrec db retire &lt;x&gt;</code> or <code>--since</code> all"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBarsStack(t *testing.T) {
	p := crowdedPage("x", 2)
	count := func(n int64) render.Cell { return render.Cell{Known: true, Int: n} }
	p.Sections = []Section{{Charts: []Chart{{Kind: render.Count, Series: []Series{
		{Cells: []render.Cell{count(100), count(0)}}, {Cells: []render.Cell{count(300), count(200)}},
	}}}}}
	page := written(t, p)
	for _, want := range []string{`c0" d="M5 100H45V75H5z"`, `c1" d="M5 75H45V0H5zM55 100H95V50H55z"`} {
		if !strings.Contains(page, want) {
			t.Errorf("no %s in the page", want)
		}
	}
}

func TestTheFullestPageIsUnderAMegabyte(t *testing.T) {
	if size := len(written(t, crowdedPage("meta-llama/Llama-3.3-70B-Instruct", 200))); size >= 1e6 {
		t.Errorf("the page has %d bytes", size)
	}
}

func TestAFailedWriteIsReported(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := crowdedPage("x", 2).Write(writer); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestProseKeepsADateTogether(t *testing.T) {
	for text, want := range map[string]string{
		"Mon 2026-11-02 08:00":            "[Mon 2026-11-02 08:00]",
		"25 December – 1 January 2027":    "[25 December] – [1 January 2027]",
		"2–8 November 2026":               "[2–8 November 2026]",
		"on 1 January 2027 at 06:17, <b>": "on [1 January 2027 at 06:17], &lt;b&gt;",
		"November 2026, 12 requests":      "[November 2026], 12 requests",
	} {
		if got := strings.NewReplacer(`<span class="date">`, "[", "</span>", "]").Replace(string(prose(text))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEveryIncidentHasALabel(t *testing.T) {
	start := time.Date(2026, 11, 2, 0, 0, 0, 0, time.UTC)
	timeline := Timeline{Span: Span{start, start.Add(100 * time.Hour)}}
	for _, hour := range []time.Duration{1, 2, 3, 10, 40, 50, 98} {
		timeline.Incidents = append(timeline.Incidents, Period{Span{start.Add(hour * time.Hour), start.Add((hour + 1) * time.Hour)}, "slow"})
	}
	var out strings.Builder
	w := writer{bufio.NewWriter(&out)}
	w.incidentLabels(&timeline)
	_ = w.out.Flush() // a builder takes every write
	got := regexp.MustCompile("<[^>]*>").ReplaceAllString(strings.ReplaceAll(out.String(), "</text>", "|"), "")
	if want := "#1–3|#4 slow|#5|#6 slow|#7 slow|"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
