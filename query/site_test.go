package query_test

import (
	"context"
	"encoding/csv"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// site is simulated servers, recorded into a real file. Its times are on 2 November 2026, in UTC.
type site struct {
	t       *testing.T
	clock   *sim.Clock
	network sim.Network
	// transport is the network, unless a test puts something before it.
	transport http.RoundTripper
	db        store.DB
}

func newSite(t *testing.T) *site {
	t.Parallel()
	network := sim.Network{}
	return &site{t, sim.NewClock(timeOfDay("00:00")), network, network, store.DB{Path: filepath.Join(t.TempDir(), "site.db"), Scratch: true}}
}

// timeOfDay reads 10:05 or 10:05:30.
func timeOfDay(clock string) time.Time {
	at, err := time.Parse(time.DateTime, "2026-11-02 "+(clock + ":00")[:8])
	if err != nil {
		panic(err)
	}
	return at
}

// server starts a server now, in place of any of that name.
func (s *site) server(name string, engine sim.Engine, model string) *sim.Server {
	server := sim.New(sim.Config{Engine: engine, Model: model, Now: s.clock.Now, Seed: uint64(s.clock.Now().Unix())})
	s.network[name+".invalid:80"] = server
	return server
}

func (s *site) at(clock string) { s.clock.Set(timeOfDay(clock)) }

// tick records the named targets at a time of day.
func (s *site) tick(clock string, names ...string) {
	s.t.Helper()
	s.at(clock)
	s.record(false, names...)
}

func (s *site) record(probe bool, names ...string) {
	s.t.Helper()
	var targets []recorder.Target
	for _, name := range names {
		targets = append(targets, recorder.Target{Name: name, Address: name + ".invalid:80", Probe: probe})
	}
	outcomes, err := recorder.Recorder{DB: s.db, Now: s.clock.Now, Transport: s.transport}.Record(s.t.Context(), targets...)
	for _, outcome := range outcomes {
		if outcome.Err != nil {
			err = outcome.Err
		}
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) retire(name string) {
	s.t.Helper()
	err := recorder.Recorder{DB: s.db, Now: s.clock.Now}.Retire(s.t.Context(), name)
	if err != nil {
		s.t.Fatal(err)
	}
}

// between is a request for a window, made at the clock's time.
func (s *site) between(since, until string, by ...query.Dimension) query.Request {
	return query.Request{Since: timeOfDay(since), Until: timeOfDay(until), Now: s.clock.Now(), Zone: time.UTC, By: by}
}

func stepped(r query.Request, step time.Duration) query.Request {
	r.Step = step
	return r
}

type reportFunc[Row any] = func(context.Context, store.DB, query.Request) (*query.Report[Row], error)

func reportOf[Row any](s *site, ask reportFunc[Row], r query.Request) *query.Report[Row] {
	s.t.Helper()
	report, err := ask(s.t.Context(), s.db, r)
	if err != nil {
		s.t.Fatal(err)
	}
	return report
}

func textOf[Row any](s *site, report *query.Report[Row], format query.Format, style query.Style) string {
	s.t.Helper()
	var out strings.Builder
	if err := report.Write(&out, format, style); err != nil {
		s.t.Fatal(err)
	}
	return out.String()
}

// wantRows compares a report's CSV with a table whose first line names the
// columns to look at. In it, times are of the day and unknown is "null".
func wantRows[Row any](s *site, ask reportFunc[Row], r query.Request, table string) {
	s.t.Helper()
	var want, got [][]string
	for line := range strings.Lines(strings.TrimSpace(table)) {
		want = append(want, strings.Fields(line))
	}
	records, err := csv.NewReader(strings.NewReader(textOf(s, reportOf(s, ask, r), query.CSV, query.Style{}))).ReadAll()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, record := range records {
		var cells []string
		for _, name := range want[0] {
			cell := strings.NewReplacer("2026-11-02T", "", ":00Z", "").Replace(record[slices.Index(records[0], name)])
			if cell == "" {
				cell = "null"
			}
			cells = append(cells, cell)
		}
		got = append(got, cells)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("-want +got:\n%s", diff)
	}
}

func (s *site) wantLine(lines []string, part string) {
	s.t.Helper()
	if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, part) }) {
		s.t.Errorf("no %q in %q", part, lines)
	}
}
