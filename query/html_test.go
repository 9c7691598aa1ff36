package query_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func pageHas(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// tooltipAt returns the values of the period that starts at a time of the troubled day.
func (p pagePart) tooltipAt(clock string) string {
	for _, tip := range p.tooltips() {
		if rest, ok := strings.CutPrefix(tip, "Mon 2 Nov "+clock+"–"); ok {
			return rest[len("00:00 "):]
		}
	}
	return "no such period"
}

// chartedTokens adds up the token chart.
func (p pagePart) chartedTokens() (sum int64) {
	for _, count := range p.chart("Tokens per").all(`: ([\d,]+)(?:\n|</title>)`) {
		n, _ := strconv.ParseInt(strings.ReplaceAll(string(count), ",", ""), 10, 64)
		sum += n
	}
	return sum
}

func TestPageOfATroubledDay(t *testing.T) {
	db := recordTroubledDay(t)
	page := writePage(t, db, pageRequest())

	t.Run("figures", func(t *testing.T) {
		// Of 144 ticks, brain served at 109 and attic at 85; 4 of the 24 hours of each went unobserved.
		pageHas(t, "figures", page.figures(),
			"Prompt tokens 126,000 21.6% from cache", "Generated tokens 12,600 0.15 a second", "Requests 109 on some servers",
			"Cost 151.20 EUR final", "Time to first token 175 ms median of real traffic; p95 242 ms",
			"Coverage 83.3% 3 restarts")
		pageHas(t, "usage", page.section("Usage").rows(),
			"attic gemma 17,000 0 1,700 – 20.40 82.6%",
			"brain "+pageHostileModel+" 109,000 27,250 10,900 109 130.80 84.0%",
			"Total 126,000 27,250 12,600 109 151.20 83.3%")
		pageHas(t, "latency", page.section("Latency").rows(), "brain "+pageHostileModel+" real traffic 109 175 242 17.7 24.7")
	})
	t.Run("the usage report's footnotes", func(t *testing.T) {
		usage, err := query.Usage(t.Context(), db, pageRequest())
		if err != nil || len(usage.Notes) == 0 {
			t.Fatalf("no notes: %v", err)
		}
		notes := page.section("Usage").texts(`<li>(.*?)</li>`)
		squeeze := strings.NewReplacer("`", "", " ", "").Replace
		for _, note := range usage.Notes {
			if !strings.Contains(squeeze(strings.Join(notes, "")), squeeze(note)) {
				t.Errorf("%q is not among %q", note, notes)
			}
		}
	})
	t.Run("a gap is not a zero", func(t *testing.T) {
		requests := page.chart("Requests a minute")
		pageHas(t, "busy, idle and unread", []string{requests.tooltipAt("02:00"), requests.tooltipAt("05:00"), requests.tooltipAt("09:00")},
			"0.10", "0", "no data")
		pageHas(t, "hatching", requests.bands("gap"), "08:00-12:00")
		if pieces := len(requests.all(`<path class="line c0" d="([^"]*)"`)[0].all(`(M)`)); pieces != 2 {
			t.Errorf("the line is in %d pieces, want one on each side of the gap", pieces)
		}
	})
	t.Run("load does not rise when an idle server goes down", func(t *testing.T) {
		load := page.chart("Requests in progress")
		pageHas(t, "load", []string{load.tooltipAt("13:00"), load.tooltipAt("15:00")},
			"Running: 3.00 Waiting: 1.00", "Running: 3.00 Waiting: 1.00")
	})
	t.Run("lanes and events", func(t *testing.T) {
		lanes := page.all(`</p><svg aria-hidden="true">(.*?)</svg>`)
		attic, brain := lanes[0], lanes[1]
		pageHas(t, "attic down and asleep", append(attic.bands("down"), attic.bands("asleep")...), "14:10-16:00", "18:20-20:00")
		pageHas(t, "brain unread", brain.bands("gap"), "08:00-12:00", "21:10-22:00")
		pageHas(t, "restarts on the axis, in percent", page.chart("KV cache").texts(`<svg x="([\d.]+)%"><path class="restart"`), "50", "50", "67.36")
		pageHas(t, "events", page.section("Restarts and outages").rows(),
			"attic Mon 2026-11-02 08:00 no reading was taken for 4h", "brain Mon 2026-11-02 08:00 no reading was taken for 4h",
			"attic Mon 2026-11-02 12:00 restarted", "brain Mon 2026-11-02 12:00 restarted",
			"attic Mon 2026-11-02 14:10 down for 1h50m", "attic Mon 2026-11-02 16:10 restarted",
			"attic Mon 2026-11-02 18:20 asleep for 1h40m", "brain Mon 2026-11-02 21:10 gave bad answers for 50m")
	})
	t.Run("no markup from a name, and no address", func(t *testing.T) {
		pageHas(t, "found", page.texts(`(<script|<img|\.invalid|https?:)`))
	})
	t.Run("filters and owners", func(t *testing.T) {
		r := pageRequest()
		r.Models = []string{"gem*"}
		r.Billing.Owners = []query.Ownership{{Name: "research"}}
		page := writePage(t, db, r)
		pageHas(t, "scope", page.texts(`\(UTC\) · (.*?)</p>`), "1 server, 1 model · only models matching gem*")
		pageHas(t, "usage", page.section("Usage").rows(), "research attic gemma 17,000 0 1,700 20.40 82.6%")
		pageHas(t, "found", page.texts(`(brain)`))
	})
	t.Run("subtotals by owner", func(t *testing.T) {
		r := pageRequest()
		r.Billing.Owners = []query.Ownership{{Name: "home", Match: query.Match{Target: "attic"}}, {Name: "work", Match: query.Match{Target: "brain"}}}
		pageHas(t, "owners", writePage(t, db, r).section("Usage by owner").rows(),
			"home 17,000 0 1,700 – 20.40 82.6%", "work 109,000 27,250 10,900 109 130.80 84.0%", "Total 126,000 27,250 12,600 109 151.20 83.3%")
	})
	t.Run("speed", func(t *testing.T) {
		pageHas(t, "table", page.section("Speed").rows(), "attic gemma 20.0 200", "brain "+pageHostileModel+" 50.0 5,000")
		pageHas(t, "chart", []string{page.chart("Decode speed").tooltipAt("02:00")}, "brain: 50.0 attic: 20.0")
	})
	t.Run("a dead recorder", func(t *testing.T) {
		r := pageRequest()
		r.Since = pageHour(48)
		r.Until = pageHour(72)
		r.Now = r.Until
		page := writePage(t, db, r)
		pageHas(t, "first figure", page.figures()[:1], "Prompt tokens – not observed")
		pageHas(t, "hatching", page.chart("Tokens per").bands("gap")[:1], "00:00-00:00")
		pageHas(t, "charts", page.texts(`<h3>(.*?)</h3>`), "Tokens per 30 minutes, by model")
	})
	t.Run("the bars of any window add up to its total", func(t *testing.T) {
		seeded.Check(t, func(rt *rapid.T) {
			zone, err := time.LoadLocation(rapid.SampledFrom([]string{"UTC", "Asia/Kathmandu", "America/New_York"}).Draw(rt, "zone"))
			if err != nil {
				rt.Fatal(err)
			}
			seconds := func(label string, most int) time.Duration {
				return time.Duration(rapid.IntRange(1, most).Draw(rt, label)) * time.Second
			}
			r := query.Request{Zone: zone, Since: pageHour(-2).Add(seconds("since", 30*3600)), Now: pageHour(24).Add(seconds("now", 1e8))}
			r.Until = r.Since.Add(seconds("length", rapid.SampledFrom([]int{600, 1e5, 1e8}).Draw(rt, "longest")))
			r.Models = rapid.SampledFrom([][]string{nil, {"gemma"}}).Draw(rt, "models")
			usage, err := query.Usage(t.Context(), db, r)
			if err != nil {
				rt.Fatal(err)
			}
			var want int64
			if total := usage.Total; total.PromptTokens != nil {
				want = *total.PromptTokens + *total.GenerationTokens
			}
			if got := writePage(t, db, r).chartedTokens(); got != want {
				rt.Fatalf("the bars hold %d tokens, want %d", got, want)
			}
		})
	})
}

func TestPageMarksAnIncidentWithItsCause(t *testing.T) {
	s := slowAfternoon(t)
	page := writePage(t, s.db, s.between("10:00", "15:00"))
	pageHas(t, "label", page.texts(`<text class="cause"[^>]*>(.*?)</text>`), "#1 slow: more traffic")
	pageHas(t, "band", page.chart("Time to first token").texts(`<rect class="incident" (.*?) height`), `x="60%" width="20%"`)
	pageHas(t, "table", page.section("Incidents").rows(), "#1 brain Mon 2026-11-02 13:00 1h slow: more traffic "+
		"first token 6.00 s (usual 200 ms); 600 requests an hour (usual 60); 97% of the wait was queue")
}

func TestPageOfAYoungLedger(t *testing.T) {
	db := store.DB{Path: filepath.Join(t.TempDir(), "young.db"), Scratch: true}
	clock := sim.NewClock(pageHour(12))
	server := sim.New(sim.Config{Engine: sim.LlamaCpp, Model: "gemma", Now: clock.Now, Sleep: clock.Advance})
	r := recorder.Recorder{DB: db, Now: clock.Now, Transport: sim.Network{"attic.invalid:1": server}}
	tick := func(probe bool) pagePart {
		server.Serve(sim.Request{Prompt: 1200, Generation: 34, Prefill: time.Second, Decode: time.Second})
		if _, err := r.Record(t.Context(), recorder.Target{Name: "attic", Address: "attic.invalid:1", Probe: probe}); err != nil {
			t.Fatal(err)
		}
		clock.Advance(5 * time.Second)
		return writePage(t, db, query.Request{Since: pageHour(0), Now: clock.Now(), Zone: time.UTC})
	}

	page := tick(false)
	pageHas(t, "notice", page.texts(`class="notice">([^.]*)`), "One reading so far")
	pageHas(t, "opening balance", page.rows(), "attic gemma 2026-11-02 12:00 1,200 34")
	pageHas(t, "figures and charts", append(page.figures(), page.texts(`<h3>(.*?)</h3>`)...))

	page = tick(true)
	pageHas(t, "tokens", page.chart("Tokens per minute").tooltips(), "Mon 2 Nov 12:00–12:01 gemma: 1,234")
	if len(page.chart("Generated tokens").bands("gap")) != 1 {
		t.Error("the time before the first reading is drawn as idle")
	}
	pageHas(t, "latency charts", page.section("Latency").texts(`<figcaption>(.*?)</figcaption>`),
		"Time to first token Of probes on attic.", "Time per further token Of probes on attic.")
	if dots := page.chart("Time to first token").all(`class="line dots c0" d="(M[^"]*)"`); len(dots) != 1 {
		t.Error("a single probe is not drawn")
	}

	later := writePage(t, db, query.Request{Since: pageHour(0), Now: clock.Now().Add(4 * time.Minute), Zone: time.UTC})
	if len(later.chart("Generated tokens").bands("gap")) != 2 {
		t.Error("the time since the last reading is drawn as idle")
	}

	var out bytes.Buffer
	warnings, err := query.WriteHTML(t.Context(), &out, db, query.Request{Since: pageHour(0), Until: pageHour(1), Now: pageHour(24), Zone: time.UTC})
	if err != nil || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "no data in this window") {
		t.Errorf("an empty window gives %q, %v", warnings, err)
	}
	pageHas(t, "an empty window", pagePart(out.String()).texts(`(No data in this window|<section|<dl)`), "No data in this window")
}

func importForPage(t testing.TB, options sim.SnapshotOptions) (db store.DB, tokens int64) {
	t.Helper()
	db = store.DB{Path: filepath.Join(t.TempDir(), "imported.db"), Scratch: true}
	var lines bytes.Buffer
	truth, err := sim.WriteSnapshots(&lines, options)
	if err == nil {
		_, err = recorder.Recorder{DB: db, Now: func() time.Time { return time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC) }}.Import(t.Context(), []recorder.ImportFile{{Name: "lines", Content: &lines}}, recorder.ImportOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, served := range truth {
		tokens += served.Prompt + served.Generation
	}
	return db, tokens
}

func TestPageOfManyServers(t *testing.T) {
	db, tokens := importForPage(t, sim.SnapshotOptions{Days: 9, Servers: 15, End: pageHour(0)})
	page := writePage(t, db, query.Request{Now: pageHour(0), Zone: time.UTC})
	if got := page.chartedTokens(); got != tokens {
		t.Errorf("the bars hold %d tokens, want %d", got, tokens)
	}
	names := func(pattern string) string {
		texts := page.texts(pattern)
		return fmt.Sprint(len(texts), ", the last ", texts[len(texts)-1])
	}
	pageHas(t, "series and lanes", []string{names(`<li><i class="swatch c\d"></i>([^<]*) <span>\d`), names(`\n<p>([^<]*) <span>`)},
		"8, the last 8 other models", "12, the last 4 other servers")
	usage, events := page.section("Usage").rows(), page.section("Restarts and outages").rows()
	if len(usage) != 15+1 || len(events) != 10 || !slices.IsSorted(page.section("Restarts and outages").texts(`(2026-\d\d-\d\d \d\d:\d\d)`)) {
		t.Errorf("want every server and a total, and ten events in order; got %q and %q", usage, events)
	}
}

func BenchmarkPageOfAYear(b *testing.B) {
	db, _ := importForPage(b, sim.SnapshotOptions{End: pageHour(0)})
	var out bytes.Buffer
	for b.Loop() {
		out.Reset()
		if _, err := query.WriteHTML(b.Context(), &out, db, query.Request{Now: pageHour(0), Zone: time.UTC}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(out.Len()), "page-bytes")
}
