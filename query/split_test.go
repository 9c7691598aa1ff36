package query_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/query"
)

// additive is what any split of a window must add up in.
type additive struct {
	sim.Counters
	ProbeTokens, Restarts int64
	Cost                  string
}

func addedUp(rows ...query.UsageRow) (sum additive) {
	orZero := func(count *int64) int64 {
		if count == nil {
			return 0
		}
		return *count
	}
	var cost decimal.Decimal
	for _, r := range rows {
		sum.Counters = sum.Plus(sim.Counters{
			Prompt: orZero(r.PromptTokens), Cached: orZero(r.CachedTokens), Generation: orZero(r.GenerationTokens), Requests: orZero(r.Requests),
		})
		sum.ProbeTokens += r.ProbeTokens
		sum.Restarts += r.Restarts
		if r.Cost != nil {
			cost = cost.Add(*r.Cost)
		}
	}
	sum.Cost = cost.String()
	return sum
}

// recordRoughDays records two servers through restarts, outages, probes and
// missed ticks, and returns what they served. Ticks are on the quarter hour, so that many fall on an edge.
func recordRoughDays(s *site, from, until time.Time, afterTick func()) (served sim.Counters) {
	rng := rand.New(rand.NewPCG(1, uint64(from.Unix())))
	s.clock.Set(from)
	servers := []*sim.Server{s.server("brain", sim.VLLM, "qwen"), s.server("attic", sim.VLLMV0, "gemma")}
	s.record(false, "brain", "attic")
	for s.clock.Now().Before(until) {
		wait := []time.Duration{1, 1, 1, 2, 3, 9}[rng.IntN(6)] * 15 * time.Minute
		s.clock.Advance(wait - 7*time.Minute)
		for _, server := range servers {
			switch chance := rng.IntN(20); {
			case chance == 0:
				server.Stop()
			case chance == 1 || server.Stopped() && chance < 10:
				server.Restart()
			}
			before := server.Counters()
			for range rng.IntN(4) {
				prompt := rng.Int64N(5000)
				server.Serve(sim.Request{Prompt: prompt, Cached: rng.Int64N(prompt + 1), Generation: rng.Int64N(900)})
			}
			after := server.Counters()
			served = served.Plus(after).Plus(sim.Counters{
				Prompt: -before.Prompt, Cached: -before.Cached, Generation: -before.Generation, Requests: -before.Requests,
			})
		}
		s.clock.Advance(7 * time.Minute)
		s.record(rng.IntN(8) == 0, "brain", "attic")
		afterTick()
	}
	return served
}

func TestFinalRowsNeverChange(t *testing.T) {
	s := newSite(t)
	final := map[query.Group]query.UsageRow{}
	from := timeOfDay("00:00")
	recordRoughDays(s, from, from.Add(4*24*time.Hour), func() {
		request := query.Request{Since: from, Now: s.clock.Now(), Zone: time.UTC, By: []query.Dimension{query.Hour, query.Target, query.Model}}
		for _, r := range reportOf(s, query.Usage, request).Rows {
			if before, seen := final[r.Group]; seen {
				if diff := cmp.Diff(before, r, cmpopts.IgnoreUnexported(r)); diff != "" {
					t.Fatalf("at %v:\n%s", s.clock.Now(), diff)
				}
			} else if r.Final {
				final[r.Group] = r
			}
		}
	})
	if len(final) < 180 {
		t.Errorf("only %d rows of 192 became final", len(final))
	}
}

func TestAnySplitOfAWindowAddsUp(t *testing.T) {
	for _, place := range []struct{ title, zone, date string }{
		{"an hour skipped", "Europe/Berlin", "2026-03-29"},
		{"an hour twice, at a month's start", "America/New_York", "2026-11-01"},
		{"midnight skipped", "America/Santiago", "2025-09-07"},
		{"midnight skipped, at a month's start", "America/Asuncion", "2023-10-01"},
		{"midnight twice", "America/Havana", "2025-11-02"},
		{"half an hour twice", "Australia/Lord_Howe", "2026-04-05"},
		{"a quarter to the hour", "Asia/Kathmandu", "2026-11-01"},
	} {
		t.Run(place.title, func(t *testing.T) {
			s := newSite(t)
			zone, err := time.LoadLocation(place.zone)
			if err != nil {
				t.Fatal(err)
			}
			noon, err := time.ParseInLocation(time.DateTime, place.date+" 12:00:00", zone)
			if err != nil {
				t.Fatal(err)
			}
			from, until := noon.Add(-30*time.Hour), noon.Add(18*time.Hour)
			served := recordRoughDays(s, from, until, func() {})

			change := query.Match{From: noon.Add(-11*time.Hour - time.Minute)}
			all := query.Request{Now: s.clock.Now().Add(2 * time.Hour), Zone: zone, Billing: query.Billing{
				Prices: []query.Price{
					{Prompt: priceOf("0.37"), Cached: priceOf("0.011"), Generation: priceOf("1.9")},
					{Match: change, Prompt: priceOf("0.41"), Generation: priceOf("2.3")},
				},
				Owners: []query.Ownership{{Name: "first"}, {Name: "second", Match: query.Match{Target: "brain", From: noon}}},
			}}
			if got := addedUp(*reportOf(s, query.Usage, all).Total); got.Counters != served || got.Restarts == 0 || got.ProbeTokens == 0 {
				t.Fatalf("the whole history has %+v, want %+v with restarts and probes", got, served)
			}
			seeded.Check(t, func(t *rapid.T) { checkSplits(t, s, all, from.Add(-time.Hour)) })
		})
	}
}

func checkSplits(t *rapid.T, s *site, request query.Request, earliest time.Time) {
	moment := rapid.Custom(func(t *rapid.T) time.Time {
		quarter := earliest.Add(time.Duration(rapid.IntRange(0, 52*4).Draw(t, "quarter")) * 15 * time.Minute)
		return quarter.Add(time.Duration(rapid.SampledFrom([]int{0, 0, 1, -1, 123_457}).Draw(t, "ms")) * time.Millisecond)
	})
	edges := rapid.SliceOfNDistinct(moment, 2, 5, time.Time.UnixMilli).Draw(t, "edges")
	slices.SortFunc(edges, time.Time.Compare)
	request.IncludeProbes = rapid.Bool().Draw(t, "probes")
	usage := func(since, until time.Time) *query.Report[query.UsageRow] {
		request.Since, request.Until = since, until
		report, err := query.Usage(t.Context(), s.db, request)
		if err != nil {
			t.Fatal(err)
		}
		return report
	}
	since, until := edges[0], edges[len(edges)-1]
	whole := *usage(since, until).Total
	want := addedUp(whole)

	var parts []query.UsageRow
	for i := range len(edges) - 1 {
		parts = append(parts, usage(edges[i], edges[i+1]).Rows...)
	}
	if got := addedUp(parts...); got != want {
		t.Fatalf("the windows add up to %+v, want %+v", got, want)
	}

	request.By = rapid.SliceOfDistinct(rapid.SampledFrom([]query.Dimension{query.Owner, query.Target, query.Model}), rapid.ID).Draw(t, "names")
	if period := rapid.SampledFrom([]query.Dimension{query.Hour, query.Day, query.Week, query.Month, ""}).Draw(t, "period"); period != "" {
		request.By = append(request.By, period)
	} else {
		request.Step = time.Duration(rapid.IntRange(600_000, 30_000_000).Draw(t, "step")) * time.Millisecond
	}
	grouped := usage(since, until)
	if got := addedUp(grouped.Rows...); got != want {
		t.Fatalf("the rows add up to %+v, want %+v", got, want)
	}
	if total := *grouped.Total; addedUp(total) != want || total.EstimatedTokens != whole.EstimatedTokens || total.Final != whole.Final ||
		whole.Coverage != nil && *total.Coverage != *whole.Coverage {
		t.Fatalf("grouping changes the total from %+v to %+v", whole, total)
	}
	for _, r := range grouped.Rows {
		if counts := addedUp(r); counts.Cached > counts.Prompt || r.EstimatedTokens > counts.Prompt+counts.Generation ||
			r.Coverage != nil && (*r.Coverage < 0 || *r.Coverage > 1) || r.PeriodStart.Before(since) || r.PeriodEnd.After(until) {
			t.Fatalf("the row %+v is impossible", r)
		}
	}
}
