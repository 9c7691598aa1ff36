package query_test

import (
	"bytes"
	"html"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

const pageHostileModel = `"'></title><script>a()</script><img src=x>&amp;%s模型`

func pageHour(hours float64) time.Time {
	return time.Date(2026, time.November, 2, 0, 0, 0, 0, time.UTC).Add(time.Duration(hours * float64(time.Hour)))
}

// recordTroubledDay reads two servers every 10 minutes from hour 0 to hour 24.
//
//	brain  serves 1,000 + 100 tokens a tick; idle from 4 to 6; cannot be read from 21 to 22
//	attic  serves 200 + 20; idle from 4 to 6; down from 14 to 16; asleep from 18 to 20, but woken by the first tick
//
// No tick runs between 8 and 12, and both restart just before 12.
func recordTroubledDay(t *testing.T) store.DB {
	t.Helper()
	db := store.DB{Path: filepath.Join(t.TempDir(), "day.db"), Scratch: true}
	clock := sim.NewClock(pageHour(-1))
	brain := sim.New(sim.Config{Engine: sim.VLLM, Model: pageHostileModel, Now: clock.Now})
	attic := sim.New(sim.Config{Engine: sim.LlamaCpp, Model: "gemma", Now: clock.Now, WokenByMetrics: true})
	r := recorder.Recorder{DB: db, Now: clock.Now, Transport: sim.Network{"brain.invalid:1": brain, "attic.invalid:1": attic}}
	for tick := range 24*6 + 1 {
		during := func(from, until int) bool { return tick > from*6 && tick <= until*6 }
		clock.Set(pageHour(0).Add(time.Duration(tick) * 10 * time.Minute))
		switch tick {
		case 12*6 - 1:
			brain.Restart()
			attic.Restart()
		case 14*6 + 1:
			attic.Stop()
		case 16*6 + 1:
			attic.Start()
		}
		if during(8, 12) && tick != 12*6 {
			continue
		}
		attic.SetAsleep(during(18, 20))
		if tick > 0 && !during(4, 6) {
			brain.Serve(sim.Request{Prompt: 1000, Cached: 250, Generation: 100, Prefill: 150 * time.Millisecond, Decode: 2 * time.Second})
			if !during(14, 16) && !during(18, 20) {
				attic.Serve(sim.Request{Prompt: 200, Generation: 20, Prefill: time.Second, Decode: time.Second})
			}
		}
		brain.SetLoad(3, 1, 0.25)
		if during(21, 22) {
			brain.FailNext(sim.Faults()[0])
		}
		_, err := r.Record(t.Context(),
			recorder.Target{Name: "brain", Address: "brain.invalid:1"}, recorder.Target{Name: "attic", Address: "attic.invalid:1"})
		if err != nil {
			t.Fatal(err)
		}
	}
	return db
}

// pageRequest is for the whole troubled day, at 1 for a thousand prompt tokens and 2 for a thousand generated.
func pageRequest() query.Request {
	return query.Request{
		Since: pageHour(0), Until: pageHour(24), Now: pageHour(24), Zone: time.UTC,
		Billing: query.Billing{Currency: "EUR", Prices: []query.Price{{Prompt: new(decimal.New(1, 3)), Generation: new(decimal.New(2, 3))}}},
	}
}

// pagePart is some of a page's HTML.
type pagePart string

func writePage(t testing.TB, db store.DB, r query.Request) pagePart {
	t.Helper()
	var out bytes.Buffer
	if _, err := query.WriteHTML(t.Context(), &out, db, r); err != nil {
		t.Fatal(err)
	}
	if broken := regexp.MustCompile(`NaN|Inf|%!`).Find(out.Bytes()); broken != nil {
		t.Fatalf("the page has %s in it", broken)
	}
	return pagePart(out.String())
}

// all returns the first group of each match.
func (p pagePart) all(pattern string) (parts []pagePart) {
	for _, match := range regexp.MustCompile("(?s)"+pattern).FindAllStringSubmatch(string(p), -1) {
		parts = append(parts, pagePart(match[1]))
	}
	return parts
}

// texts is all, as a reader sees it.
func (p pagePart) texts(pattern string) (texts []string) {
	tag := regexp.MustCompile(`<[^>]*>`)
	for _, part := range p.all(pattern) {
		texts = append(texts, strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(string(part), " "))), " "))
	}
	return texts
}

func (p pagePart) chart(title string) pagePart {
	return append(p.all(`<h3>`+title+`(.*?)</figure>`), "")[0]
}

func (p pagePart) section(title string) pagePart {
	return append(p.all(`<h2>`+title+`</h2>(.*?)</section>`), "")[0]
}

func (p pagePart) figures() []string { return p.texts(`<dt>(.*?)</div>`) }

func (p pagePart) rows() []string { return p.texts(`\n<tr[^>]*>(.*?)</tr>`) }

func (p pagePart) tooltips() []string { return p.texts(`<title>(.*?)</title></path>`) }

// bands returns the bands of a class as times of the troubled day.
func (p pagePart) bands(class string) (bands []string) {
	for _, band := range p.all(`<rect class="` + class + `" (.*?) height`) {
		var hours []float64
		for _, percent := range band.all(`"([\d.]+)%"`) {
			share, _ := strconv.ParseFloat(string(percent), 64)
			hours = append(hours, share/100*24)
		}
		clock := func(hours float64) string { return pageHour(hours).Round(time.Minute).Format("15:04") }
		bands = append(bands, clock(hours[0])+"-"+clock(hours[0]+hours[1]))
	}
	return bands
}
